// Package observe reads a control plane and everything around it into a plan.Observation. It writes nothing,
// so the reconciler, the admission preview and the plugin all see a control plane the same way.
package observe

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/extension"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/workload/etcd"
)

type controlPlane = controlplanev1.KubeadmControlPlane

// Observer reads control planes. Outside the manager, one uncached client can be both Cached and Live.
type Observer struct {
	// Cached may lag. Of the Secrets it need hold only those labelled with a cluster's name.
	Cached client.Client
	Live   client.Client
	// Clusters and Etcd are needed only by Workload and Confirm.
	Clusters Clusters
	Etcd     *etcd.Pool
	// Versions is nil where the rules on versions and components have already had their say.
	Versions *versionfacts.Inspector
	// Fleet, if not nil, saves listing the other control planes for each reading.
	Fleet *fleet.Watched
	// OneLook, if not nil, does the same for a caller that reads many control planes and then ends.
	OneLook *OneLook
	// Namespace bounds the fleet that shares a budget. Empty is all.
	Namespace string
	// WithoutPolicies accepts a management cluster that lacks the RolloutPolicy CRD, as one does before Keelson is installed.
	WithoutPolicies bool
	// AssumedPolicies, if not nil, stand in for the stored RolloutPolicies, to show what an edit of those would do.
	AssumedPolicies *v1alpha1.RolloutPolicyList
	// GatesOnly leaves out the referenced Secrets and the workers' templates, for a caller that asks about a whole fleet at once.
	GatesOnly bool
	// WithoutSecrets reads no Secret, for a user who may not. The certificates then count as sound, and Workload cannot ask etcd.
	WithoutSecrets bool
	// NodeHelperImage has keelson-node. It is empty if the manager knows none.
	NodeHelperImage string
	// Extensions is nil unless the Observer is that of a manager with the feature gate InPlaceUpdates.
	Extensions *extension.Client
	// PoliciesCached, if not nil, is set once the policies are watched. A cache that cannot list them would block instead of failing.
	PoliciesCached *atomic.Bool
	// IndexesMachines is true if Cached has the index MachinesByControlPlane.
	IndexesMachines bool
	// TendsEtcd reads the snapshots and the EtcdRestores in every pass, as only the controller needs to.
	TendsEtcd bool
	// Surveys is nil outside the controller, where a bucket counts as having nothing to say.
	Surveys *Surveys
	// Letters is nil unless the Observer is that of the control plane's loop.
	Letters Letters
	// EtcdKindsCached is to the three kinds about etcd what PoliciesCached is to the policies.
	EtcdKindsCached *atomic.Bool
	// Clock gives an Observation its time. Nil is the system's clock.
	Clock clock.PassiveClock
}

// Management reads what the management cluster knows. The control plane need not be the stored one.
// It fails only if the Machines cannot be listed: whatever else cannot be read is a fact in the Observation.
func (o *Observer) Management(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster) (*State, error) {
	return o.management(ctx, fromCache, kcp, cluster, &ResultCache{})
}

// ManagementAgain is Management for a stored control plane that is read time after time, by one caller at once.
func (o *Observer) ManagementAgain(ctx context.Context, kcp *controlPlane, cluster *clusterv1.Cluster, last *ResultCache) (*State, error) {
	return o.management(ctx, fromCache, kcp, cluster, last)
}

// Confirm reads again, past every cache, whatever a change could be wrong about. It is the guard against acting
// twice on one's own unseen write, and it needs no memory, so it holds across a crash.
func (o *Observer) Confirm(ctx context.Context, earlier *State, from Freshness) (*State, error) {
	kcp, cluster := &controlplanev1.KubeadmControlPlane{}, &clusterv1.Cluster{}
	if err := o.Live.Get(ctx, client.ObjectKeyFromObject(earlier.KCP), kcp); err != nil {
		return nil, fmt.Errorf("reading the control plane again: %w", err)
	}
	if err := o.Live.Get(ctx, client.ObjectKeyFromObject(earlier.Cluster), cluster); err != nil {
		return nil, fmt.Errorf("reading the Cluster again: %w", err)
	}
	state, err := o.management(ctx, from, kcp, cluster, &ResultCache{})
	if err != nil {
		return nil, err
	}
	o.workload(ctx, state, earlier)
	return state, nil
}

