package v1alpha1

// RolloutHeldCondition is true on a KubeadmControlPlane while Machines are outdated and no replacement may start.
// Its message says what is pending, why it waits and what ends the wait.
const RolloutHeldCondition = "RolloutHeld"

// WorkersHeldReason is the reason of a true Available condition while the cluster's workers wait at a gate.
// Cluster API copies it to the Cluster, where a health check has no other way to tell workers that wait from those that roll.
const WorkersHeldReason = "WorkersHeld"

// Reasons of RolloutHeldCondition.
const (
	NotHeldReason               = "NotHeld"
	ManualHoldReason            = "ManualHold"
	AwaitingApprovalReason      = "AwaitingApproval"
	AwaitingVersionChangeReason = "AwaitingVersionChange"
	OutsideWindowReason         = "OutsideWindow"
	FrozenReason                = "Frozen"
	AwaitingPromotionReason     = "AwaitingPromotion"
	FleetBudgetReason           = "FleetBudget"
	FleetHaltedReason           = "FleetHalted"
	VersionBlockedReason        = "VersionBlocked"
	VersionSkewReason           = "VersionSkew"
	PolicyUnreadableReason      = "PolicyUnreadable"
	AwaitingPolicyReason        = "AwaitingPolicy"
	RevisionUnavailableReason   = "RevisionUnavailable"
	ConfigurationRefusedReason  = "ConfigurationRefused"
	DueAtBirthReason            = "CertificatesDueAtBirth"
	NeedsReplacementReason      = "NeedsReplacement"
	UpdateFailedReason          = "UpdateFailed"
)

// OtherControllerReason is that of an event. Keelson writes no condition while Cluster API's own controller runs.
const OtherControllerReason = "OtherControllerActive"

// ShutGateConditions are on a KubeadmControlPlane only while several gates are shut. Each has the reason and the message of one.
var ShutGateConditions = [...]string{"ShutGate1", "ShutGate2", "ShutGate3", "ShutGate4", "ShutGate5", "ShutGate6"}

// WaitingCondition is the controller's latest decision on a KubeadmControlPlane. It is true while the controller
// waits and false while it acts or rests. Its reason and message are those of the wait or the step.
const WaitingCondition = "Waiting"

// RolloutStalledCondition is true on a KubeadmControlPlane while one replacement has outlasted a policy's progressDeadline.
// It is also true, with UpdateFailedReason, once a change in place has not worked.
const RolloutStalledCondition = "RolloutStalled"

// Reasons of RolloutStalledCondition.
const (
	NotStalledReason               = "NotStalled"
	ProgressDeadlineExceededReason = "ProgressDeadlineExceeded"
)

// KubeadmConfigSyncedCondition is true on a KubeadmControlPlane while kube-system/kubeadm-config matches the
// revision that the next Machine would join with.
const KubeadmConfigSyncedCondition = "KubeadmConfigSynced"

// Reasons of KubeadmConfigSyncedCondition.
const (
	SyncedReason           = "Synced"
	NotSyncedReason        = "NotSynced"
	UnreadableConfigReason = "Unreadable"
	InspectionFailedReason = "InspectionFailed"
)

// ReferencedSecretsCurrentCondition is false on a KubeadmControlPlane while a Machine has booted with other content than
// a Secret in contentFrom or passwdFrom has now. That replaces no Machine. It is absent where no Secret is referred to.
const ReferencedSecretsCurrentCondition = "ReferencedSecretsCurrent"

// Reasons of ReferencedSecretsCurrentCondition.
const (
	SecretsCurrentReason = "Current"
	SecretsChangedReason = "ContentChanged"
)

// On a RolloutPolicy, each is true while it keeps rollouts from starting. Its reason is then its own name, and otherwise that after "Not".
const (
	PolicyInvalidCondition = "Invalid"
	PolicyFrozenCondition  = "Frozen"
	PolicyHaltedCondition  = "Halted"
)

// CertificatesExpiringCondition is on a KubeadmControlPlane, and true, only while a Machine's certificates or one of the
// cluster's certificate authorities near their end.
const CertificatesExpiringCondition = "CertificatesExpiring"

// Reasons of CertificatesExpiringCondition.
const (
	MachineCertificatesExpireReason = "MachineCertificatesExpire"
	AuthorityExpiresReason          = "AuthorityExpires"
)

// WrongAuthorityCondition is on a KubeadmControlPlane, and true, only while a Secret with a certificate authority or
// the service-account key is not the one that the cluster uses. No Machine is built until it is put right.
const WrongAuthorityCondition = "WrongAuthority"

// NotTrustedReason is the reason of WrongAuthorityCondition.
const NotTrustedReason = "NotTrustedByCluster"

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
