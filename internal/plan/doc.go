// Package plan holds every decision about a control plane. It has no client, context or clock: the reconciler, the previews,
// the plugin and the model checker all hand it an [Observation] and get a [Decision] back from [Next].
//
// A file op_*.go is an operation, which has steps. A file gate_*.go is a gate, which can keep a rollout from starting.
// Their scenarios are in testdata, most under the same names. CONTRIBUTING.md has a glossary.
//
// # The states of a control plane
//
// None of these is stored. Each pass works them out again, since a stored phase could disagree with the Machines.
//
// New: there is no trace of kubeadm init. Only now may certificate authorities be made, and only now may a Machine run init.
//
// Arriving: its object was moved or restored from a backup, and some of its Machines may still be on their way. Nothing is changed,
// because a Machine that has yet to arrive looks just like one that is lost.
//
// Current: every Machine matches the spec. The add-ons are kept up, and etcd is defragmented.
//
// Held: the spec has a revision that is not admitted, or Machines are due, and a gate is shut. Repair and scaling go on,
// and build their Machines from the admitted revision. Under a policy with workers, it is also held while only they wait.
//
// Rolling: Machines are being replaced or updated in place, one at a time. Under a policy the control plane holds a slot meanwhile.
//
// Stalled: one replacement has outlasted a policy's deadline, or a node has undone its update. The policy starts no other
// control plane, and a new spec may pass the gates to rescue this one.
//
// Out of contact: its API server or a quorum of etcd does not answer. The planner only waits, since it cannot tell what a step would cost.
//
// Restoring: an EtcdRestore has every pass to itself, until one Machine is proven to serve the snapshot.
//
// Deleting: the workers go first, and then all the Machines at once.
//
// # The states of a Machine
//
// Named: only its name is on record, and its create may or may not have landed.
//
// Joining: it exists, and has no voting member of etcd yet. kubeadm may add one at any moment, even once the Machine is deleting.
//
// Serving: its member votes and answers, and its Pods are Ready. Before an older Machine goes for it, it must also be proven:
// ready, past its soak, and lacking nothing that the older one has.
//
// Faulty: it is not serving. After a minute of that, or after its time to join, it is broken, and may go before its successor comes.
//
// Due: it is to be replaced or updated to reach the admitted revision. That can be true in any of the three states above.
//
// In flux: its node has begun an update in place. It counts as down whatever its Pods show, and nothing else is changed meanwhile.
//
// Deleting: Cluster API drains it, and Keelson's hook keeps its host alive. Its member is then removed and the hook released, in one step.
//
// # The hard rules
//
// One change of membership at a time. A quorum that survives each of two changes need not survive both.
//
// A member is removed only if the others that answer are a quorum without it. To be listed is no sign of life.
//
// The member goes before its host. A host that goes first leaves a dead voter, which counts against every later quorum.
//
// What is not known permits nothing. The zero value of each fact is the one that makes the planner wait.
//
// kubeadm init runs once. A second would make an empty cluster with the same endpoint and certificates, which the workers would join.
//
// The record is stored before the step that relies on it. So a crash, a lost reply or a second manager repeats a step and never doubles it.
//
// No gate stops a repair. An owner who had to choose between a hold and a healthy cluster would never dare to hold.
//
// A replacement that has begun is finished. To stop halfway would leave an even number of members, or one too few.
package plan
