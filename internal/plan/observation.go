package plan

import (
	"time"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/rules/versions"
)

// Health keeps what was seen apart from what was not. The zero value permits nothing.
type Health int

// The values of Health.
const (
	Unknown Health = iota
	Healthy
	Unhealthy
)

// Observation is everything known about one control plane at one moment. Whatever could not be read is in it
// too, as a cause, so that a failed read blocks only the steps that need the answer.
type Observation struct {
	Now time.Time
	// Name is the control plane's namespace/name, which breaks ties in the queue for a slot.
	Name string

	Replicas       int
	MaxSurge       int
	ExternalEtcd   bool
	FailureDomains []string
	RolloutAfter   time.Time
	// RenewBefore is how long before its certificates expire a Machine is replaced. Zero is never.
	RenewBefore time.Duration
	Retry       RetryLimits
	// Resumed is when the control plane's last pause ended.
	Resumed time.Time

	// Deleting is true once the control plane itself is being deleted. Workers then lists what must go first.
	Deleting bool
	Workers  []string
	// Deleted is when that began, and ClusterDeleting is true once its Cluster is being deleted, which comes earlier.
	Deleted         time.Time
	ClusterDeleting bool
	// ClusterGone is true when no Cluster owns the control plane any more. Only its Machines' names are then known.
	ClusterGone bool

	// Unmanageable says what keeps the control plane from being managed at all, such as unprovisioned infrastructure.
	Unmanageable string
	// Incomparable says why some Machine could not be compared with the revisions.
	Incomparable string
	Certificates Certificates
	// TopologyVersion is a version that a ClusterClass is about to hand down. Building anything before then is wasted.
	TopologyVersion string
	// FromClusterClass is true when a ClusterClass writes the spec.
	FromClusterClass bool
	Topology         Topology

	Past Past
	// Reachable is true when the workload cluster's API answered while this Observation was taken.
	Reachable bool
	// KubeconfigRefusal says why a cluster that is not Reachable is not even tried with its kubeconfig Secret.
	KubeconfigRefusal string
	// APILacksEtcd is true when the API servers serve no reads, and all say that etcd is the cause.
	// LastOutage is what the status reports.
	APILacksEtcd bool
	LastOutage   Outage
	// Machines are oldest first. Orphans counts the cluster's control-plane Machines that have yet to be adopted.
	Machines      []Machine
	Orphans       int
	Etcd          Etcd
	KubeadmConfig ConfigState

	// Spec is what the owner asks for. Admitted is what Machines are built from, as AdmittedSource chooses it.
	// Fallback is the revision to go back to if the admitted version is given up, as FallbackSource chooses it.
	Spec, Admitted, Fallback Revision
	// History names the revisions whose Secrets are sound, the most recently admitted first.
	History []string
	// Changes names the fields in which Spec differs from Admitted.
	Changes []string
	// ChangesOnlyVersion is true if nothing else differs between the two.
	ChangesOnlyVersion bool
	// RevertsThroughClass is true if Spec is a Machine's revision again, but for the name that a ClusterClass gave its template.
	RevertsThroughClass bool
	VersionFacts        versions.Facts
	// VersionFactsProblem says why VersionFacts could not be gathered.
	VersionFactsProblem string

	MachineSets   MachineSets
	Deployments   Deployments
	WorkersReport WorkersReport

	Holds []Hold
	// Approved and Expedited are as their annotations give them. The Record knows whether they are spent.
	Approved, Expedited Approval
	ApprovedChain       UpgradeChain
	Fleet               Fleet
	Record              Record

	// EtcdPolicyUnreadable says why EtcdPolicy or Snapshots are not known.
	EtcdPolicy           policy.Etcd
	EtcdPolicyUnreadable string
	Snapshots            []Snapshot
	Survey               Survey
	Recovery             Recovery
	// RestoreRefused says why no Machine with the admitted spec could start from a snapshot.
	RestoreRefused string

	// HasNodeHelper is true if the manager knows an image with keelson-node.
	HasNodeHelper bool
	Order         Order
	// AsksExtensions is true if the manager has the feature gate InPlaceUpdates.
	AsksExtensions bool

	// UnusedName is a random name for the next Machine, since the planner can make up none.
	UnusedName string
	// NextMachineNameTaken is true when Record.NextMachine names a Machine that is not this control plane's.
	NextMachineNameTaken bool
}

// Revision is the planner's view of one revision.
type Revision struct {
	Name string
	// Digest is the hash of its whole content. It is empty while its template cannot be read.
	Digest  string
	Version semver.Version
	// PartOf is set if the revision stands in for the spec's, of which it has only the version: see ExpeditesVersionAlone.
	PartOf *Revision
	// EtcdTag is the tag of etcd's image, if the revision pins one.
	EtcdTag string
	// InfrastructureKind is the kind and group of its InfraMachines.
	InfrastructureKind string
	// CertificateValidity is how long kubeadm is asked to make a new Machine's certificates last.
	CertificateValidity time.Duration
	// Unbuildable says why no Machine can be made from the revision, such as a template, a Secret or a key that does not exist.
	// It is empty when one can.
	Unbuildable string
	// Refused says why a Machine of the revision is known not to come up. It is set only for one that is pending.
	Refused string
	// RefersToSecrets is true if any file or user comes from a Secret that could be read. LostSecrets names those
	// that are gone, and that Keelson can put back.
	RefersToSecrets bool
	LostSecrets     []string
	// Inputs stands for the content that its files' Secrets have now. It is known only if UpdatesInPlace, and empty if there are none.
	Inputs string
	// Unstorable says why the revision's Secret could not be written.
	Unstorable string
	// Damage says what is wrong with its stored copy, and what to do about that.
	Damage string
}

