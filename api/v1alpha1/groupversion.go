// Package v1alpha1 holds Keelson's own kinds, and the annotations and conditions that Keelson adds to Cluster API's objects.
//
// +kubebuilder:object:generate=true
// +groupName=keelson.cluster.x-k8s.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "keelson.cluster.x-k8s.io", Version: "v1alpha1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &RolloutPolicy{}, &RolloutPolicyList{}, &EtcdPolicy{}, &EtcdPolicyList{},
		&EtcdSnapshot{}, &EtcdSnapshotList{}, &EtcdRestore{}, &EtcdRestoreList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
