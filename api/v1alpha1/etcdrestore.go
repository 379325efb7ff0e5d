package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RestorePhase is how far a restore has come.
// +kubebuilder:validation:Enum=Checking;Fencing;Restoring;Rebuilding;Completed;Refused;Failed
type RestorePhase string

// The values of RestorePhase. A restore that is Refused has touched no Machine.
const (
	RestoreChecking   RestorePhase = "Checking"
	RestoreFencing    RestorePhase = "Fencing"
	RestoreRestoring  RestorePhase = "Restoring"
	RestoreRebuilding RestorePhase = "Rebuilding"
	RestoreCompleted  RestorePhase = "Completed"
	RestoreRefused    RestorePhase = "Refused"
	RestoreFailed     RestorePhase = "Failed"
)

// Final reports whether a restore in this phase is over.
func (p RestorePhase) Final() bool {
	return p == RestoreCompleted || p == RestoreRefused || p == RestoreFailed
}

// EtcdRestoreSpec says what to restore.
// +kubebuilder:validation:XValidation:rule="self == oldSelf",reason=FieldValueForbidden,message="cannot change: create another EtcdRestore"
type EtcdRestoreSpec struct {
	// clusterName is that of a Cluster in the same namespace. All its control-plane Machines are destroyed.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ClusterName string `json:"clusterName"`

	// snapshot is the name of one of that Cluster's snapshots.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Snapshot string `json:"snapshot"`

	// force replaces a cluster that has a quorum, after a snapshot of that cluster.
	// +optional
	Force bool `json:"force,omitempty"`
}

// CheckedSnapshot is what was found out about a snapshot before anything was destroyed.
type CheckedSnapshot struct {
	// at is when the checks passed.
	At metav1.Time `json:"at"`
	// revision is the one that the Machines are built from.
	Revision string `json:"revision"`
	// sha256 is that of the stored object. No other is restored.
	SHA256 string `json:"sha256"`
	// clusterID is the UID of the snapshot's kube-system namespace, and etcdRevision the least at which the restored etcd
	// starts. The two together prove that a cluster serves this restore's data.
	ClusterID    string `json:"clusterID"`
	EtcdRevision int64  `json:"etcdRevision"`
}

// EtcdRestoreStatus is the progress of a restore.
type EtcdRestoreStatus struct {
	// +optional
	Phase RestorePhase `json:"phase,omitempty"`

	// message says what is being done or waited for, or why the restore is over.
	// +optional
	Message string `json:"message,omitempty"`

	// +optional
	Checked CheckedSnapshot `json:"checked,omitzero"`

	// workers says which of them need a restart or a replacement. It has at most 100 entries.
	// +optional
	// +listType=atomic
	Workers []string `json:"workers,omitempty"`
}

// EtcdRestore replaces a cluster's control plane with one that serves a snapshot. Every write since that snapshot is lost.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=cluster-api
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=".spec.clusterName"
// +kubebuilder:printcolumn:name="Snapshot",type=string,JSONPath=".spec.snapshot"
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=".status.phase"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type EtcdRestore struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec EtcdRestoreSpec `json:"spec"`
	// +optional
	Status EtcdRestoreStatus `json:"status,omitzero"`
}

// EtcdRestoreList is a list of EtcdRestore.
//
// +kubebuilder:object:root=true
type EtcdRestoreList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []EtcdRestore `json:"items"`
}
