package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// SecretReference names a Secret in any namespace.
type SecretReference struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// Store is a bucket in S3-compatible storage.
type Store struct {
	// endpoint is the storage's URL, such as https://s3.example.com. The manager and new control-plane nodes must both reach it.
	// +kubebuilder:validation:MaxLength=512
	Endpoint string `json:"endpoint"`

	// +kubebuilder:validation:MinLength=3
	// +kubebuilder:validation:MaxLength=63
	Bucket string `json:"bucket"`

	// prefix goes before the name of every object.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Prefix string `json:"prefix,omitempty"`

	// region is asked of the storage if it is not given.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	Region string `json:"region,omitempty"`

	// caBundle has the PEM certificates to trust in place of the public ones.
	// +optional
	// +kubebuilder:validation:MaxLength=16384
	CABundle string `json:"caBundle,omitempty"`

	// credentials has the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Without it the manager's Pod uses its own identity.
	// +optional
	Credentials *SecretReference `json:"credentials,omitempty"`
}

// Keep says which snapshots outlast retention. With none of the three set, all do.
type Keep struct {
	// last keeps this many of the newest.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Last int32 `json:"last,omitempty"`

	// daily keeps the newest of each day, for this many days that have one. Days are in UTC.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Daily int32 `json:"daily,omitempty"`

	// weekly keeps the newest of each week, for this many weeks that have one.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Weekly int32 `json:"weekly,omitempty"`
}

// Snapshots says where and when etcd is saved.
type Snapshots struct {
	Store Store `json:"store"`

	// encryptionKey has the key "identity", as age-keygen writes it. The first identity encrypts, and any can decrypt.
	EncryptionKey SecretReference `json:"encryptionKey"`

	// every is the time between scheduled snapshots, and at least 1m. Without it there is no schedule.
	// +optional
	Every Duration `json:"every,omitempty"`

	// beforeUpgrade makes a new version of Kubernetes or etcd wait for a snapshot.
	// +optional
	BeforeUpgrade bool `json:"beforeUpgrade,omitempty"`

	// +optional
	Keep Keep `json:"keep,omitzero"`
}

// Defragment says when a member's database is worth rewriting.
type Defragment struct {
	// freePercent is how much of the file must be unused.
	// +optional
	// +kubebuilder:default=45
	// +kubebuilder:validation:Minimum=10
	// +kubebuilder:validation:Maximum=99
	FreePercent int32 `json:"freePercent,omitempty"`

	// minSize is how large the file must be, as a quantity.
	// +optional
	// +kubebuilder:default="100Mi"
	// +kubebuilder:validation:MaxLength=32
	MinSize string `json:"minSize,omitempty"`
}

// EtcdPolicySpec says how the stacked etcd of some Clusters is looked after.
type EtcdPolicySpec struct {
	// clusterSelector picks Clusters by their labels. An empty selector picks all.
	ClusterSelector metav1.LabelSelector `json:"clusterSelector"`

	// namespaceSelector keeps the policy to the namespaces with these labels, which a tenant cannot choose as they can
	// a Cluster's. Absent means every namespace.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// +optional
	Snapshots *Snapshots `json:"snapshots,omitempty"`

	// +optional
	Defragment *Defragment `json:"defragment,omitempty"`
}

// EtcdPolicyReadyCondition is true on an EtcdPolicy that can be followed, with this name as its reason.
const EtcdPolicyReadyCondition = "Ready"

// Reasons for which EtcdPolicyReadyCondition is false.
const (
	EtcdPolicyInvalidReason = "Invalid"
	StoreUnusableReason     = "StoreUnusable"
	WrongKeyReason          = "WrongKey"
)

// RestorableCondition is on a KubeadmControlPlane whose EtcdPolicy has snapshots. It says whether a restore would pass its checks.
const RestorableCondition = "EtcdRestorable"

// Reasons of RestorableCondition, beside NoSnapshotReason, SnapshotExternalEtcdReason and SnapshotPolicyInvalidReason.
// It is true for the first alone.
const (
	RestorableReason        = "Restorable"
	SnapshotUnusableReason  = "SnapshotUnusable"
	SpecNotRestorableReason = "SpecNotRestorable"
	NoNodeHelperReason      = "NoNodeHelper"
	SelfHostedReason        = "SelfHosted"
)

// EtcdPolicyStatus says whether a policy can be followed. No decision reads it.
type EtcdPolicyStatus struct {
	// conditions has Ready.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// EtcdPolicy has the etcd of the Clusters that it selects saved and defragmented. Where several select a Cluster, the
// first by name that has snapshots counts for those, and likewise for defragment.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=cluster-api
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move="
// +kubebuilder:printcolumn:name="Bucket",type=string,JSONPath=".spec.snapshots.store.bucket"
// +kubebuilder:printcolumn:name="Every",type=string,JSONPath=".spec.snapshots.every"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type EtcdPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec EtcdPolicySpec `json:"spec"`
	// +optional
	Status EtcdPolicyStatus `json:"status,omitzero"`
}

// EtcdPolicyList is a list of EtcdPolicy.
//
// +kubebuilder:object:root=true
type EtcdPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []EtcdPolicy `json:"items"`
}
