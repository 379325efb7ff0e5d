package plan

import "time"

// Record is what the planner remembers between passes: the state of each long operation. It is stored on the
// control plane in one write, before the step that relies on it, so no safety rule rests on a process's memory.
// An operation's phase is not stored. The Machines show it, and a stored copy could disagree with them.
type Record struct {
	Origin            Origin
	Admitted, Pending string
	// WaitingSince is the control plane's place in the queue for a slot, and Claim its announcement that it is about to take one.
	WaitingSince    time.Time
	Claim           bool
	Replacement     Replacement
	Remediation     Remediation
	NextMachine     NextMachine
	Stop            Stop
	Restore         Restore
	Defragmentation Defragmentation
	// EtcdVersion is the oldest member's, by which admission judges an upgrade of etcd.
	EtcdVersion string
	// Arrived is when the pending revision was first seen, and Settled since when the control plane has been current and available.
	Arrived, Settled Since
	Details
}

// Details are the parts of a Record that share one versioned annotation. New state goes here, and is stored with no more code.
type Details struct {
	// Digest is the admitted revision's.
	Digest string `json:"digest,omitempty"`
	// Approved and Expedited are the last approvals that were seen, with what has become of them.
	Approved  Approval `json:"approved,omitzero"`
	Expedited Approval `json:"expedited,omitzero"`
	// Policies are those that select the Cluster. AwaitedPolicies did before it was restored or moved, and have yet to do so again.
	Policies        Names `json:"policies,omitempty"`
	AwaitedPolicies Names `json:"awaitedPolicies,omitempty"`
	// PastRestores are the last requests that began, the newest last, so that one which Git makes anew does not run again.
	PastRestores Names      `json:"pastRestores,omitempty"`
	Withdrawn    Withdrawal `json:"withdrawn,omitzero"`
	// WorkersArrived is when the change of the workers that waits was first seen.
	WorkersArrived Since `json:"workersArrived,omitzero"`
	// SettledOn is what a member of a stage has to say of the versions that it has left.
	SettledOn SettledOn `json:"settledOn,omitempty"`
	// MovedWorkers are the MachineDeployments that have rolled in the slot. The trouble of any other neither keeps it nor stalls it.
	MovedWorkers Names `json:"movedWorkers,omitempty"`
	// EtcdPlace is kept while there is a store to restore from, since it cannot be asked for in an outage.
	EtcdPlace EtcdPlace `json:"etcdPlace,omitzero"`
	Failure   Failure   `json:"failure,omitzero"`
	// SparesWorkers is true from the start of a restore until no worker is kept from remediation any more.
	SparesWorkers bool `json:"sparesWorkers,omitempty"`
}

// Origin ties a Record to the object that it was written on. The zero value is a Record that has no such tie yet.
type Origin struct {
	// UID differs from the control plane's own after a restore or a clusterctl move.
	UID string `json:"uid"`
	// Initialized is true once the cluster has been seen with a kubeadm-config. Unlike the status, it survives a restore.
	Initialized bool `json:"initialized"`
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

// Remediation is one try at replacing an unhealthy Machine. The zero value is none.
// Its JSON is what upstream reads and writes, so that a swap loses no retry count.
type Remediation struct {
	Machine string    `json:"machine"`
	At      time.Time `json:"timestamp"`
	Retries int       `json:"retryCount"`
}

// NextMachine is the Machine that is about to be created, or was created last. The zero value is none.
type NextMachine struct {
	Name     string `json:"name"`
	Revision string `json:"revision"`
	// Init is true if the Machine runs kubeadm init rather than kubeadm join.
	Init          bool   `json:"init,omitempty"`
	FailureDomain string `json:"failureDomain,omitempty"`
	// InfrastructureKind finds the InfraMachine again if the create is given up.
	InfrastructureKind string `json:"infrastructureKind"`
	// Abandoned is when the create was given up. It is zero until then.
	Abandoned time.Time `json:"abandoned,omitzero"`
}
