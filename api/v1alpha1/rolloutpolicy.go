package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Start says what a change waits for before it replaces Machines.
// +kubebuilder:validation:Enum=Immediately;WithVersionChange;OnApproval
type Start string

// The values of Start.
const (
	StartImmediately       Start = "Immediately"
	StartWithVersionChange Start = "WithVersionChange"
	StartOnApproval        Start = "OnApproval"
)

// InPlace says whether a change may reach the Machines that are there, with no new one.
// +kubebuilder:validation:Enum=Prefer;Require
type InPlace string

// The values of InPlace.
const (
	InPlacePrefer  InPlace = "Prefer"
	InPlaceRequire InPlace = "Require"
)

// Duration is a length of time such as "90s" or "1h30m". It is kept as text so that one stored value
// that does not parse holds its own control planes, instead of making every policy unreadable.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=32
type Duration string

// Window is a recurring span of time in which replacements may start.
type Window struct {
	// schedule is a five-field cron expression for the moments at which the window opens.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Schedule string `json:"schedule"`

	// duration is how long the window stays open, in elapsed time.
	Duration Duration `json:"duration"`

	// timeZone is the IANA name of the zone that schedule is read in. The default is UTC.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`
}

// Timestamp is a moment in RFC 3339 form, such as 2027-12-20T00:00:00Z. It is kept as text for the same reason as Duration.
// +kubebuilder:validation:MinLength=1
// +kubebuilder:validation:MaxLength=64
type Timestamp string

// Freeze is a span of time in which no replacement starts, whatever the windows say.
type Freeze struct {
	// from is when the freeze begins.
	From Timestamp `json:"from"`

	// until is when the freeze ends.
	Until Timestamp `json:"until"`

	// reason is shown to the owners of the control planes that wait.
	// +optional
	// +kubebuilder:validation:MaxLength=200
	Reason string `json:"reason,omitempty"`
}

// Promotion makes a policy's control planes a later stage than another policy's.
type Promotion struct {
	// policy names the RolloutPolicy of the earlier stage.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Policy string `json:"policy"`

	// bake is how long every control plane of the earlier stage must have been current and available.
	// A change other than the version also waits this long from its own arrival.
	// +optional
	Bake Duration `json:"bake,omitempty"`

	// tolerate is how many control planes of the earlier stage may be held, paused or down without stopping promotion.
	// One that is stalled always stops it, and at least one must be well.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	Tolerate int32 `json:"tolerate,omitempty"`
}

// Removal says how a Machine leaves a working cluster, so that clients of its API server do not notice.
type Removal struct {
	// delay is the least time from a Machine's deletion to the end of its API server, and at most 1h.
	// It is for a load balancer that deregisters a Machine once that is deleting.
	// +optional
	Delay Duration `json:"delay,omitempty"`

	// stopAPIServer stops a leaving Machine's API server gracefully before its etcd member is removed.
	// That takes a Pod on its Node, which runs keelson-node.
	// +optional
	StopAPIServer bool `json:"stopAPIServer,omitempty"`
}

