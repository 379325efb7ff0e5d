package v1alpha1

// AllowFlagsAnnotation goes on a KubeadmControlPlane, its Cluster or a template. It lists the component flags, feature gates,
// admission plugins and fields to accept unchecked, separated by commas. Each refusal gives the name to list.
const AllowFlagsAnnotation = "keelson.cluster.x-k8s.io/allow-flags"

// ConfigurationRefusedReason is a reason of RolloutHeldCondition: a Machine of the pending revision is known not to come up.
const ConfigurationRefusedReason = "ConfigurationRefused"

// AddonUpdateFailedCondition is on a KubeadmControlPlane, and true, only while the last try to update an add-on has failed.
const AddonUpdateFailedCondition = "AddonUpdateFailed"

// Reasons of AddonUpdateFailedCondition. If both add-ons fail, the message names both.
const (
	CoreDNSUpdateFailedReason   = "CoreDNSUpdateFailed"
	KubeProxyUpdateFailedReason = "KubeProxyUpdateFailed"
)

// FailureDomainWithdrawnCondition is on a KubeadmControlPlane, and true, only while a Machine is in a failure domain
// that the Cluster no longer offers to the control plane.
const FailureDomainWithdrawnCondition = "FailureDomainWithdrawn"

// DomainNotOfferedReason is the reason of FailureDomainWithdrawnCondition.
const DomainNotOfferedReason = "DomainNotOffered"
