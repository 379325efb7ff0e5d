package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RestorePhase is how far a restore has come.
// +kubebuilder:validation:Enum=Checking;Staging;Fencing;Restoring;Rebuilding;Completed;Rehearsed;Refused;Failed
type RestorePhase string

// The values of RestorePhase. A restore that is Refused has destroyed no Machine.
const (
	RestoreChecking   RestorePhase = "Checking"
	RestoreStaging    RestorePhase = "Staging"
	RestoreFencing    RestorePhase = "Fencing"
	RestoreRestoring  RestorePhase = "Restoring"
	RestoreRebuilding RestorePhase = "Rebuilding"
	RestoreCompleted  RestorePhase = "Completed"
	RestoreRehearsed  RestorePhase = "Rehearsed"
	RestoreRefused    RestorePhase = "Refused"
	RestoreFailed     RestorePhase = "Failed"
)

// Final reports whether a restore in this phase is over.
func (p RestorePhase) Final() bool {
	return p == RestoreCompleted || p == RestoreRehearsed || p == RestoreRefused || p == RestoreFailed
}

// EtcdRestoreSpec says what to restore.
// +kubebuilder:validation:XValidation:rule="self == oldSelf",reason=FieldValueForbidden,message="cannot change: create another EtcdRestore"
// +kubebuilder:validation:XValidation:rule="has(self.snapshot) != (has(self.latest) && self.latest)",message="needs either snapshot or latest, and not both"
// +kubebuilder:validation:XValidation:rule="!(has(self.giveUp) && has(self.rehearse) && self.rehearse)",fieldPath=".giveUp",message="a rehearsal destroys nothing: leave this out"
type EtcdRestoreSpec struct {
	// clusterName is that of a Cluster in the same namespace. Its control-plane Machines are destroyed once a new one has the data.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ClusterName string `json:"clusterName"`

	// snapshot is the name of one of that Cluster's snapshots.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Snapshot string `json:"snapshot,omitempty"`

	// latest takes the newest data that there is: that of a member which still serves it, or else the newest snapshot.
	// +optional
	Latest bool `json:"latest,omitempty"`

	// rehearse has a new Machine build and check the data, and then removes that Machine. Nothing is destroyed.
	// +optional
	Rehearse bool `json:"rehearse,omitempty"`

	// machineTemplate names an infrastructure machine template in the same namespace, to use in place of the snapshot's own.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	MachineTemplate string `json:"machineTemplate,omitempty"`

	// giveUp names control-plane Machines that may be destroyed first, to free a host. That is before any new Machine
	// is known to work, and before their members can be asked or saved.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=9
	// +kubebuilder:validation:items:MaxLength=253
	GiveUp []string `json:"giveUp,omitempty"`

	// force replaces a cluster that has a quorum, after a snapshot of that cluster.
	// +optional
	Force bool `json:"force,omitempty"`
}

// CheckedSnapshot is what was found out about a snapshot before anything was destroyed.
type CheckedSnapshot struct {
	// at is when the checks passed.
	At metav1.Time `json:"at"`
	// revision is the one that the Machines are built from, but for a machineTemplate.
	Revision string `json:"revision"`
	// snapshot is the one that was checked, and takenAt the moment that it shows. With latest there may be none.
	// +optional
	Snapshot string `json:"snapshot,omitempty"`
	// +optional
	TakenAt metav1.Time `json:"takenAt,omitzero"`
	// sha256 is that of the stored object. No other is restored.
	// +optional
	SHA256 string `json:"sha256,omitempty"`
	// clusterID is the UID of the snapshot's kube-system namespace.
	// +optional
	ClusterID string `json:"clusterID,omitempty"`
	// etcdRevision is the least at which the restored etcd starts. No other cluster has reached it, so it proves that one
	// serves this restore's data.
	EtcdRevision int64 `json:"etcdRevision"`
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

	// machine is the name of the staged Machine.
	// +optional
	Machine string `json:"machine,omitempty"`

	// source says where its data is from, and loses what is not in that data.
	// +optional
	Source string `json:"source,omitempty"`
	// +optional
	Loses string `json:"loses,omitempty"`

	// workers says which of them need a restart or a replacement. It has at most 100 entries.
	// +optional
	// +listType=atomic
	Workers []string `json:"workers,omitempty"`
}

// EtcdRestore replaces a cluster's control plane with one that serves a snapshot, or a surviving member's data.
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
