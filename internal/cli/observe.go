package cli

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/rules/versions"
	"github.com/keelson/keelson/internal/workload/workloadconfig"
)

func (m *management) inspector() *versionfacts.Inspector {
	return &versionfacts.Inspector{Client: m.client, APIReader: m.client, Blocked: m.blocked}
}

// observeAsKeelson reads a control plane, which need not be the stored one, as Keelson's controller would.
// The unstored objects count as existing.
func (m *management) observeAsKeelson(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster, unstored ...*unstructured.Unstructured) (*observe.State, error) {
	reader := overlay{m.client, unstored}
	observer := observe.Observer{Cached: reader, Live: reader, Versions: m.inspector(), WithoutPolicies: m.controller() == report.Upstream}
	observer.WithoutSecrets = !m.rights.readsSecrets(ctx, kcp.Namespace)
	state, err := observer.Management(ctx, kcp, cluster)
	if err == nil && len(state.ReadErrors) > 0 {
		// The controller may well be able to read what this user cannot, so the Observation is not the controller's.
		err = state.ReadErrors[0]
	}
	if err != nil {
		return nil, fmt.Errorf("%s/%s: %w", kcp.Namespace, kcp.Name, err)
	}
	// For the same reason, a cluster that does not answer from here blocks no version unless the controller says so.
	if facts := &state.Observation.VersionFacts; facts.Role == versions.Unknown && conditions.GetReason(kcp, v1alpha1.RolloutHeldCondition) != v1alpha1.VersionBlockedReason {
		facts.Role = versions.Workload
	}
	// Nor does a policy that is unreadable only to this user hold anything.
	state.Observation.EtcdPolicyUnreadable = ""
	if m.rights.policiesHidden.Load() || m.rights.peersHidden.Load() {
		state.Observation.Fleet.Unreadable = ""
	}
	return state, nil
}

// observe reads a control plane as the controller in charge would.
func (m *management) observe(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster, unstored ...*unstructured.Unstructured) (*observe.State, error) {
	state, err := m.observeAsKeelson(ctx, kcp, cluster, unstored...)
	if err != nil || m.controller() == report.Keelson {
		return state, err
	}
	return state, forgetKeelson(ctx, state)
}

// forgetKeelson takes out of a State what upstream's controller does not know: revisions, holds and policies.
func forgetKeelson(ctx context.Context, state *observe.State) (err error) {
	s := &state.Observation
	state.Admitted, state.Effective = state.Spec, state.KCP
	s.Admitted, s.Fallback, s.Changes = s.Spec, plan.Revision{}, nil
	s.Holds, s.Fleet, s.VersionFacts, s.LastOutage = nil, plan.Fleet{}, versions.Facts{}, plan.Outage{}
	s.EtcdPolicy = policy.Etcd{}
	s.Record = plan.Record{Origin: s.Record.Origin, Admitted: s.Spec.Name, Remediation: s.Record.Remediation}
	for i, machine := range state.Machines {
		if state.Outdated[machine.Name], err = revision.UpstreamDifferences(ctx, state.KCP, state.Cluster, machine); err != nil {
			return err
		}
		matches := len(state.Outdated[machine.Name]) == 0
		s.Machines[i].MatchesSpec, s.Machines[i].MatchesAdmitted = matches, matches
	}
	return nil
}

// observeNamed reads the stored control plane with this name.
func (m *management) observeNamed(ctx context.Context, name string) (*observe.State, error) {
	kcp, err := m.controlPlane(ctx, name)
	if err != nil {
		return nil, err
	}
	return m.observeStored(ctx, kcp)
}

// observeStored reads a control plane as it is, with no edit.
func (m *management) observeStored(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane) (*observe.State, error) {
	cluster, err := m.owner(ctx, kcp)
	if err != nil {
		return nil, err
	}
	if cluster == nil {
		return nil, fmt.Errorf("%s: %s", kcp.Name, noOwner)
	}
	return m.observe(ctx, kcp, cluster)
}

const noOwner = "No Cluster owns this control plane, so no controller acts on it: name it in a Cluster's spec.controlPlaneRef"

// reachWorkload adds what the workload cluster says. It returns why that cluster should have answered and did not.
func (m *management) reachWorkload(ctx context.Context, state *observe.State) error {
	if s := state.Observation; !s.Initialized() || s.Unmanageable != "" || len(s.Machines) == 0 {
		return nil
	}
	workload, err := m.dialWorkload(ctx, client.ObjectKeyFromObject(state.Cluster))
	if err != nil {
		return err
	}
	*state = *(&observe.Observer{Cached: m.client, Live: m.client, Clusters: workload, Etcd: m.etcd}).WithWorkload(ctx, state)
	if state.Workload == nil {
		return fmt.Errorf("%s does not answer from here", workload.config.Host)
	}
	return nil
}

func (m *management) dialWorkload(ctx context.Context, cluster client.ObjectKey) (workload, error) {
	if !m.rights.readsSecrets(ctx, cluster.Namespace) {
		return workload{}, errors.New("you may not read its kubeconfig Secret")
	}
	config, err := workloadconfig.Read(ctx, m.client, cluster)
	if err != nil {
		return workload{}, err
	}
	config.Timeout, config.QPS, config.Burst = answerTimeout, m.config.QPS, m.config.Burst
	c, err := client.New(config, client.Options{Scheme: m.client.Scheme()})
	if err != nil {
		return workload{}, workloadconfig.ErrInvalid
	}
	return workload{config, c}, nil
}

// workload is an observe.Clusters of one cluster.
type workload struct {
	config *rest.Config
	client client.Client
}

// GetClient returns the cluster's client.
func (w workload) GetClient(context.Context, client.ObjectKey) (client.Client, error) {
	return w.client, nil
}

// GetUncachedClient returns the same client, which has no cache.
func (w workload) GetUncachedClient(context.Context, client.ObjectKey) (client.Client, error) {
	return w.client, nil
}

// GetRESTConfig returns what the client was made from.
func (w workload) GetRESTConfig(context.Context, client.ObjectKey) (*rest.Config, error) {
	return w.config, nil
}
