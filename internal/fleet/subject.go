package fleet

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

// +kubebuilder:rbac:groups="",resources=namespaces,verbs=get;list;watch

// SubjectOf reads what policies select a Cluster by.
func SubjectOf(ctx context.Context, reader client.Reader, cluster *clusterv1.Cluster) (policy.Subject, error) {
	namespace := &corev1.Namespace{}
	if err := reader.Get(ctx, client.ObjectKey{Name: cluster.Namespace}, namespace); err != nil {
		return policy.Subject{}, fmt.Errorf("reading the labels of namespace %s: %w", cluster.Namespace, err)
	}
	return policy.Subject{ClusterLabels: cluster.Labels, NamespaceLabels: namespace.Labels}, nil
}

// EtcdPolicyOf reads what the EtcdPolicies ask of a Cluster.
func EtcdPolicyOf(ctx context.Context, reader client.Reader, cluster *clusterv1.Cluster) (policy.Etcd, error) {
	var policies v1alpha1.EtcdPolicyList
	if err := reader.List(ctx, &policies); err != nil {
		return policy.Etcd{}, fmt.Errorf("listing EtcdPolicies: %w", err)
	}
	subject, err := SubjectOf(ctx, reader, cluster)
	if err != nil {
		return policy.Etcd{}, err
	}
	return policy.EtcdFor(policies.Items, subject), nil
}
