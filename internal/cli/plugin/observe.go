package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/workload/workloadconfig"
)

// Inspector returns a reader of the facts that the version rules need.
func (m *Management) Inspector() *versionfacts.Inspector {
	return &versionfacts.Inspector{Client: m.Client, APIReader: m.Client, Blocked: m.Blocked}
}

// ObserveAsKeelson reads a control plane, which need not be the stored one, as Keelson's controller would.
func (m *Management) ObserveAsKeelson(ctx context.Context, e Edit) (*observe.State, error) {
	kcp, reader := e.After, Overlay{m.Client, slices.Concat(e.Templates, e.Deployments)}
	observer := observe.Observer{Cached: reader, Live: reader, Versions: m.Inspector(), WithoutPolicies: m.Controller == report.Upstream}
	// A release's manager has an image with keelson-node, whose name makes no difference here.
	observer.NodeHelperImage = "assumed"
	observer.OneLook = m.look
	observer.WithoutSecrets = !m.Rights.ReadsSecrets(ctx, kcp.Namespace)
	state, err := observer.Management(ctx, kcp, e.Cluster)
	if err == nil && len(state.ReadErrors) > 0 {
		// The controller may well be able to read what this user cannot, so the Observation is not the controller's.
		err = state.ReadErrors[0]
	}
	if err != nil {
		return nil, fmt.Errorf("%s/%s: %w", kcp.Namespace, kcp.Name, err)
	}
	return state, nil
}

// Observe reads a control plane, as it is after an edit, the way that the controller in charge would.
func (m *Management) Observe(ctx context.Context, e Edit) (state *observe.State, err error) {
	if e.Cluster == nil {
		if e.Cluster, err = m.requireOwner(ctx, e.After); err != nil {
			return nil, err
		}
	}
	state, err = m.ObserveAsKeelson(ctx, e)
	if err != nil || m.Controller == report.Keelson {
		return state, err
	}
	return AsUpstream(ctx, *state)
}

// AsUpstream returns what Cluster API's own controller sees of a State. It has no revisions, and compares Machines in its own way.
func AsUpstream(ctx context.Context, state observe.State) (_ *observe.State, err error) {
	state.Admitted, state.Effective, state.Outdated = state.Spec, state.KCP, map[string][]string{}
	for _, machine := range state.Machines {
		if state.Outdated[machine.Name], err = revision.UpstreamDifferences(ctx, state.KCP, state.Cluster, machine); err != nil {
			return nil, err
		}
	}
	state.Observation = state.Observation.WithoutKeelson(state.Outdated)
	return &state, nil
}

// NoOwner explains why nothing happens to a control plane that has no Cluster.
const NoOwner = "No Cluster owns this control plane, so no controller acts on it: name it in a Cluster's spec.controlPlaneRef"

// ReachWorkload adds what the workload cluster says. It returns why that cluster should have answered and did not.
func (m *Management) ReachWorkload(ctx context.Context, state *observe.State) error {
	if s := state.Observation; !s.Initialized() || s.Unmanageable != "" || len(s.Machines) == 0 {
		return nil
	}
	workload, err := m.dialWorkload(ctx, client.ObjectKeyFromObject(state.Cluster))
	if err != nil {
		return err
	}
	observer := observe.Observer{Cached: m.Client, Live: m.Client, Clusters: workload, Etcd: m.etcd}
	*state = *observer.WithWorkload(ctx, state)
	if state.Workload == nil {
		return fmt.Errorf("%s does not answer from here", workload.config.Host)
	}
	return nil
}

// GetReader gives Cluster API's admission its way to a workload cluster.
func (m *Management) GetReader(ctx context.Context, cluster client.ObjectKey) (client.Reader, error) {
	w, err := m.dialWorkload(ctx, cluster)
	return w.client, err
}

func (m *Management) dialWorkload(ctx context.Context, cluster client.ObjectKey) (workload, error) {
	if !m.Rights.ReadsSecrets(ctx, cluster.Namespace) {
		return workload{}, errors.New("you may not read its kubeconfig Secret")
	}
	config, err := workloadconfig.Read(ctx, m.Client, cluster)
	if err != nil {
		return workload{}, err
	}
	config.Timeout, config.QPS, config.Burst = answerTimeout, m.Config.QPS, m.Config.Burst
	c, err := client.New(config, client.Options{Scheme: m.Client.Scheme()})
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

// LostToCore reports whether Cluster API has lost its own connection. That shows whichever controller is in charge, and if none runs.
func LostToCore(cluster *clusterv1.Cluster) bool {
	initialized := ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false)
	return initialized && conditions.IsFalse(cluster, clusterv1.ClusterRemoteConnectionProbeCondition)
}
