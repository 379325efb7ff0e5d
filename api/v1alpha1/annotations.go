package v1alpha1

// Annotations that a control plane's owner sets.
const (
	// ApprovedRevisionAnnotation, on a KubeadmControlPlane, satisfies a policy's start for exactly the revision it names.
	ApprovedRevisionAnnotation = "keelson.cluster.x-k8s.io/approved-revision"
	// HoldAnnotation, on a KubeadmControlPlane or its Cluster, keeps any replacement from starting. Its value is the reason.
	HoldAnnotation = "keelson.cluster.x-k8s.io/hold"
	// AllowVersionAnnotation, on a KubeadmControlPlane or its Cluster, lifts the block or the downgrade refusal
	// for the one minor it names.
	AllowVersionAnnotation = "keelson.cluster.x-k8s.io/allow-version"
	// AllowFeatureGatesAnnotation, on a KubeadmControlPlane or its Cluster, lists kubeadm feature gates to accept
	// unchecked, separated by commas.
	AllowFeatureGatesAnnotation = "keelson.cluster.x-k8s.io/allow-feature-gates"
	// AllowDeletionAnnotation, on a Cluster, lets that Cluster, or its control plane alone, be deleted. Its value is the Cluster's name.
	AllowDeletionAnnotation = "keelson.cluster.x-k8s.io/allow-deletion"
	// AllowFlagsAnnotation, on a KubeadmControlPlane, its Cluster or a template, lists the component flags, feature gates,
	// admission plugins, fields and files to accept unchecked, separated by commas. Each refusal gives the name to list.
	AllowFlagsAnnotation = "keelson.cluster.x-k8s.io/allow-flags"
	// ExpeditedRevisionAnnotation, on a KubeadmControlPlane, approves exactly the revision it names, and lets that
	// revision past freezes, windows and promotion.
	// The name may be followed by ",version-only" and ",without-snapshot".
	ExpeditedRevisionAnnotation = "keelson.cluster.x-k8s.io/expedited-revision"
	// ApprovalReasonAnnotation says why a revision is approved or expedited. It counts if the same edit sets both.
	ApprovalReasonAnnotation = "keelson.cluster.x-k8s.io/approval-reason"
	// StartEmptyAnnotation, on a Cluster, lets it start as a new cluster though the bucket has an earlier one of its name.
	// Its value is the identity of that one, so that it does not also give up the next.
	StartEmptyAnnotation = "keelson.cluster.x-k8s.io/start-empty"
)

// Annotations that Keelson sets. docs/reference/annotations.md says where each goes, and what it holds.
const (
	AdmittedRevisionAnnotation = "keelson.cluster.x-k8s.io/admitted-revision"
	PendingRevisionAnnotation  = "keelson.cluster.x-k8s.io/pending-revision"
	ReplacementAnnotation      = "keelson.cluster.x-k8s.io/replacement"
	WaitingSinceAnnotation     = "keelson.cluster.x-k8s.io/waiting-since"
	SlotClaimAnnotation        = "keelson.cluster.x-k8s.io/slot-claim"
	NextMachineAnnotation      = "keelson.cluster.x-k8s.io/next-machine"
	StoppingAnnotation         = "keelson.cluster.x-k8s.io/stopping"
	EtcdVersionAnnotation      = "keelson.cluster.x-k8s.io/etcd-version"
	RestoreAnnotation          = "keelson.cluster.x-k8s.io/restore"
	DefragmentingAnnotation    = "keelson.cluster.x-k8s.io/defragmenting"
	ArrivedAnnotation          = "keelson.cluster.x-k8s.io/arrived"
	SettledAnnotation          = "keelson.cluster.x-k8s.io/settled"
	OriginAnnotation           = "keelson.cluster.x-k8s.io/origin"
	RecordAnnotation           = "keelson.cluster.x-k8s.io/record"
	ApprovalsAnnotation        = "keelson.cluster.x-k8s.io/approvals"
	RevisionAnnotation         = "keelson.cluster.x-k8s.io/revision"
	RevisionDigestAnnotation   = "keelson.cluster.x-k8s.io/revision-digest"
	CreatedAnnotation          = "keelson.cluster.x-k8s.io/created"
	WasHealthyAnnotation       = "keelson.cluster.x-k8s.io/was-healthy"
	UpdateAnnotation           = "keelson.cluster.x-k8s.io/update"
	RestoredFromAnnotation     = "keelson.cluster.x-k8s.io/restored-from"
	StagedForAnnotation        = "keelson.cluster.x-k8s.io/staged-for"
	LentSkipAnnotation         = "keelson.cluster.x-k8s.io/lent-skip"
	ReleasedTemplateAnnotation = "keelson.cluster.x-k8s.io/released-template"
	PausedAnnotation           = "keelson.cluster.x-k8s.io/paused"
	DeferredVersionAnnotation  = "keelson.cluster.x-k8s.io/deferred-version"
	TakenForAnnotation         = "keelson.cluster.x-k8s.io/taken-for"
)

// SlotLabel is on a KubeadmControlPlane while it holds or claims a slot, so that its peers can list just those.
const SlotLabel = "keelson.cluster.x-k8s.io/slot"

// GatedLabel is on a MachineDeployment that waits at the gates, so that the API server asks Keelson about no other.
const GatedLabel = "keelson.cluster.x-k8s.io/gated"

// ApproveVerb is the verb that a restricted RolloutPolicy asks of whoever lets a change through.
const ApproveVerb = "approve"
