package controlplane

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/certs"
	"sigs.k8s.io/cluster-api/util/kubeconfig"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/apply"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/portforward"
)

// keepCertificates makes the CAs that the owner has not supplied, but only while no Machine can have seen one.
func (r *reconciler) keepCertificates(ctx context.Context, state *observe.State) error {
	s := &state.Observation
	if !ptr.Deref(state.Cluster.Status.Initialization.InfrastructureProvisioned, false) {
		return nil
	}
	if len(s.MissingCertificates) > 0 && !s.Initialized && len(state.Machines)+len(state.Orphans) == 0 {
		s.MissingCertificates = nil
		var own secret.Certificates
		for _, certificate := range state.Certificates {
			switch {
			case certificate.Secret != nil:
			case certificate.External:
				s.MissingCertificates = append(s.MissingCertificates, secret.Name(state.Cluster.Name, certificate.Purpose))
			default:
				own = append(own, certificate)
			}
		}
		if err := own.Generate(); err != nil {
			return fmt.Errorf("generating the cluster's certificate authorities: %w", err)
		}
		return own.SaveGenerated(ctx, r.client, client.ObjectKeyFromObject(state.Cluster), controllerRef(state.KCP))
	}
	for _, certificate := range state.Certificates {
		if certificate.Secret != nil {
			if err := r.control(ctx, state, certificate.Secret); err != nil {
				return err
			}
		}
	}
	return nil
}

// control makes the control plane the controller of a Secret that Cluster API made. One of another type is its user's own.
func (r *reconciler) control(ctx context.Context, state *observe.State, s *corev1.Secret) error {
	owner, current := controllerRef(state.KCP), metav1.GetControllerOf(s)
	if s.Type != clusterv1.ClusterSecretType && (current == nil || current.Kind != owner.Kind) {
		return nil
	}
	return r.setOwners(ctx, s, func(owners []metav1.OwnerReference) []metav1.OwnerReference {
		others := slices.DeleteFunc(owners, func(ref metav1.OwnerReference) bool { return ptr.Deref(ref.Controller, false) && ref.UID != owner.UID })
		return util.EnsureOwnerRef(others, owner)
	})
}

// keepKubeconfig makes the admin kubeconfig, and renews it when half of its year is left.
func (r *reconciler) keepKubeconfig(ctx context.Context, state *observe.State, memo *memo) error {
	cluster := client.ObjectKeyFromObject(state.Cluster)
	endpoint, ca := state.Cluster.Spec.ControlPlaneEndpoint, state.Certificates.GetByPurpose(secret.ClusterCA)
	if !endpoint.IsValid() || ca.KeyPair == nil {
		return nil
	}
	algorithm := kubeconfig.KeyEncryptionAlgorithm(cmp.Or(state.Effective.Spec.KubeadmConfigSpec.ClusterConfiguration.EncryptionAlgorithm, bootstrapv1.EncryptionAlgorithmRSA2048))
	stored, err := secret.Get(ctx, r.client, cluster, secret.Kubeconfig)
	if apierrors.IsNotFound(err) {
		// One that its user made may lack the label that the cache selects.
		if stored, err = secret.Get(ctx, r.observer.Live, cluster, secret.Kubeconfig); apierrors.IsNotFound(err) {
			return kubeconfig.CreateSecretWithOwner(ctx, r.observer.Live, cluster, endpoint.String(), controllerRef(state.KCP), algorithm)
		}
	}
	if err != nil {
		return fmt.Errorf("reading the kubeconfig Secret: %w", err)
	}
	if err := r.control(ctx, state, stored); err != nil || !metav1.IsControlledBy(stored, state.KCP) {
		return err
	}
	if stored.ResourceVersion == memo.kubeconfigVersion && time.Since(memo.kubeconfigChecked) < time.Hour {
		return nil
	}
	expiring, err := kubeconfig.NeedsClientCertRotation(stored, certs.ClientCertificateRenewalDuration)
	if err != nil {
		// The cause can quote the kubeconfig.
		return fmt.Errorf("the Secret %s holds no kubeconfig with a readable client certificate: delete it to have a new one made", stored.Name)
	}
	if !expiring {
		memo.kubeconfigVersion, memo.kubeconfigChecked = stored.ResourceVersion, time.Now()
		return nil
	}
	log.FromContext(ctx).Info("Renewing the kubeconfig", "secret", stored.Name)
	return kubeconfig.RegenerateSecret(ctx, r.observer.Live, stored, algorithm)
}

// noteCertificateExpiry records on each KubeadmConfig when its API server's certificate expires.
// Cluster API copies that to the Machine's status, where rollout.before reads it.
func (r *reconciler) noteCertificateExpiry(ctx context.Context, state *observe.State, memo *memo) {
	if state.Workload == nil || !state.Initialized || time.Now().Before(memo.expiryRetry) {
		return
	}
	for i, m := range state.Machines {
		planned := state.Observation.Machines[i]
		if m.Config == nil || m.Config.Annotations[clusterv1.MachineCertificatesExpiryDateAnnotation] != "" || planned.Deleting || planned.Components != plan.Healthy {
			continue
		}
		expiry, err := servingCertificateExpiry(ctx, state.Workload.Config, planned.Node, m.Config)
		if err == nil {
			base := m.Config.DeepCopy()
			metav1.SetMetaDataAnnotation(&m.Config.ObjectMeta, clusterv1.MachineCertificatesExpiryDateAnnotation, expiry.UTC().Format(time.RFC3339))
			err = apply.WithoutValues(r.client.Patch(ctx, m.Config, client.MergeFrom(base)))
		}
		if err != nil {
			log.FromContext(ctx).Info("Cannot note when a Machine's certificates expire yet", "machine", m.Name, "err", err)
			memo.expiryRetry = time.Now().Add(10 * time.Second)
		}
	}
}

func servingCertificateExpiry(ctx context.Context, config *rest.Config, node string, kubeadm *bootstrapv1.KubeadmConfig) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	join := ptr.Deref(kubeadm.Spec.JoinConfiguration.ControlPlane, bootstrapv1.JoinControlPlane{})
	port := cmp.Or(kubeadm.Spec.InitConfiguration.LocalAPIEndpoint.BindPort, join.LocalAPIEndpoint.BindPort, 6443)
	conn, err := portforward.Dial(ctx, config, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "kube-apiserver-" + node}, int(port))
	if err != nil {
		return time.Time{}, err
	}
	session := tls.Client(conn, &tls.Config{InsecureSkipVerify: true}) //nolint:gosec // Only the certificate's date is read, and nothing is sent.
	defer func() { _ = session.Close() }()
	if err := session.HandshakeContext(ctx); err != nil {
		return time.Time{}, err
	}
	return session.ConnectionState().PeerCertificates[0].NotAfter, nil
}
