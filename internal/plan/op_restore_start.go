package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// AdoptStagedMachine makes a staged Machine the control plane's only one, and stores its revision as the admitted one.
type AdoptStagedMachine struct{ Machine string }

func (a AdoptStagedMachine) assume(o *Observation) {
	staged, _ := find(o.Recovery.Staged, func(m StagedMachine) bool { return m.Name == a.Machine })
	if o.Admitted.Name = staged.Revision; staged.Revision == o.Spec.Name {
		o.Admitted = o.Spec
	}
	o.Recovery.Staged = nil
	o.assumeJoined(CreateMachine{staged.Name, staged.FailureDomain})
	o.Machines[0].Restored = true
}

// adopt ends the staging, once nothing of the old cluster is left. From then on, only a person deletes the Machine before it has served.
func (o restore) adopt(request RestoreRequest, staged StagedMachine) Step {
	if o.answers() || staged.Receipt.LeaderNow {
		const message = "No Machine is left, and the old cluster still answers: switch off its control-plane hosts"
		return o.inPhase(request, request.Phase, o.again(poll(WaitingForRestore, message)))
	}
	record := &o.pass.Record
	adopt := do(AdoptStagedMachine{staged.Name}, Restoring, "Making %s the only Machine, at revision %s", staged.Name, staged.Revision)
	// An ordinary create may still be on its way.
	if step := o.guardCreation(adopt, record); step != adopt {
		return o.inPhase(request, request.Phase, step)
	}
	if record.Restore.Machine == "" && o.Spec.Name != staged.Revision && len(o.Holds) == 0 {
		const format = "restored by EtcdRestore %s at revision %s, and the spec may be what broke the cluster"
		o.pass.holdReason = fmt.Sprintf(format, request.Name, staged.Revision)
	}
	if record.Restore.Machine != staged.Name || record.Restore.Started.Before(staged.Created) {
		record.Restore = Restore{UID: request.UID, Machine: staged.Name, Node: staged.Receipt.Node, Started: latest(o.second(), staged.Created)}
	}
	// The Origin rules out kubeadm init, whatever becomes of this restore.
	record.Origin, record.EtcdPlace = Origin{UID: o.Past.UID, Initialized: true}, EtcdPlace{}
	record.Replacement, record.Remediation, record.WaitingSince = Replacement{}, Remediation{}, time.Time{}
	return o.inPhase(request, v1alpha1.RestoreRestoring, adopt)
}

// GiveWord tells the node of an adopted Machine to start its etcd and its API server.
type GiveWord struct{ Machine string }

func (a GiveWord) assume(o *Observation) {
	member, _ := o.Etcd.MemberOn(a.Machine)
	o.Etcd.Known, o.Etcd.Leader = true, member.ID
	o.Past.Reported, o.Past.ClusterInitialized, o.Reachable, o.KubeadmConfig = InitDone, true, true, ConfigSynced
	o.Recovery.WordGiven, o.Recovery.ServesSnapshot = true, true
	o.Recovery.Nodes = []RestoredNode{{Name: a.Machine}}
}

// AwaitsWord reports whether the only Machine is known to be waiting for the word. Nothing can then answer for the cluster.
func (o *Observation) AwaitsWord() bool {
	request, _ := o.CurrentRestore()
	adopted := request.Phase == v1alpha1.RestoreRestoring && len(o.Machines) == 1 && o.Machines[0].Restored
	return adopted && !o.Recovery.WordGiven && o.Recovery.WordUnread == ""
}

// bringUp starts the first Machine, and waits until that serves the data as etcd's only member.
func (o restore) bringUp(request RestoreRequest, m Machine) Step {
	others := filter(o.Machines, func(other Machine) bool { return other.Name != m.Name })
	var step Step
	switch recovery := o.Recovery; {
	case m.Deleting:
		return o.end(request, v1alpha1.RestoreFailed, "Machine %s was deleted before it was proven: create another restore", m.Name)
	case len(others) > 0:
		step = fence(others)
	case recovery.ServesSnapshot || recovery.WordGiven:
		step = o.prove(m)
	case recovery.WordUnread != "":
		step = poll(WaitingForRestore, "Machine %s has its data, and the word to start goes through the store: %s", m.Name, recovery.WordUnread)
	case o.unspared() != nil || recovery.WorkersUnread != "":
		step = poll(WaitingForRestore, "Waiting until no MachineHealthCheck can replace a worker. %s", recovery.WorkersUnread)
	default:
		step = do(GiveWord{m.Name}, Restoring, "Telling Machine %s to start", m.Name)
	}
	if step == nil {
		return o.inPhase(request, v1alpha1.RestoreRebuilding, wait(WaitingForRestore, "Machine %s serves the restored data", m.Name))
	}
	if blocked, waits := step.(*Wait); waits && o.startIsOverdue() {
		blocked.Message += ". That is overdue: read the logs on that host. Another restore would take over from this one"
	} else if waits {
		blocked.Until = o.Now.Add(2 * receiptPoll)
	}
	return o.inPhase(request, v1alpha1.RestoreRestoring, step)
}

