package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AwaitingSnapshotReason is a reason of RolloutHeldCondition: an upgrade waits for its snapshot.
const AwaitingSnapshotReason = "AwaitingSnapshot"

// RestoringReason is a reason of RolloutHeldCondition: no revision is admitted until a restore is complete.
const RestoringReason = "Restoring"

// SnapshotCurrentCondition is on a KubeadmControlPlane whose EtcdPolicy has snapshots. Its message gives the time of the last good one.
const SnapshotCurrentCondition = "EtcdSnapshotCurrent"

// Reasons of SnapshotCurrentCondition. It is true for the first alone.
const (
	SnapshotTakenReason         = "Taken"
	NoSnapshotReason            = "NoSnapshot"
	SnapshotOverdueReason       = "Overdue"
	SnapshotExternalEtcdReason  = "ExternalEtcd"
	SnapshotPolicyInvalidReason = "PolicyUnusable"
)

// SnapshotPhase is how far a snapshot has come.
// +kubebuilder:validation:Enum=Pending;Running;Ready;Failed;SetAside
type SnapshotPhase string

// The values of SnapshotPhase.
const (
	SnapshotPending SnapshotPhase = "Pending"
	SnapshotRunning SnapshotPhase = "Running"
	SnapshotReady   SnapshotPhase = "Ready"
	SnapshotFailed  SnapshotPhase = "Failed"
	// SnapshotSetAside is a stored snapshot that is dated ahead. It counts neither as a good one nor towards retention.
	SnapshotSetAside SnapshotPhase = "SetAside"
)

// EtcdSnapshotSpec names the cluster to save.
// +kubebuilder:validation:XValidation:rule="self == oldSelf",reason=FieldValueForbidden,message="cannot change: create another EtcdSnapshot"
type EtcdSnapshotSpec struct {
	// clusterName is that of a Cluster in the same namespace.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ClusterName string `json:"clusterName"`
}

// EtcdSnapshotStatus repeats what the bucket says. No restore relies on it.
type EtcdSnapshotStatus struct {
	// +optional
	Phase SnapshotPhase `json:"phase,omitempty"`

	// message gives the progress, the cause of a failure, or why it is set aside.
	// +optional
	Message string `json:"message,omitempty"`

	// takenAt is the moment that the snapshot shows.
	// +optional
	TakenAt metav1.Time `json:"takenAt,omitzero"`

	// finishedAt is when it became Ready or Failed.
	// +optional
	FinishedAt metav1.Time `json:"finishedAt,omitzero"`

	// +optional
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`

	// revision is the one that a restore builds Machines from.
	// +optional
	Revision string `json:"revision,omitempty"`

	// size is that of the stored object, in bytes.
	// +optional
	Size int64 `json:"size,omitempty"`

	// object is its name in the bucket.
	// +optional
	Object string `json:"object,omitempty"`
}

// EtcdSnapshot is one snapshot of a cluster's etcd. Create one to take one. Deleting one deletes no data.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=".spec.clusterName"
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=".status.phase"
// +kubebuilder:printcolumn:name="Taken",type=string,JSONPath=".status.takenAt"
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=".status.kubernetesVersion"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type EtcdSnapshot struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec EtcdSnapshotSpec `json:"spec"`
	// +optional
	Status EtcdSnapshotStatus `json:"status,omitzero"`
}

// EtcdSnapshotList is a list of EtcdSnapshot.
//
// +kubebuilder:object:root=true
type EtcdSnapshotList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []EtcdSnapshot `json:"items"`
}