func (o *Observer) now() time.Time {
	if o.Clock == nil {
		return time.Now()
	}
	return o.Clock.Now()
}

// Freshness says where a reading gets the objects that a change could be wrong about.
type Freshness uint8

const (
	fromCache Freshness = iota
	// PastCache reads from the API server all but the earlier stages.
	PastCache
	// PastCacheWithStages also sees all that this manager has stored about an earlier stage, and any rollout or stall there,
	// whoever stored it. It lists the whole fleet if the index lags on those, so it is for the reading that would admit a revision.
	PastCacheWithStages
)

func (o *Observer) management(
	ctx context.Context, from Freshness, kcp *controlPlane, cluster *clusterv1.Cluster, results *ResultCache,
) (*State, error) {
	reader := o.Cached
	if from != fromCache {
		reader = o.Live
	}
	results.startReading()
	state := &State{KCP: kcp, Cluster: cluster, Observation: settings(kcp, cluster, o.now()), results: results}
	state.Observation.HasNodeHelper = o.NodeHelperImage != ""
	if err := o.machines(ctx, reader, state); err != nil {
		return nil, err
	}
	o.readAtSource(ctx, state)
	o.compareWithSpec(ctx, reader, state)
	// The choice of the admitted revision depends on whether any policy applies.
	o.policies(ctx, state, from)
	o.compareWithAdmitted(ctx, state)
	o.narrowToVersion(ctx, state)
	o.certificates(ctx, state)
	o.nextMachine(ctx, state)
	o.etcdPolicy(ctx, reader, state)
	if state.Observation.Deleting {
		o.workers(ctx, reader, state)
		return state, nil
	}
	if !o.GatesOnly && !o.WithoutSecrets {
		o.referencedSecrets(ctx, state)
	}
	if !o.GatesOnly {
		state.fileTemplates(ctx)
	}
	state.reaches()
	o.askExtension(ctx, state)
	o.machineSets(ctx, reader, state)
	o.deployments(ctx, reader, state)
	o.restores(ctx, reader, state)
	o.leftovers(ctx, state)
	o.others(ctx, state, from)
	o.versionFacts(ctx, state)
	o.judgePending(state)
	return state, nil
}

func (o *Observer) certificates(ctx context.Context, state *State) {
	facts := &state.Observation.Certificates
	state.Certificates = secret.NewCertificatesForInitialControlPlane(&state.Effective.Spec.KubeadmConfigSpec.ClusterConfiguration)
	if o.WithoutSecrets {
		return
	}
	for _, certificate := range state.Certificates {
		// Looked up as if Keelson's own, so that a missing Secret of external etcd is a fact rather than an error.
		external := certificate.External
		certificate.External = false
		err := secret.Certificates{certificate}.LookupCached(ctx, o.Cached, o.Live, client.ObjectKeyFromObject(state.Cluster))
		certificate.External = external
		switch name := secret.Name(state.Cluster.Name, certificate.Purpose); {
		case err != nil:
			facts.Problem = state.cannotRead(ctx, "Secret "+name, err)
		case certificate.Secret == nil:
			facts.Missing, facts.Generable = append(facts.Missing, name), facts.Generable || !external
		}
	}
	facts.Authorities = state.authorityLives()
}

// versionFacts spares the reads, one of which goes to the workload cluster, where no rule could object.
func (o *Observer) versionFacts(ctx context.Context, state *State) {
	s := &state.Observation
	hasVersion := func(m plan.Machine) bool { return m.Version.Equals(s.Spec.Version) }
	if o.Versions == nil || len(s.Machines) == 0 || (s.Spec.Name == s.Admitted.Name && slices.ContainsFunc(s.Machines, hasVersion)) {
		return
	}
	var err error
	if s.VersionFacts, err = o.Versions.Facts(ctx, state.Cluster, state.KCP, s.Spec.Version); err != nil {
		s.VersionFactsProblem = state.cannotRead(ctx, "The versions of the Cluster's Machines and workers", err)
	}
}
