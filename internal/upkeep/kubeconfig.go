package upkeep

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/cluster-api/util/certs"
	"sigs.k8s.io/cluster-api/util/kubeconfig"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/workload/workloadconfig"
)

// keepKubeconfig makes the admin kubeconfig, and renews it when half of its year is left.
func (k Keeper) keepKubeconfig(ctx context.Context, state *observe.State, memory *Memory) error {
	cluster := client.ObjectKeyFromObject(state.Cluster)
	endpoint, ca := state.Cluster.Spec.ControlPlaneEndpoint, state.Certificates.GetByPurpose(secret.ClusterCA)
	if !endpoint.IsValid() || ca.KeyPair == nil {
		return nil
	}
	asked := state.Effective.Spec.KubeadmConfigSpec.ClusterConfiguration.EncryptionAlgorithm
	algorithm := kubeconfig.KeyEncryptionAlgorithm(cmp.Or(asked, bootstrapv1.EncryptionAlgorithmRSA2048))
	stored, err := secret.Get(ctx, k.Client, cluster, secret.Kubeconfig)
	if apierrors.IsNotFound(err) {
		// One that its user made may lack the label that the cache selects.
		if stored, err = secret.Get(ctx, k.Live, cluster, secret.Kubeconfig); apierrors.IsNotFound(err) {
			return kubeconfig.CreateSecretWithOwner(ctx, k.Live, cluster, endpoint.String(), controllerRef(state.KCP), algorithm)
		}
	}
	if err != nil {
		return fmt.Errorf("reading the kubeconfig Secret: %w", err)
	}
	if stored, err = k.control(ctx, state, stored); err != nil || !metav1.IsControlledBy(stored, state.KCP) {
		return err
	}
	if stored.ResourceVersion == memory.kubeconfigVersion && state.Observation.Now.Sub(memory.kubeconfigChecked) < time.Hour {
		return nil
	}
	return k.renewIfDue(ctx, state, stored, algorithm, memory)
}

func (k Keeper) renewIfDue(
	ctx context.Context, state *observe.State, stored *corev1.Secret, algorithm kubeconfig.KeyEncryptionAlgorithm, memory *Memory,
) error {
	cluster := state.Cluster
	// Cluster API's helpers decode the kubeconfig with no limit on its size.
	decoded, err := workloadconfig.Decode(stored.Data[secret.KubeconfigDataName])
	if err != nil {
		return fmt.Errorf("renewing the kubeconfig of Cluster %s: %w. Delete that Secret to have a new one made", cluster.Name, err)
	}
	expiring, err := kubeconfig.NeedsClientCertRotation(stored, certs.ClientCertificateRenewalDuration)
	if err != nil {
		// The cause can quote the kubeconfig.
		return fmt.Errorf("the Secret %s holds no kubeconfig with a readable client certificate: delete it to have a new one made", stored.Name)
	}
	if !expiring {
		memory.kubeconfigVersion, memory.kubeconfigChecked = stored.ResourceVersion, state.Observation.Now
		return nil
	}
	// Cluster API's helper takes the address from an entry with the Cluster's name, and writes everything else anew.
	server := "https://" + cluster.Spec.ControlPlaneEndpoint.String()
	if current := decoded.Contexts[decoded.CurrentContext]; current != nil && decoded.Clusters[current.Cluster] != nil {
		server = decoded.Clusters[current.Cluster].Server
	}
	address := clientcmdapi.Config{Clusters: map[string]*clientcmdapi.Cluster{cluster.Name: {Server: server}}}
	if stored.Data[secret.KubeconfigDataName], err = clientcmd.Write(address); err != nil {
		return fmt.Errorf("renewing the kubeconfig of Cluster %s: %w", cluster.Name, err)
	}
	log.FromContext(ctx).Info("Renewing the kubeconfig", "secret", stored.Name)
	return kubeconfig.RegenerateSecret(ctx, k.Live, stored, algorithm)
}
