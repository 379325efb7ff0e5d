package main

import (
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
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/revision"
)

// cacheOptions keeps only what Keelson reads. A fleet's bootstrap data and workers would be most of its memory.
func cacheOptions(o *options) (cache.Options, error) {
	ofAnyCluster, err := labels.Parse(clusterv1.ClusterNameLabel)
	if err != nil {
		return cache.Options{}, err
	}
	ofControlPlanes, err := labels.Parse(clusterv1.MachineControlPlaneLabel)
	if err != nil {
		return cache.Options{}, err
	}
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
	return opts, nil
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
	case *clusterv1.MachineSet:
		object.ManagedFields, object.Status = nil, clusterv1.MachineSetStatus{}
	case *clusterv1.Machine:
		if !util.IsControlPlaneMachine(object) {
			object.ManagedFields, object.Status.Conditions, object.Status.Deprecated = nil, nil, nil
		}
	}
	return object, nil
}
