package upkeep

import (
	"context"
	"crypto/tls"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/apply"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/workload/portforward"
)

// RunAfterPlanning does the upkeep that needs the planner's word. Nothing waits for any of it, so a failure is only logged.
func (k Keeper) RunAfterPlanning(ctx context.Context, state *observe.State, d plan.Decision, memory *Memory) {
	if d.Changes() || d.Initialized != plan.InitDone {
		return
	}
	if state.Workload != nil {
		k.noteCertificateExpiry(ctx, state, memory)
		k.keepKubeadmRights(ctx, state, memory)
	}
	k.noteHealthy(ctx, state, d)
	outcome, at := state.Observation.Outcome(d)
	if err := state.History.NoteOutcome(ctx, k.Client, state.Admitted.Name, outcome, at); err != nil {
		log.FromContext(ctx).Error(err, "Cannot note the outcome of a rollout")
	}
}

// noteCertificateExpiry records on each KubeadmConfig when its API server's certificate expires.
// Cluster API copies that to the Machine's status, where rollout.before reads it. The note is also lasting evidence of
// kubeadm init, so the caller must have the planner's word that init is done.
func (k Keeper) noteCertificateExpiry(ctx context.Context, state *observe.State, memory *Memory) {
	if state.Observation.Now.Before(memory.expiryRetry) {
		return
	}
	const key = clusterv1.MachineCertificatesExpiryDateAnnotation
	for i, m := range state.Machines {
		planned := state.Observation.Machines[i]
		if m.Config == nil || m.Config.Annotations[key] != "" || planned.Deleting || planned.Components != plan.Healthy {
			continue
		}
		expiry, err := servingCertificateExpiry(ctx, state.Workload.Config, planned.Node, m.APIServerPort())
		if err == nil {
			noted := m.Config.DeepCopy()
			metav1.SetMetaDataAnnotation(&noted.ObjectMeta, key, expiry.UTC().Format(time.RFC3339))
			err = apply.WithoutValues(k.Client.Patch(ctx, noted, client.MergeFrom(m.Config)))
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
	pod := client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "kube-apiserver-" + node}
	conn, err := portforward.Dial(ctx, config, pod, int(port))
	if err != nil {
		return time.Time{}, err
	}
	// The certificate is not verified, since only its date is read and nothing is sent.
	session := tls.Client(conn, &tls.Config{InsecureSkipVerify: true})
	defer func() { _ = session.Close() }()
	if err := session.HandshakeContext(ctx); err != nil {
		return time.Time{}, err
	}
	return session.ConnectionState().PeerCertificates[0].NotAfter, nil
}

// keepKubeadmRights keeps the bindings that a newer kubeadm relies on in place for as long as an upgrade lasts.
func (k Keeper) keepKubeadmRights(ctx context.Context, state *observe.State, memory *Memory) {
	newest, needed := state.Observation.NeedsKubeadmRights()
	if !needed || state.Observation.Now.Before(memory.kubeadmRightsDue) {
		return
	}
	memory.kubeadmRightsDue = state.Observation.Now.Add(15 * time.Second)
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := upstream.EnsureKubeadmRBAC(ctx, state.Workload.Client, newest); err != nil {
		log.FromContext(ctx).Info("Cannot create the bindings that kubeadm needs yet", "err", err)
	}
}

// noteHealthy marks each replacement of a remediated Machine that works, since only such a one starts the count of retries afresh.
func (k Keeper) noteHealthy(ctx context.Context, state *observe.State, d plan.Decision) {
	for i, seen := range state.Observation.Machines {
		if seen.Replaces == (plan.Remediation{}) || seen.WasHealthy || !d.Machines[i].Serving || !d.Machines[i].Ready {
			continue
		}
		marked := state.Machines[i].DeepCopy()
		metav1.SetMetaDataAnnotation(&marked.ObjectMeta, v1alpha1.WasHealthyAnnotation, "true")
		if err := k.Client.Patch(ctx, marked, client.MergeFrom(state.Machines[i].Machine)); client.IgnoreNotFound(err) != nil {
			log.FromContext(ctx).Error(err, "Cannot note that a Machine is healthy", "machine", seen.Name)
		}
	}
}
