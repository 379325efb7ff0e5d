package main

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/observe"
)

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
		index(&corev1.Secret{}, secretsBy),
		c.IndexField(ctx, &clusterv1.Machine{}, observe.MachinesByControlPlane, observe.ControlPlaneOf),
	)
}

func (c indexedCache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	var label string
	switch list.(type) {
	case *clusterv1.MachineList, *clusterv1.MachineSetList:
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
