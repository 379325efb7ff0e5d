package upkeep

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/capi/apply"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/workload/portforward"
)

// CreateCertificates makes the certificate authorities that the owner has not supplied. Unlike the rest of upkeep it
// is not always safe, so it is called only when the planner says so.
func (k Keeper) CreateCertificates(ctx context.Context, state *observe.State) error {
	missing := slices.DeleteFunc(slices.Clone(state.Certificates), func(c *secret.Certificate) bool { return c.Secret != nil || c.External })
	if err := missing.Generate(); err != nil {
		return fmt.Errorf("generating the cluster's certificate authorities: %w", err)
	}
	return missing.SaveGenerated(ctx, k.Client, client.ObjectKeyFromObject(state.Cluster), controllerRef(state.KCP))
}

func (k Keeper) ownCertificates(ctx context.Context, state *observe.State) error {
	for _, certificate := range state.Certificates {
		if certificate.Secret != nil && state.Observation.Certificates.Wanted {
			if err := k.control(ctx, state, certificate.Secret); err != nil {
				return err
			}
		}
	}
	return nil
}

// NoteCertificateExpiry records on each KubeadmConfig when its API server's certificate expires.
// Cluster API copies that to the Machine's status, where rollout.before reads it. The note is also lasting evidence of
// kubeadm init, so the caller must have the planner's word that init is done.
func (k Keeper) NoteCertificateExpiry(ctx context.Context, state *observe.State, memory *Memory) {
	if state.Workload == nil || state.Observation.Now.Before(memory.expiryRetry) {
		return
	}
	for i, m := range state.Machines {
		planned := state.Observation.Machines[i]
		if m.Config == nil || m.Config.Annotations[clusterv1.MachineCertificatesExpiryDateAnnotation] != "" || planned.Deleting || planned.Components != plan.Healthy {
			continue
		}
		expiry, err := servingCertificateExpiry(ctx, state.Workload.Config, planned.Node, m.APIServerPort())
		if err == nil {
			base := m.Config.DeepCopy()
			metav1.SetMetaDataAnnotation(&m.Config.ObjectMeta, clusterv1.MachineCertificatesExpiryDateAnnotation, expiry.UTC().Format(time.RFC3339))
			err = apply.WithoutValues(k.Client.Patch(ctx, m.Config, client.MergeFrom(base)))
		}
		if err != nil {
			log.FromContext(ctx).Info("Cannot note when a Machine's certificates expire yet", "machine", m.Name, "err", err)
			memory.expiryRetry = time.Now().Add(10 * time.Second)
		}
	}
}

func servingCertificateExpiry(ctx context.Context, config *rest.Config, node string, port int32) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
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
