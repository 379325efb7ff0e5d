package adversary

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
)

// server serves a world's objects. A fake client would encode each of them again for every state.
type server struct {
	client.Client
	*world
}

// Get implements client.Reader.
func (s server) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	var found runtime.Object
	i := slices.IndexFunc(s.Machines, func(m machine) bool { return m.Object.Name == key.Name })
	switch into := into.(type) {
	case *corev1.Namespace:
		return nil
	case *unstructured.Unstructured:
		if key.Name == s.Template.GetName() {
			found = s.Template
		}
	case *bootstrapv1.KubeadmConfig:
		if i >= 0 {
			found = s.Machines[i].Config
		}
	case *metav1.PartialObjectMetadata:
		if into.Kind == "CustomResourceDefinition" {
			into.Labels = map[string]string{clusterv1.GroupVersion.String(): clusterv1.GroupVersionInfrastructure.Version}
			return nil
		}
		if i >= 0 {
			found = s.Machines[i].Infra
		}
	}
	if found == nil {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(found.DeepCopyObject()).Elem())
	return nil
}

// List implements client.Reader. Any kind that it does not know has no objects.
func (s server) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	switch list := list.(type) {
	case *clusterv1.MachineList:
		for _, m := range s.Machines {
			if !m.Hidden {
				list.Items = append(list.Items, *m.Object.DeepCopy())
			}
		}
	case *corev1.SecretList:
		for _, stored := range s.Revisions {
			list.Items = append(list.Items, *stored)
		}
	case *v1alpha1.RolloutPolicyList:
		policy := v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}}
		policy.Spec = v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval, Restricted: true}
		if s.Frozen {
			policy.Spec.Freezes = []v1alpha1.Freeze{{From: "2026-01-01T00:00:00Z", Until: "2027-01-01T00:00:00Z"}}
		}
		if !s.PolicyMissing {
			list.Items = append(list.Items, policy)
		}
	}
	return nil
}

// Apply stores a revision's Secret.
func (s server) Apply(_ context.Context, configuration runtime.ApplyConfiguration, _ ...client.ApplyOption) error {
	encoded, err := json.Marshal(configuration)
	stored := &corev1.Secret{}
	if err == nil {
		err = json.Unmarshal(encoded, stored)
	}
	// The observer tells Secrets apart by their UIDs.
	stored.UID = types.UID(stored.Name)
	s.Revisions = append(slices.DeleteFunc(s.Revisions, func(old *corev1.Secret) bool { return old.Name == stored.Name }), stored)
	slices.SortFunc(s.Revisions, func(a, b *corev1.Secret) int { return strings.Compare(a.Name, b.Name) })
	return err
}
