// Package workloadconfig reads a workload cluster's kubeconfig Secret, which a tenant may have written.
package workloadconfig

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/cluster-api/util/kubeconfig"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ErrInvalid stands in for a parser's error, which can quote the kubeconfig.
var ErrInvalid = errors.New("its kubeconfig Secret holds no valid kubeconfig")

// Read returns the way to a cluster. Its errors are worded to follow a mention of that cluster.
func Read(ctx context.Context, management client.Reader, cluster client.ObjectKey) (*rest.Config, error) {
	data, err := kubeconfig.FromSecret(ctx, management, cluster)
	if err != nil {
		return nil, fmt.Errorf("its kubeconfig Secret cannot be read: %w", err)
	}
	return Parse(data)
}

// Parse refuses a kubeconfig that would use the programs or the credentials of the machine that reads it.
func Parse(data []byte) (*rest.Config, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig(data)
	if err != nil {
		return nil, ErrInvalid
	}
	if config.ExecProvider != nil || config.AuthProvider != nil || config.BearerTokenFile != "" || config.KeyFile != "" {
		return nil, errors.New("its kubeconfig Secret takes its credentials from a local program or file")
	}
	return config, nil
}
