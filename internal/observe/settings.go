package observe

import (
	"context"
	"errors"
	"time"

	"github.com/blang/semver/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/gitops"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/record/approval"
	"github.com/keelson/keelson/internal/revision"
)

const day = 24 * time.Hour

// settings returns the part of an Observation that the control plane and its Cluster show by themselves.
func settings(kcp *controlPlane, cluster *clusterv1.Cluster, now time.Time) plan.Observation {
	spec, reported := kcp.Spec, record.StatusOf(kcp)
	s := plan.Observation{
		Now:              now,
		Name:             client.ObjectKeyFromObject(kcp).String(),
		Replicas:         max(1, int(ptr.Deref(spec.Replicas, 1))),
		MaxSurge:         maxSurge(spec.Rollout.Strategy.RollingUpdate.MaxSurge),
		ExternalEtcd:     spec.KubeadmConfigSpec.ClusterConfiguration.Etcd.External.IsDefined(),
		RolloutAfter:     spec.Rollout.After.Time,
		RenewBefore:      days(spec.Rollout.Before.CertificatesExpiryDays),
		Deleting:         !kcp.DeletionTimestamp.IsZero(),
		Deleted:          ptr.Deref(kcp.DeletionTimestamp, metav1.Time{}).Time,
		ClusterDeleting:  !cluster.DeletionTimestamp.IsZero(),
		FromClusterClass: cluster.Spec.Topology.IsDefined(),
		Topology:         topologyOf(cluster),
		WorkersReport:    workersReport(cluster),
		Holds:            Holds(kcp, cluster),
		Approved:         givenApproval(kcp.Annotations, kcp.Annotations, v1alpha1.ApprovedRevisionAnnotation),
		Expedited:        givenApproval(kcp.Annotations, kcp.Annotations, v1alpha1.ExpeditedRevisionAnnotation),
		Record:           record.Read(kcp),
		LastOutage:       reported.Outage,
		Certificates:     plan.Certificates{Wanted: ptr.Deref(cluster.Status.Initialization.InfrastructureProvisioned, false)},
		Past: plan.Past{
			UID: string(kcp.UID), Created: kcp.CreationTimestamp.Time, Reported: reported.Initialized, LastArrival: kcp.CreationTimestamp.Time,
			ClusterInitialized: ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false),
		},
		Retry: plan.RetryLimits{
			Period:     seconds(ptr.Deref(spec.Remediation.RetryPeriodSeconds, 0)),
			MinHealthy: seconds(ptr.Deref(spec.Remediation.MinHealthyPeriodSeconds, controlplanev1.DefaultMinHealthyPeriodSeconds)),
		},
	}
	if spec.Remediation.MaxRetry != nil {
		s.Retry.Max = new(int(*spec.Remediation.MaxRetry))
	}
	if conditions.IsFalse(kcp, clusterv1.PausedCondition) {
		s.Resumed = conditions.GetLastTransitionTime(kcp, clusterv1.PausedCondition).Time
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
	case !s.Certificates.Wanted:
		s.Unmanageable = "Waiting for the Cluster's infrastructure to be provisioned"
	case !cluster.Spec.ControlPlaneEndpoint.IsValid():
		s.Unmanageable = "Waiting for the Cluster's spec.controlPlaneEndpoint"
	}
	return s
}

func seconds(count int32) time.Duration { return time.Duration(count) * time.Second }

// days stops at a century, since the API takes counts that would overflow a Duration.
func days(count int32) time.Duration {
	return time.Duration(min(max(count, 0), 36500)) * day
}

// maxSurge takes only a plain zero for 0. A bad stored value gets the strategy that never shrinks the control plane.
func maxSurge(value *intstr.IntOrString) int {
	if value != nil && value.String() == "0" {
		return 0
	}
	return 1
}

