package workloadconfig

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Secrets is the reader to give to Cluster API's ClusterCache, which parses kubeconfig Secrets by itself.
// It hands over only what Parse would use, and answers with a Refusal where Parse would.
type Secrets struct{ Management client.Reader }

// Get implements client.Reader.
func (s Secrets) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	result, isSecret := into.(*corev1.Secret)
	if !isSecret {
		return fmt.Errorf("the reader of kubeconfig Secrets was asked for a %T", into)
	}
	stored := &corev1.Secret{}
	if err := s.Management.Get(ctx, key, stored, options...); err != nil {
		return err
	}
	checked, err := selfContained(stored.Data[secret.KubeconfigDataName])
	if err != nil {
		return err
	}
	*result = *stored
	result.Data = map[string][]byte{secret.KubeconfigDataName: checked}
	return nil
}

// List implements client.Reader. It fails, so that a later ClusterCache cannot get past the check unnoticed.
func (Secrets) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	return fmt.Errorf("the reader of kubeconfig Secrets was asked for a %T", into)
}
