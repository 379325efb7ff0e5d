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
)

// Annotations that Keelson sets.
const (
	// RevisionAnnotation, on a Machine, names the revision that it was built from.
	RevisionAnnotation = "keelson.cluster.x-k8s.io/revision"
	// RevisionDigestAnnotation, on a Machine, is the whole hash of which that revision's name is the beginning.
	RevisionDigestAnnotation = "keelson.cluster.x-k8s.io/revision-digest"
	// CreatedAnnotation, on a Machine, keeps its first creation time, which clusterctl move resets.
	CreatedAnnotation = "keelson.cluster.x-k8s.io/created"
	// AdmittedRevisionAnnotation, on a KubeadmControlPlane, names the revision that Machines are built from.
	AdmittedRevisionAnnotation = "keelson.cluster.x-k8s.io/admitted-revision"
	// PendingRevisionAnnotation, on a KubeadmControlPlane, names the revision that waits. It is absent when none does.
	PendingRevisionAnnotation = "keelson.cluster.x-k8s.io/pending-revision"
	// ReplacementAnnotation, on a KubeadmControlPlane, records the replacement under way as JSON.
	// While it is there, the control plane holds a slot in each of its policies.
	ReplacementAnnotation = "keelson.cluster.x-k8s.io/replacement"
	// SlotClaimAnnotation, on a KubeadmControlPlane, tells its peers that it is about to take a slot.
	SlotClaimAnnotation = "keelson.cluster.x-k8s.io/slot-claim"
	// NextMachineAnnotation, on a KubeadmControlPlane, records as JSON the Machine that is being created.
	NextMachineAnnotation = "keelson.cluster.x-k8s.io/next-machine"
	// OriginAnnotation, on a KubeadmControlPlane, records as JSON its UID and whether its cluster was initialized,
	// so that a copy which a backup tool makes is known for one.
	OriginAnnotation = "keelson.cluster.x-k8s.io/origin"
	// StoppingAnnotation, on a KubeadmControlPlane, records as JSON whose API server is being stopped, and since when.
	StoppingAnnotation = "keelson.cluster.x-k8s.io/stopping"
	// LentSkipAnnotation, on a MachineSet, lists the checks that Keelson has added to Cluster API's skip-preflight-checks
	// annotation, so that its workers are repaired while the control plane's version is held.
	LentSkipAnnotation = "keelson.cluster.x-k8s.io/lent-skip"
	// ArrivedAnnotation, on a KubeadmControlPlane that waits for an earlier stage, records as JSON when its pending revision was first seen.
	ArrivedAnnotation = "keelson.cluster.x-k8s.io/arrived"
	// SettledAnnotation, on a KubeadmControlPlane that a later stage waits for, records as JSON since when it has been current and available.
	SettledAnnotation = "keelson.cluster.x-k8s.io/settled"
	// WaitingSinceAnnotation, on a KubeadmControlPlane, is its place in the queue for a slot.
	WaitingSinceAnnotation = "keelson.cluster.x-k8s.io/waiting-since"
	// EtcdVersionAnnotation, on a KubeadmControlPlane, is the version that its oldest etcd member last reported.
	EtcdVersionAnnotation = "keelson.cluster.x-k8s.io/etcd-version"
	// WasHealthyAnnotation, on a Machine that replaced a remediated one, says that it has been seen to work.
	WasHealthyAnnotation = "keelson.cluster.x-k8s.io/was-healthy"
	// RecordAnnotation, on a KubeadmControlPlane, holds as versioned JSON the parts of Keelson's record that have no annotation of their own.
	RecordAnnotation = "keelson.cluster.x-k8s.io/record"
)

var (
	// RecordAnnotations are all that Keelson's controller stores on a KubeadmControlPlane.
	RecordAnnotations = []string{
		RecordAnnotation, OriginAnnotation, AdmittedRevisionAnnotation, PendingRevisionAnnotation, ReplacementAnnotation,
		SlotClaimAnnotation, WaitingSinceAnnotation, ArrivedAnnotation, SettledAnnotation, NextMachineAnnotation,
		StoppingAnnotation, RestoreAnnotation, DefragmentingAnnotation, EtcdVersionAnnotation,
	}
	// MachineAnnotations are all that it stores on a Machine.
	MachineAnnotations = []string{RevisionAnnotation, RevisionDigestAnnotation, CreatedAnnotation, RestoredFromAnnotation, WasHealthyAnnotation}
)

// SlotLabel is on a KubeadmControlPlane while it holds or claims a slot, so that its peers can list just those.
const SlotLabel = "keelson.cluster.x-k8s.io/slot"
