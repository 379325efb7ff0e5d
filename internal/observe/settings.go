package observe

import (
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
)

const day = 24 * time.Hour

// settings returns the part of an Observation that the control plane and its Cluster show by themselves.
func settings(kcp *controlplanev1.KubeadmControlPlane, cluster *clusterv1.Cluster, now time.Time) plan.Observation {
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
		FromClusterClass: cluster.Spec.Topology.IsDefined(),
		Holds:            Holds(kcp, cluster),
		Approved:         givenApproval(kcp, v1alpha1.ApprovedRevisionAnnotation),
		Expedited:        givenApproval(kcp, v1alpha1.ExpeditedRevisionAnnotation),
		Record:           record.Read(kcp),
		LastOutage:       reported.Outage,
		Certificates:     plan.Certificates{Wanted: ptr.Deref(cluster.Status.Initialization.InfrastructureProvisioned, false)},
		Past: plan.Past{
			UID: string(kcp.UID), Created: kcp.CreationTimestamp.Time, Reported: reported.Initialized, LastArrival: kcp.CreationTimestamp.Time,
			ClusterInitialized: ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false),
		},
		Retry: plan.RetryLimits{
			Period:     time.Duration(ptr.Deref(spec.Remediation.RetryPeriodSeconds, 0)) * time.Second,
			MinHealthy: time.Duration(ptr.Deref(spec.Remediation.MinHealthyPeriodSeconds, controlplanev1.DefaultMinHealthyPeriodSeconds)) * time.Second,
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
