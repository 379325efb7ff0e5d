package main

import (
	"context"
	"errors"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/revision"
)

// cacheOptions keeps only what Keelson reads. A fleet's bootstrap data and workers would be most of its memory.
func cacheOptions(o *options) cache.Options {
	// The key of a label is always a valid selector.
	ofAnyCluster, _ := labels.Parse(clusterv1.ClusterNameLabel)
	ofControlPlanes, _ := labels.Parse(clusterv1.MachineControlPlaneLabel)
	opts := cache.Options{SyncPeriod: &o.syncPeriod, DefaultTransform: trim, ByObject: map[client.Object]cache.ByObject{
		&corev1.Secret{}:             {Label: ofAnyCluster},
		&bootstrapv1.KubeadmConfig{}: {Label: ofControlPlanes},
		&coordinationv1.Lease{}: {
			Field:      fields.OneTermEqualSelector("metadata.name", observe.UpstreamLease),
			Namespaces: map[string]cache.Config{cache.AllNamespaces: {}},
		},
	}}
	if o.namespace != "" {
		opts.DefaultNamespaces = map[string]cache.Config{o.namespace: {}}
	}
	return opts
}

// trim keeps managedFields only on what Keelson applies: Machines, and their KubeadmConfigs and InfraMachines.
func trim(object any) (any, error) {
	switch object := object.(type) {
	case *clusterv1.Cluster:
		object.ManagedFields = nil
	case *controlplanev1.KubeadmControlPlane:
		object.ManagedFields = nil
	case *unstructured.Unstructured:
		object.SetManagedFields(nil)
	case *metav1.PartialObjectMetadata:
		if object.Kind == "CustomResourceDefinition" {
			object.ManagedFields = nil
		}
	case *corev1.Secret:
		object.ManagedFields = nil
		if object.Type != revision.SecretType && object.Type != keptsecret.Type && !secret.HasPurposeSuffix(object.Name) {
			object.Data = nil
		}
	case *clusterv1.MachineDeployment:
		object.ManagedFields, object.Status.Conditions, object.Status.Deprecated = nil, nil, nil
	case *clusterv1.MachineSet:
		object.ManagedFields, object.Status = nil, clusterv1.MachineSetStatus{}
	case *clusterv1.Machine:
		if !util.IsControlPlaneMachine(object) {
			object.ManagedFields, object.Status.Deprecated = nil, nil
			if !conditions.IsFalse(object, clusterv1.MachineOwnerRemediatedCondition) {
				object.Status.Conditions = nil
			}
		}
	}
	return object, nil
}

// indexedCache finds one cluster's Machines, MachineSets and revisions without going through all of its namespace's.
// Callers select by label, as they must where the reader is the API server.
type indexedCache struct {
	client.Reader
}

const (
	machinesBy = clusterv1.ClusterNameLabel
	secretsBy  = clusterv1.MachineControlPlaneNameLabel
)

func withIndexes(ctx context.Context, c cache.Cache) (client.Reader, error) {
	index := func(kind client.Object, label string) error {
		return c.IndexField(ctx, kind, label, func(object client.Object) []string { return []string{object.GetLabels()[label]} })
	}
	return indexedCache{c}, errors.Join(
		index(&clusterv1.Machine{}, machinesBy),
		index(&clusterv1.MachineSet{}, machinesBy),
		index(&clusterv1.MachineDeployment{}, machinesBy),
		index(&corev1.Secret{}, secretsBy),
		c.IndexField(ctx, &clusterv1.Machine{}, observe.MachinesByControlPlane, observe.ControlPlaneOf),
	)
}

func (c indexedCache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	var label string
	switch list.(type) {
	case *clusterv1.MachineList, *clusterv1.MachineSetList, *clusterv1.MachineDeploymentList:
		label = machinesBy
	case *corev1.SecretList:
		label = secretsBy
	}
	options := (&client.ListOptions{}).ApplyOptions(opts)
	if options.LabelSelector != nil && options.FieldSelector == nil {
		if value, exact := options.LabelSelector.RequiresExactMatch(label); exact {
			client.MatchingFields{label: value}.ApplyToList(options)
		}
	}
	return c.Reader.List(ctx, list, options)
}
