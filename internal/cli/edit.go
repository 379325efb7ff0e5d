package cli

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
)

// edit is a change to one control plane, with the objects around it that change too.
type edit struct {
	// before is nil for a creation.
	before, after *controlplanev1.KubeadmControlPlane
	// cluster may be nil, for the one that owns the control plane now.
	cluster *clusterv1.Cluster
	// templates are infrastructure templates that do not exist yet.
	templates []*unstructured.Unstructured

	unpredictable, warnings, notes []string
}

// planEdit says what the controller would do about an edit.
func (m *management) planEdit(ctx context.Context, e edit) (report.Outcome, error) {
	outcome, _, err := m.observeEdit(ctx, e)
	return outcome, err
}

// observeEdit is planEdit, and also returns what the outcome rests on. That is nil where no controller would act yet.
func (m *management) observeEdit(ctx context.Context, e edit) (outcome report.Outcome, state *observe.State, err error) {
	if e.before != nil && e.cluster == nil {
		if e.cluster, err = m.owner(ctx, e.before); err != nil {
			return outcome, nil, err
		}
	}
	outcome = report.Outcome{Namespace: e.after.Namespace, Name: e.after.Name}
	switch {
	case e.before == nil:
		outcome.New, outcome.Creates = true, int(replicas(e.after))
	case e.cluster == nil:
		outcome.Notes = []string{noOwner + "."}
	default:
		if state, err = m.observe(ctx, e.after, e.cluster, e.templates...); err != nil {
			return outcome, nil, err
		}
		if outcome, err = m.forecast(ctx, state, e.before); err != nil {
			return outcome, nil, err
		}
		outcome.Cluster = e.cluster.Name
	}
	outcome.Unpredictable, outcome.Warnings, outcome.Notes = e.unpredictable, e.warnings, slices.Concat(e.notes, outcome.Notes)
	return outcome, state, nil
}

func (m *management) reachWorkloadIfWanted(ctx context.Context, state *observe.State) error {
	if m.skipWorkloads {
		return nil
	}
	return m.reachWorkload(ctx, state)
}

func replicas(kcp *controlplanev1.KubeadmControlPlane) int32 {
	return ptr.Deref(kcp.Spec.Replicas, 1)
}
