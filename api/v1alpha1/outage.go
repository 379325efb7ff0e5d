package v1alpha1

// OutageCondition is true on a KubeadmControlPlane while its cluster's API or etcd does not answer, so that Keelson can
// neither repair nor roll it. Its lastTransitionTime is when that was first seen, and its message says what to do.
const OutageCondition = "Outage"

// Reasons of OutageCondition.
const (
	NoOutageReason           = "NoOutage"
	ClusterUnreachableReason = "ClusterUnreachable"
	EtcdUnreachableReason    = "EtcdUnreachable"
	QuorumLostReason         = "QuorumLost"
	KubeconfigRefusedReason  = "KubeconfigRefused"
)
