package plan

import (
	"fmt"
	"strings"

	"github.com/keelson/keelson/api/v1alpha1"
)

// HoldSource is the place where a hold annotation was written, and so where it must be removed.
type HoldSource int

// The values of HoldSource.
const (
	OnControlPlane HoldSource = iota
	OnCluster
	// InTopology and InClass are copied to the control plane by Cluster API, which puts back a copy that is removed.
	InTopology
	InClass
)

// Hold is one hold annotation.
type Hold struct {
	// Reason is the owner's own text.
	Reason string
	Source HoldSource
	// Object is the name of the Cluster or the ClusterClass, for the sources that are in one.
	Object string
}

// Place names where the hold must be removed.
func (h Hold) Place() string {
	switch h.Source {
	case OnCluster:
		return "Cluster " + h.Object
	case InTopology:
		return "spec.topology.controlPlane.metadata of Cluster " + h.Object
	case InClass:
		return "the control plane's metadata in ClusterClass " + h.Object + " or its template"
	case OnControlPlane:
	}
	return "the control plane"
}

func (o *Observation) holdGate() *ShutGate {
	if len(o.Holds) == 0 {
		return nil
	}
	message := fmt.Sprintf("It is on hold (%.200q) until the %s annotation is removed", o.Holds[0].Reason, v1alpha1.HoldAnnotation)
	if len(o.Holds) > 1 || o.Holds[0].Source != OnControlPlane {
		var places []string
		for _, hold := range o.Holds {
			places = append(places, hold.Place())
		}
		message += " from " + strings.Join(places, " and from ")
	}
	return &ShutGate{Reason: v1alpha1.ManualHoldReason, Message: message}
}
