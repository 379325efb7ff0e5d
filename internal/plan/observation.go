// Package plan holds every decision about a control plane. It has no client, context or clock:
// the reconciler, the preview and the tests all hand it an Observation and get one Step back.
package plan

import (
	"time"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/versions"
)

// Health keeps what was seen apart from what was not. The zero value permits nothing.
type Health int

// The values of Health.
const (
	Unknown Health = iota
	Healthy
	Unhealthy
)

// Observation is everything known about one control plane at one moment.
type Observation struct {
	Now time.Time
	// Name is the control plane's namespace/name, which breaks ties in the queue for a slot.
	Name string

	Replicas       int
	MaxSurge       int
	ExternalEtcd   bool
	FailureDomains []string
	RolloutAfter   time.Time
	Retry          RetryLimits

	// Deleting is true once the control plane itself is being deleted. Workers then lists what must go first.
	Deleting bool
	Workers  []string

	// Unready says what keeps the control plane from being managed at all, such as unprovisioned infrastructure.
	Unready string
	// MissingCertificates names the certificate Secrets that a new Machine would need and that do not exist.
	MissingCertificates []string
	// TopologyVersion is a version that a ClusterClass is about to hand down. Building anything before then is wasted.
	TopologyVersion string
	// FromClusterClass is true when a ClusterClass writes the spec.
	FromClusterClass bool

	// Initialized is true on any evidence that kubeadm init has ever finished.
	Initialized bool
	// Reachable is true when the workload cluster's API answered while this Observation was taken.
	Reachable     bool
	Machines      []Machine
	Etcd          Etcd
	KubeadmConfig ConfigState

	// Spec is what the owner asks for and Admitted is what Machines are built from.
	// Running is what the newest Machine was built from: the way back if the version rules turn against Admitted.
	Spec, Admitted, Running Revision
	// Changes names the fields in which Spec differs from Admitted.
	Changes      []string
	VersionFacts versions.Facts

	Holds    []ManualHold
	Approved string
	Fleet    Fleet
	Record   Record
}

// Revision is the planner's view of one revision.
type Revision struct {
	Name    string
	Version semver.Version
	// Unbuildable says why no Machine can be made from it. It is empty when one can.
	Unbuildable string
	// Damage says what is wrong with its stored copy, and what to do about it.
	Damage string
}

// Machine is one control-plane Machine.
type Machine struct {
	Name          string
	Created       time.Time
	Version       semver.Version
	FailureDomain string
	// Node is the name of its Node, and so of its etcd member. It is empty until the Node registers.
	Node string

	MatchesSpec, MatchesAdmitted bool
	// CertificatesDue is when its certificates come too close to expiry. Zero means never.
	CertificatesDue time.Time
	// DeleteRequested is true when its owner wants it to be the next to go.
	DeleteRequested bool

	// Components covers its static Pods.
	Components Health
	NodeReady  Health
	// UnmetGates names the owner's readiness gates that it does not pass.
	UnmetGates []string
	// HealthySince and UnhealthySince say how long its present state has lasted. The one that does not apply is Now.
	HealthySince, UnhealthySince time.Time

	// FailedHealthCheck is a MachineHealthCheck's verdict, and NeedsRemediation its request to act on it.
	FailedHealthCheck, NeedsRemediation bool
	// RemediationRequested is true when its owner, rather than a check, asked for the remediation.
	RemediationRequested bool
	// Replaces records the remediation that this Machine was created for.
	Replaces Remediation

	Deleting bool
	// Hooked is true while Keelson's pre-terminate hook keeps its infrastructure alive.
	Hooked bool
	// Drained is true once nothing but that hook is left to wait for.
	Drained bool
}

// MemberID identifies an etcd member.
type MemberID uint64

// Member is one etcd member.
type Member struct {
	ID MemberID
	// Name is empty until the member has started.
	Name    string
	Learner bool
	// Alive is true when the member's own endpoint answered Status with a leader.
	Alive bool
}

// Alarm is an alarm that etcd has raised. It can outlive its member.
type Alarm struct {
	Member MemberID
	Kind   string
}

// Etcd is the stacked etcd cluster.
type Etcd struct {
	// Known is true when the members were read through a quorum while this Observation was taken.
	Known   bool
	Members []Member
	Leader  MemberID
	Alarms  []Alarm
}

// ConfigState says how kube-system/kubeadm-config compares with the admitted revision.
type ConfigState int

// The values of ConfigState.
const (
	ConfigUnknown ConfigState = iota
	ConfigSynced
	ConfigDrifted
	ConfigUnreadable
)

// RetryLimits bound how often remediation replaces a Machine that was itself a replacement.
type RetryLimits struct {
	// Max is nil when there is no limit.
	Max *int
	// Period is the pause between two tries. MinHealthy is how long a replacement must last to start a new count.
	Period, MinHealthy time.Duration
}

// Remediation is one try at replacing an unhealthy Machine. The zero value is none.
type Remediation struct {
	Machine string
	At      time.Time
	Retries int
}

// Replacement is the swap of one outdated Machine under a policy. The zero value is none.
// Holding one is holding a slot in every policy that selects the Cluster.
type Replacement struct {
	Started time.Time `json:"started"`
	// Revision and Due, the number of Machines left to replace, tell one replacement from the next.
	Revision string `json:"revision"`
	Due      int    `json:"due"`
	// NodesReady is false if no Node was Ready at the start, so that none can be expected to be at the end.
	NodesReady bool `json:"nodesReady"`
}

// Record is what the planner remembers between passes. It is stored on the control plane in one write.
type Record struct {
	Admitted, Pending string
	Replacement       Replacement
	WaitingSince      time.Time
	Remediation       Remediation
}

// Fleet is the policies, and the other control planes that share them.
type Fleet struct {
	// Unreadable says why the policies that apply cannot be known.
	Unreadable string
	Policies   []policy.Policy
	Peers      []Peer
}

// Peer is another control plane that holds a slot or stands in the queue for one.
type Peer struct {
	Name     string
	Policies []policy.Policy
	// Started is when its replacement began. It is zero if it holds no slot.
	Started time.Time
	// WaitingSince is zero unless only a window, a halt or the budget is in its way.
	WaitingSince time.Time
}
