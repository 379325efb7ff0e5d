// Package gitops reads an object's managedFields for what a tool that applies from Git will do to a field at its next sync.
// The manager's cache drops managedFields, so the object must come from the API server.
package gitops

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// FluxManager is the field manager of Flux's Kustomizations.
const FluxManager = "kustomize-controller"

const (
	fluxPrefix = "kustomize.toolkit.fluxcd.io/"
	// topologyManager is the field manager of Cluster API's topology controller.
	topologyManager = "capi-topology"
)

// Field is the path to a field or a section, through mappings only.
type Field []string

// Annotation returns the Field of an annotation. Within is the path to the metadata's parent, if that is not the object.
func Annotation(key string, within ...string) Field {
	return slices.Concat(within, Field{"metadata", "annotations", key})
}

// Managers returns who owns a field, or any part of a section.
func Managers(object metav1.Object, field Field) (managers []string) {
	for _, entry := range ownersOf(object, field) {
		managers = append(managers, entry.Manager)
	}
	return managers
}

// SetBefore returns a time by which a field had its value, or zero. It is exact unless each owner has changed another field since.
func SetBefore(object metav1.Object, field Field) (earliest time.Time) {
	for _, entry := range ownersOf(object, field) {
		if entry.Time != nil && (earliest.IsZero() || entry.Time.Time.Before(earliest)) {
			earliest = entry.Time.UTC()
		}
	}
	return earliest
}

func ownersOf(object metav1.Object, field Field) (owners []metav1.ManagedFieldsEntry) {
	path := make([]string, len(field))
	for i, name := range field {
		path[i] = "f:" + name
	}
	for _, entry := range object.GetManagedFields() {
		var owned map[string]any
		if entry.Subresource != "" || entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) != nil {
			continue
		}
		if _, found, _ := unstructured.NestedFieldNoCopy(owned, path...); found {
			owners = append(owners, entry)
		}
	}
	return owners
}

// Applier names the tool that has a field from Git, and so puts it back when it is removed. It is "" if none has.
func Applier(object metav1.Object, field Field) string {
	for _, manager := range Managers(object, field) {
		switch manager {
		case FluxManager:
			return kustomization(object)
		case "helm-controller":
			return "a Flux HelmRelease"
		case "argocd-controller":
			return "Argo CD"
		}
	}
	return ""
}

// HandedDown reports whether the topology controller has set a field, and whether someone else has too.
func HandedDown(object metav1.Object, field Field) (byTopology, byOthers bool) {
	managers := Managers(object, field)
	return slices.Contains(managers, topologyManager), slices.ContainsFunc(managers, func(name string) bool { return name != topologyManager })
}

// Stripper names the Kustomization that will remove a field at its next reconcile, or returns "".
// Flux takes over the fields of every manager whose name begins with kubectl, and drops those that are not in Git.
func Stripper(object metav1.Object, field Field) string {
	setting := func(name, value string) bool {
		return strings.EqualFold(object.GetLabels()[fluxPrefix+name], value) || strings.EqualFold(object.GetAnnotations()[fluxPrefix+name], value)
	}
	leftAlone := setting("ssa", "Merge") || setting("ssa", "Ignore") || setting("ssa", "IfNotPresent") || setting("reconcile", "disabled")
	// The labels are no proof, since Cluster API copies labels from one object to another.
	applied := slices.Contains(Managers(object, Field{"metadata"}), FluxManager)
	managers := Managers(object, field)
	kept := slices.ContainsFunc(managers, func(name string) bool { return !strings.HasPrefix(name, "kubectl") })
	if !applied || leftAlone || kept || len(managers) == 0 {
		return ""
	}
	return kustomization(object)
}

func kustomization(object metav1.Object) string {
	labels := object.GetLabels()
	if labels[fluxPrefix+"name"] == "" {
		return "Flux"
	}
	return "Flux Kustomization " + labels[fluxPrefix+"namespace"] + "/" + labels[fluxPrefix+"name"]
}
