package v1alpha1

// Annotations about approvals.
const (
	// ExpeditedRevisionAnnotation, on a KubeadmControlPlane, approves exactly the revision it names, and lets that
	// revision past freezes, windows and promotion.
	ExpeditedRevisionAnnotation = "keelson.cluster.x-k8s.io/expedited-revision"
	// ApprovalReasonAnnotation says why a revision is approved or expedited. It counts if the same edit sets both.
	ApprovalReasonAnnotation = "keelson.cluster.x-k8s.io/approval-reason"
	// ApprovalsAnnotation, on a KubeadmControlPlane or its Cluster, records the last approvals as JSON, the newest
	// first. Keelson's webhook writes it, and undoes any other edit of it.
	ApprovalsAnnotation = "keelson.cluster.x-k8s.io/approvals"
)

// ApproveVerb is the verb that a restricted RolloutPolicy asks of whoever lets a change through.
const ApproveVerb = "approve"