// Machine is one control-plane Machine.
type Machine struct {
	Name string
	// Created is its first creation, in whichever management cluster. Provisioned is zero until its host exists.
	Created, Provisioned time.Time
	// Hostless is true if its provider shows no sign of a host for it.
	Hostless bool
	// TakesMoreLearners is true if its etcd may have been told to accept more than one at a time.
	TakesMoreLearners bool
	Version           semver.Version
	FailureDomain     string
	// Node is the name of its Node, and so of its etcd member. It is empty until the Node registers.
	Node string
	// ShowsInit is true if the Machine was made to join a cluster, or its API server has answered at some time.
	ShowsInit bool

	// Revision is the revision that the Machine records. One that upstream made has none, and Recovered is then
	// the name of the revision that its KubeadmConfig and InfraMachine show.
	Revision, Recovered string
	// Complete is true when its KubeadmConfig and InfraMachine were both there to be compared.
	Complete                     bool
	MatchesSpec, MatchesAdmitted bool
	// AwaitsBootstrap is true until its bootstrap data, which holds the content of the referenced Secrets, has been made.
	AwaitsBootstrap bool
	// ChangedSecrets names the referenced Secrets whose content is no longer what it booted with.
	ChangedSecrets []string
	// CertificatesExpire is zero until it is known.
	CertificatesExpire time.Time
	// DeleteRequested is true when its owner wants this Machine to be the next to go.
	DeleteRequested bool
	// Restored is true of the Machine that a restore began with. Its etcd has an init container that no other Machine has.
	Restored bool
	// UpdatingInPlace is true while the Machine is a runtime extension's to update. HalfHandedOver is true until core has been told so.
	UpdatingInPlace, HalfHandedOver bool
	// Update is its last by keelson-node.
	Update             Update
	ToSpec, ToAdmitted Reach

	// Components covers its static Pods.
	Components Health
	NodeReady  Health
	// Lacks words what its Node should have and has not, such as a static Pod that runs. Untainted is true if that Node
	// is without kubeadm's taint. Both are known only if ComparesNodes.
	Lacks     []string
	Untainted bool
	// UnmetGates names the owner's readiness gates that it does not pass.
	UnmetGates []string
	// HealthySince and UnhealthySince say how long its present state has lasted. The one that does not apply is Now.
	HealthySince, UnhealthySince time.Time

	// FailedHealthCheck is a MachineHealthCheck's verdict, and NeedsRemediation its request to act on that verdict.
	FailedHealthCheck, NeedsRemediation bool
	// RemediationRequested is true when its owner, rather than a check, asked for the remediation.
	RemediationRequested bool
	// Replaces records the remediation that this Machine was created for.
	Replaces Remediation
	// WasHealthy is true if such a Machine has been seen to work.
	WasHealthy bool

	Deleting      bool
	DeletingSince time.Time
	// Hooked is true while Keelson's pre-terminate hook keeps its infrastructure alive.
	Hooked bool
	// Drained is true once nothing but that hook is left to wait for.
	Drained bool
	// APIServer is Healthy if its port answers, and Unhealthy if that refuses connections. Both are known only if AsksAboutAPIServer.
	APIServer Health
	StopPod   StopPod
}

// MemberID identifies an etcd member.
type MemberID uint64

// Member is one etcd member.
type Member struct {
	ID MemberID
	// Name is empty until the member has started.
	Name    string
	Learner bool
	// BlocksJoins is true of the learner that Keelson adds so that no other can be.
	BlocksJoins bool
	// URLs are where it serves clients.
	URLs Names
	// Alive is true when the member's own endpoint answered Status with a leader.
	Alive bool
	// Size is that of its database file, and InUse of the data in that file. Both are zero unless it is Alive.
	Size, InUse int64
	// Version is as it reports it, and empty unless it is Alive.
	Version string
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
	ID      uint64
	Members []Member
	Leader  MemberID
	Alarms  []Alarm
	// Quota is the Size at which a member raises NOSPACE.
	Quota int64
	// Compactable is true if there is history to drop. It is known only while OutOfSpace.
	Compactable bool
	// Silent has the members that were asked and are not alive, by Node. It is set even if the others are not Known.
	Silent []Silence
}

// RetryLimits bound how often remediation replaces a Machine that was itself a replacement.
type RetryLimits struct {
	// Max is nil when there is no limit.
	Max *int
	// Period is the pause between two tries. MinHealthy is how long a replacement must last to start a new count.
	Period, MinHealthy time.Duration
}

// Fleet is the policies, and the other control planes that share them.
type Fleet struct {
	// Unreadable says why the policies that apply cannot be known.
	Unreadable string
	Policies   []policy.Policy
	// Peers has all that hold a slot or claim one. Of those that queue under the same policies, it need have only as many
	// as those policies have slots, the longest waiting.
	Peers []Peer
	// Stages has one for each of the Policies that comes after another. It is needed only while a revision is pending.
	Stages []Stage
	// IsStage is true if some policy comes after one of the Policies.
	IsStage bool
}

// Peer is another control plane that holds a slot, claims one or stands in the queue for one.
type Peer struct {
	Name     string
	Policies []policy.Policy
	// Started is when its replacement began. It is zero if the peer holds no slot.
	Started time.Time
	// Unwatched is true while it is paused and was not seen to stall before that. Its deadline then passes and halts nobody.
	Unwatched bool
	// Failed is true while it keeps its slot after an update in place that did not work.
	Failed bool
	// Claims is true while it has asked for a slot and has yet to take it.
	Claims bool
	// WaitingSince is zero unless only a window, a halt or the budget is in its way. It is zero while the peer is paused.
	WaitingSince time.Time
}