// Holds returns every hold on a control plane. One in the Cluster's topology counts at once, without waiting
// for Cluster API to copy it to the control plane.
func Holds(kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster) []plan.Hold {
	var holds []plan.Hold
	add := func(annotations map[string]string, source plan.HoldSource, object string) bool {
		reason, held := annotations[v1alpha1.HoldAnnotation]
		if held {
			holds = append(holds, plan.Hold{Reason: reason, Source: source, Object: object})
		}
		return held
	}
	// Cluster API copies a topology's or a class's annotations to the machine template too, which no person does.
	_, handedDown := kcp.Spec.MachineTemplate.ObjectMeta.Annotations[v1alpha1.HoldAnnotation]
	// One from the class's template shows only in managedFields, which the plugin has and the manager's cache has not.
	byTopology, _ := gitops.HandedDown(kcp, gitops.Annotation(v1alpha1.HoldAnnotation))
	switch {
	case add(cluster.Spec.Topology.ControlPlane.Metadata.Annotations, plan.InTopology, cluster.Name):
	case (handedDown || byTopology) && cluster.Spec.Topology.IsDefined():
		add(kcp.Annotations, plan.InClass, cluster.Spec.Topology.ClassRef.Name)
	default:
		add(kcp.Annotations, plan.OnControlPlane, "")
	}
	add(cluster.Annotations, plan.OnCluster, cluster.Name)
	return holds
}

// givenApproval reads one of the two annotations that approve, together with what the webhook noted when it was set.
func givenApproval(annotations, withLog map[string]string, key string) plan.Approval {
	given := approval.Parse(annotations[key], key == v1alpha1.ExpeditedRevisionAnnotation)
	if given.Revision == "" || len(given.Revision) > approval.MaxRevisionLength {
		return plan.Approval{}
	}
	noted, _ := approval.Read(withLog).Of(given.Value(), given.Expedited)
	return plan.Approval{
		Revision: given.Revision, Digest: noted.Digest, Given: noted.At.UTC(),
		VersionOnly: given.VersionOnly, WithoutSnapshot: given.WithoutSnapshot,
	}
}

// approvedChain returns the upgrade that the newest approval began, if it began one.
func (s *State) approvedChain() plan.UpgradeChain {
	newest := s.newestApproval()
	from, fromErr := semver.ParseTolerant(newest.Version)
	through, throughErr := semver.ParseTolerant(newest.Through)
	if fromErr != nil || throughErr != nil {
		return plan.UpgradeChain{}
	}
	first := s.named(s.Spec.AtVersion(newest.Version))
	return plan.UpgradeChain{
		Approved:  newest.Revision,
		FirstStep: plan.Revision{Name: first.Name, Digest: first.Digest(), Version: from},
		Through:   through,
	}
}

// SpecRevision returns the revision of a control plane's spec, under the name that its revision Secrets and its record give it.
func (o *Observer) SpecRevision(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane) (revision.Revision, error) {
	state := &State{KCP: kcp, Observation: plan.Observation{Record: record.Read(kcp)}, results: &ResultCache{}}
	state.results.startReading()
	template, _ := o.template(ctx, state, kcp.Spec.MachineTemplate.Spec.InfrastructureRef)
	state.Spec = revision.Of(kcp).WithTemplate(template)
	if o.history(ctx, o.Live, state); state.historyUnread != "" {
		return state.Spec, errors.New(state.historyUnread)
	}
	return state.Spec, nil
}

// newestApproval also reads the Cluster's log. Cluster API copies a topology's approval only as a step of an upgrade begins,
// so the control plane's log lacks it until then, and may name a later version than the one that was approved.
func (s *State) newestApproval() (newest approval.Approval) {
	if log := approval.Read(s.KCP.Annotations); len(log) > 0 {
		newest = log[0]
	}
	inTopology := approval.Read(s.Cluster.Annotations)
	if len(inTopology) == 0 || inTopology[0].At.Before(newest.At) {
		return newest
	}
	newest = inTopology[0]
	newest.Version = s.Spec.Version
	for _, stored := range s.History {
		if stored.Damage == nil && (stored.Name == newest.Revision || stored.Digest() == newest.Revision) {
			newest.Version = stored.Version
		}
	}
	return newest
}
