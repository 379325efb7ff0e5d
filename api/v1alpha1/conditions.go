package v1alpha1

// RolloutHeldCondition is true on a KubeadmControlPlane while Machines are outdated and no replacement may start.
// Its message says what is pending, why it waits and what ends the wait.
const RolloutHeldCondition = "RolloutHeld"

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
	DueAtBirthReason            = "CertificatesDueAtBirth"
	OtherControllerReason       = "OtherControllerActive"
)

// WaitingCondition is the controller's latest decision on a KubeadmControlPlane. It is true while the controller
// waits and false while it acts or rests. Its reason and message are those of the wait or the step.
const WaitingCondition = "Waiting"

// RolloutStalledCondition is true on a KubeadmControlPlane while one replacement has outlasted a policy's progressDeadline.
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

// Conditions of a RolloutPolicy. The reason of each is its own name while it is true, and that name after "Not" while it is false.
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
