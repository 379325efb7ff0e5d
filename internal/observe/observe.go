// Package observe reads a control plane and everything around it into a plan.Observation. It writes nothing,
// so the reconciler, the admission preview and the plugin all see a control plane the same way.
package observe

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/etcd"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/versionfacts"
)

// Observer reads control planes. Outside the manager, one uncached client can be both Cached and Live.
type Observer struct {
	// Cached may lag. Of the Secrets it need hold only those labelled with a cluster's name.
	Cached client.Client
	Live   client.Client
	// Clusters and Etcd are needed only by Workload and Confirm.
	Clusters Clusters
	Etcd     *etcd.Pool
	// Versions is nil where the version rules have already had their say.
	Versions *versionfacts.Inspector
	// Namespace bounds the fleet that shares a budget. Empty is all.
	Namespace string
	// WithoutPolicies accepts a management cluster that lacks the RolloutPolicy CRD, as one does before Keelson is installed.
	WithoutPolicies bool
	// PoliciesCached, if not nil, is set once the policies are watched. A cache that cannot list them would block instead of failing.
	PoliciesCached *atomic.Bool
}

// State is an Observation together with the objects that it was read from.
type State struct {
	Observation plan.Observation

	KCP     *controlplanev1.KubeadmControlPlane
	Cluster *clusterv1.Cluster
	// Machines are the control plane's own, oldest first and in the order of Observation.Machines. Orphans have no controller.
	Machines []revision.Machine
	Orphans  []*clusterv1.Machine
	// Outdated says, by Machine, how it differs from the spec.
	Outdated map[string][]string

	// Spec, Admitted and Running are the revisions of the same names in the Observation.
	Spec, Admitted, Running revision.Revision
	History                 revision.History
	// Effective is the control plane with the admitted revision in its spec.
	Effective *controlplanev1.KubeadmControlPlane
	// Template is the infrastructure template that the spec names, or nil if it is missing.
	Template     *unstructured.Unstructured
	Certificates secret.Certificates

	// Initialized is what the status is to say. It waits for the cluster's own answer, which Observation.Initialized does not.
	Initialized bool
	// Workload is nil unless the workload cluster answered.
	Workload *Workload

	// providerIDs are in the order of Machines.
	providerIDs []string
	results     *ResultCache
}

// Management reads what the management cluster knows. The control plane need not be the stored one.
func (o *Observer) Management(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster) (*State, error) {
	return o.management(ctx, o.Cached, kcp, cluster, &ResultCache{})
}

// ManagementAgain is Management for a stored control plane that is read time after time, by one caller at once.
func (o *Observer) ManagementAgain(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster, results *ResultCache) (*State, error) {
	return o.management(ctx, o.Cached, kcp, cluster, results)
}

// Confirm reads again, past every cache, whatever a change could be wrong about. It is the guard against acting
// twice on one's own unseen write, and it needs no memory, so it holds across a crash.
func (o *Observer) Confirm(ctx context.Context, earlier *State) (*State, error) {
	kcp, cluster := &controlplanev1.KubeadmControlPlane{}, &clusterv1.Cluster{}
	if err := o.Live.Get(ctx, client.ObjectKeyFromObject(earlier.KCP), kcp); err != nil {
		return nil, fmt.Errorf("reading the control plane again: %w", err)
	}
	if err := o.Live.Get(ctx, client.ObjectKeyFromObject(earlier.Cluster), cluster); err != nil {
		return nil, fmt.Errorf("reading the Cluster again: %w", err)
	}
	state, err := o.management(ctx, o.Live, kcp, cluster, &ResultCache{})
	if err != nil {
		return nil, err
	}
	o.workload(ctx, state, earlier)
	return state, nil
}

func (o *Observer) management(ctx context.Context, reader client.Reader, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster, results *ResultCache) (*State, error) {
	results.startReading()
	state := &State{KCP: kcp, Cluster: cluster, Observation: settings(kcp, cluster), results: results}
	state.Initialized = ptr.Deref(kcp.Status.Initialization.ControlPlaneInitialized, false)
	if err := o.machines(ctx, reader, state); err != nil {
		return nil, err
	}
	state.Observation.Initialized = state.Initialized || ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false) ||
		slices.ContainsFunc(state.Machines, func(m revision.Machine) bool { return m.Joined() || versionfacts.HasServed(m.Config) })
	if err := o.revisions(ctx, reader, state); err != nil {
		return nil, err
	}
	if err := o.certificates(ctx, state); err != nil {
		return nil, err
	}
	if state.Observation.Deleting {
		return state, o.workers(ctx, reader, state)
	}
	o.fleet(ctx, reader, state)
	return state, o.versionFacts(ctx, state)
}