// RolloutPolicySpec says when, and how fast, control-plane Machines may be replaced.
type RolloutPolicySpec struct {
	// clusterSelector picks Clusters by their labels. An empty selector picks all.
	ClusterSelector metav1.LabelSelector `json:"clusterSelector"`

	// namespaceSelector keeps the policy to the namespaces with these labels, which a tenant cannot choose as they can
	// a Cluster's. Absent means every namespace.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// start says what a change waits for: nothing, the next version change, or an approval of its revision.
	// +optional
	// +kubebuilder:default=Immediately
	Start Start `json:"start,omitempty"`

	// windows are the times at which a replacement may start. None means always. An upgrade that has begun is finished.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Windows []Window `json:"windows,omitempty"`

	// freezes are the times at which no replacement starts. Repair and expiring certificates go on.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Freezes []Freeze `json:"freezes,omitempty"`

	// after makes a revision wait until an earlier stage has settled on its version, and has been well for a time.
	// +optional
	After *Promotion `json:"after,omitempty"`

	// workers makes the Clusters' MachineDeployments wait at this policy's gates too, and at holds. MachinePools cannot be held.
	// +optional
	Workers bool `json:"workers,omitempty"`

	// inPlace has flags, their files, static Pods and certificates change on the Machines that are there. With Prefer,
	// any other change replaces Machines. With Require, it waits for an approval first. Absent means that every change replaces them.
	// +optional
	InPlace InPlace `json:"inPlace,omitempty"`

	// restricted makes approving, expediting, leaving this policy and editing Keelson's own annotations take
	// the verb approve on this policy.
	// +optional
	Restricted bool `json:"restricted,omitempty"`

	// protectDeletion refuses the deletion of a selected Cluster, unless that has the allow-deletion annotation.
	// +optional
	ProtectDeletion bool `json:"protectDeletion,omitempty"`

	// removal applies to every Machine that leaves, in a rollout or not.
	// +optional
	Removal Removal `json:"removal,omitzero"`

	// maxConcurrent is how many of this policy's control planes may roll at once. Unset means any number.
	// +optional
	// +kubebuilder:validation:Minimum=1
	MaxConcurrent *int32 `json:"maxConcurrent,omitempty"`

	// soak is how long a new Machine must stay healthy before an old one goes.
	// +optional
	Soak Duration `json:"soak,omitempty"`

	// progressDeadline is how long one replacement, soak included, may take before it counts as stalled.
	// +optional
	ProgressDeadline Duration `json:"progressDeadline,omitempty"`
}

// RolloutPolicyStatus counts the policy's control planes. Each is in exactly one count.
type RolloutPolicyStatus struct {
	// observedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// current counts the control planes with nothing to replace.
	// +optional
	Current int32 `json:"current"`

	// held counts those with a change that waits.
	// +optional
	Held int32 `json:"held"`

	// rolling counts those that are replacing Machines.
	// +optional
	Rolling int32 `json:"rolling"`

	// stalled counts those with a replacement past its deadline.
	// +optional
	Stalled int32 `json:"stalled"`

	// tolerated names the control planes of the earlier stage that promotion goes on without, each with its trouble.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=100
	Tolerated []string `json:"tolerated,omitempty"`

	// nextWindow is when a window next opens.
	// +optional
	NextWindow *metav1.Time `json:"nextWindow,omitempty"`

	// conditions are Invalid, Frozen and Halted. Each is true while it keeps rollouts from starting.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// RolloutPolicy decides when the control planes of the Clusters it selects may replace Machines.
// Where several policies select a Cluster, all must allow the step.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=cluster-api
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move="
// +kubebuilder:printcolumn:name="Start",type=string,JSONPath=".spec.start"
// +kubebuilder:printcolumn:name="After",type=string,JSONPath=".spec.after.policy",priority=1
// +kubebuilder:printcolumn:name="Frozen",type=string,JSONPath=".status.conditions[?(@.type==\"Frozen\")].status",priority=1
// +kubebuilder:printcolumn:name="Current",type=integer,JSONPath=".status.current"
// +kubebuilder:printcolumn:name="Held",type=integer,JSONPath=".status.held"
// +kubebuilder:printcolumn:name="Rolling",type=integer,JSONPath=".status.rolling"
// +kubebuilder:printcolumn:name="Stalled",type=integer,JSONPath=".status.stalled"
// +kubebuilder:printcolumn:name="Next window",type=string,JSONPath=".status.nextWindow"
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
type RolloutPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec RolloutPolicySpec `json:"spec"`
	// +optional
	Status RolloutPolicyStatus `json:"status,omitzero"`
}

// RolloutPolicyList is a list of RolloutPolicy.
//
// +kubebuilder:object:root=true
type RolloutPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []RolloutPolicy `json:"items"`
}