// startIsOverdue reports whether the first Machine has had its time to come up. That ends no restore, since the wait may be
// the manager's own: one that has just started has no connection yet.
func (o restore) startIsOverdue() bool {
	current, _ := o.CurrentRestore()
	return current.Phase == v1alpha1.RestoreRestoring && o.Now.Sub(latest(o.Record.Restore.Started, current.Checked)) >= joinPatience
}

// prove returns what is left to do or to wait for before another Machine may join, or nil.
func (o restore) prove(m Machine) Step {
	own := cmp.Or(o.Record.Restore.Node, m.Node)
	node, registered := find(o.Recovery.Nodes, func(n RestoredNode) bool { return n.Name == own })
	member, _ := o.Etcd.MemberOn(m.Node)
	switch stale := staleNodes(o.Recovery.Nodes, own); {
	case !o.Reachable:
		return poll(WaitingForRestore, "Waiting for Machine %s to start its API server", m.Name)
	case !o.Recovery.ServesSnapshot:
		return poll(WaitingForRestore, "The cluster's endpoint answers, but not with the restored data: "+
			"make sure that every old control-plane host is off")
	case !registered:
		return poll(WaitingForRestore, "Waiting for Machine %s to register its Node", m.Name)
	case !node.ControlPlane:
		return do(MarkNode{own}, Restoring, "Labelling Node %s as one of the control plane", own)
	// On a host that is used again, an old Node has the new one's provider ID, and keeps the Machine from getting any.
	case len(stale) > 0:
		return do(DeleteStaleNodes{stale}, Restoring, "Deleting the Nodes that no Machine has: %s", abridge(stale))
	case !o.Etcd.Known || len(o.Etcd.Members) != 1 || !member.Alive || o.faulty(m):
		const format = "Waiting for the control-plane Pods on Machine %s to be Ready, and for its etcd to answer as the only member"
		return poll(WaitingForRestore, format, m.Name)
	case !o.Past.ClusterInitialized:
		// Until then, the bootstrap provider would have the next Machine run kubeadm init.
		return poll(WaitingForRestore, "Waiting for Cluster API to mark the Cluster as initialized")
	}
	return nil
}

// RestoredNode is a Node of a cluster that has been restored.
type RestoredNode struct {
	Name                                 string
	ControlPlane, HadMachine, HasMachine bool
}

// staleNodes picks the Nodes to delete. It leaves alone a worker's that Cluster API never had a Machine for.
func staleNodes(nodes []RestoredNode, own string) (stale []string) {
	for _, node := range nodes {
		if node.Name != own && (node.ControlPlane || (node.HadMachine && !node.HasMachine)) {
			stale = append(stale, node.Name)
		}
	}
	return stale
}

// MarkNode gives a Node the labels that kubeadm gives one of the control plane. A kubelet may not set those itself.
type MarkNode struct{ Node string }

func (a MarkNode) assume(o *Observation) {
	o.Recovery.Nodes = slices.Clone(o.Recovery.Nodes)
	o.Recovery.Nodes[slices.IndexFunc(o.Recovery.Nodes, func(n RestoredNode) bool { return n.Name == a.Node })].ControlPlane = true
}

// DeleteStaleNodes deletes the Nodes that a snapshot has brought back, and that no Machine has.
type DeleteStaleNodes struct{ Nodes []string }

func (a DeleteStaleNodes) assume(o *Observation) {
	o.Recovery.Nodes = filter(o.Recovery.Nodes, func(n RestoredNode) bool { return !slices.Contains(a.Nodes, n.Name) })
}