func settings(kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster) plan.Observation {
	spec := kcp.Spec
	s := plan.Observation{
		Now:              time.Now(),
		Name:             client.ObjectKeyFromObject(kcp).String(),
		Replicas:         max(1, int(ptr.Deref(spec.Replicas, 1))),
		MaxSurge:         maxSurge(spec.Rollout.Strategy.RollingUpdate.MaxSurge),
		ExternalEtcd:     spec.KubeadmConfigSpec.ClusterConfiguration.Etcd.External.IsDefined(),
		RolloutAfter:     spec.Rollout.After.Time,
		Deleting:         !kcp.DeletionTimestamp.IsZero(),
		FromClusterClass: cluster.Spec.Topology.IsDefined(),
		Holds:            ManualHolds(kcp, cluster),
		Approved:         kcp.Annotations[v1alpha1.ApprovedRevisionAnnotation],
		Record:           ReadRecord(kcp),
		Retry: plan.RetryLimits{
			Period:     time.Duration(ptr.Deref(spec.Remediation.RetryPeriodSeconds, 0)) * time.Second,
			MinHealthy: time.Duration(ptr.Deref(spec.Remediation.MinHealthyPeriodSeconds, controlplanev1.DefaultMinHealthyPeriodSeconds)) * time.Second,
		},
	}
	if spec.Remediation.MaxRetry != nil {
		s.Retry.Max = new(int(*spec.Remediation.MaxRetry))
	}
	for _, domain := range cluster.Status.FailureDomains {
		if ptr.Deref(domain.ControlPlane, false) {
			s.FailureDomains = append(s.FailureDomains, domain.Name)
		}
	}
	if s.FromClusterClass && feature.Gates.Enabled(feature.ClusterTopology) && cluster.Spec.Topology.Version != spec.Version {
		switch step := cluster.Annotations[clusterv1.ClusterTopologyUpgradeStepAnnotation]; step {
		case spec.Version:
		case "":
			s.TopologyVersion = cluster.Spec.Topology.Version
		default:
			s.TopologyVersion = step
		}
	}
	switch {
	case !ptr.Deref(cluster.Status.Initialization.InfrastructureProvisioned, false):
		s.Unready = "Waiting for the Cluster's infrastructure to be provisioned"
	case !cluster.Spec.ControlPlaneEndpoint.IsValid():
		s.Unready = "Waiting for the Cluster's spec.controlPlaneEndpoint"
	}
	return s
}

// maxSurge takes only a plain zero for 0. A bad stored value gets the strategy that never shrinks the control plane.
func maxSurge(value *intstr.IntOrString) int {
	if value != nil && value.String() == "0" {
		return 0
	}
	return 1
}

func (o *Observer) certificates(ctx context.Context, state *State) error {
	state.Certificates = secret.NewCertificatesForInitialControlPlane(&state.Effective.Spec.KubeadmConfigSpec.ClusterConfiguration)
	for _, certificate := range state.Certificates {
		// Looked up as if Keelson's own, so that a missing Secret of external etcd is a fact rather than an error.
		external := certificate.External
		certificate.External = false
		err := secret.Certificates{certificate}.LookupCached(ctx, o.Cached, o.Live, client.ObjectKeyFromObject(state.Cluster))
		certificate.External = external
		if err != nil {
			return fmt.Errorf("reading the cluster's certificates: %w", err)
		}
		if certificate.Secret == nil {
			state.Observation.MissingCertificates = append(state.Observation.MissingCertificates, secret.Name(state.Cluster.Name, certificate.Purpose))
		}
	}
	return nil
}

func (o *Observer) versionFacts(ctx context.Context, state *State) (err error) {
	s := &state.Observation
	hasVersion := func(m plan.Machine) bool { return m.Version.Equals(s.Spec.Version) }
	if o.Versions == nil || len(s.Machines) == 0 || (s.Spec.Name == s.Admitted.Name && slices.ContainsFunc(s.Machines, hasVersion)) {
		return nil
	}
	if s.VersionFacts, err = o.Versions.Facts(ctx, state.Cluster, state.KCP, s.Spec.Version); err != nil {
		return fmt.Errorf("gathering what the version rules need: %w", err)
	}
	return nil
}
