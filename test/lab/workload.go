package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// secret returns the data of the cluster's Secret for a purpose, such as "kubeconfig".
func (c *Cluster) secret(ctx context.Context, purpose string) (map[string][]byte, error) {
	secret := &corev1.Secret{}
	err := c.home.Client.Get(ctx, client.ObjectKey{Namespace: c.Namespace, Name: c.Name + "-" + purpose}, secret)
	return secret.Data, err
}

// WorkloadKubeconfig writes the workload cluster's kubeconfig to a file and returns its path.
func (c *Cluster) WorkloadKubeconfig(ctx context.Context) (string, error) {
	data, err := c.secret(ctx, "kubeconfig")
	if err != nil {
		return "", err
	}
	path := filepath.Join(c.lab.Dir, c.Namespace+"."+c.Name+".kubeconfig")
	return path, os.WriteFile(path, data["value"], 0o600)
}

// WorkloadRESTConfig returns an administrator's settings for the workload cluster's endpoint.
func (c *Cluster) WorkloadRESTConfig(ctx context.Context) (*rest.Config, error) {
	data, err := c.secret(ctx, "kubeconfig")
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(data["value"])
	if err != nil {
		return nil, err
	}
	config.QPS, config.Timeout = -1, 15*time.Second
	return config, nil
}

// WorkloadClient returns an uncached client of the workload cluster.
func (c *Cluster) WorkloadClient(ctx context.Context) (client.Client, error) {
	config, err := c.WorkloadRESTConfig(ctx)
	if err != nil {
		return nil, err
	}
	return client.New(config, client.Options{Scheme: c.home.Client.Scheme()})
}

// KubeadmConfig is the ClusterConfiguration in a workload cluster's kube-system/kubeadm-config.
type KubeadmConfig struct {
	APIVersion        string          `json:"apiVersion"`
	KubernetesVersion string          `json:"kubernetesVersion"`
	FeatureGates      map[string]bool `json:"featureGates"`
	// Fields is the whole document.
	Fields map[string]any `json:"-"`
}

// KubeadmConfig reads and parses the workload cluster's kubeadm-config.
func (c *Cluster) KubeadmConfig(ctx context.Context) (KubeadmConfig, error) {
	var config KubeadmConfig
	workload, err := c.WorkloadClient(ctx)
	if err != nil {
		return config, err
	}
	configMap := &corev1.ConfigMap{}
	if err := workload.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "kubeadm-config"}, configMap); err != nil {
		return config, err
	}
	for _, into := range []any{&config, &config.Fields} {
		if err := yaml.Unmarshal([]byte(configMap.Data["ClusterConfiguration"]), into); err != nil {
			return config, fmt.Errorf("parsing kubeadm-config of %s: %w", c.Name, err)
		}
	}
	return config, nil
}
