package plan

import (
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// arrival waits for the objects that a control plane needs: a Cluster with infrastructure, and after a move or a restore its Machines.
//
// A backup tool makes a control plane anew one object at a time, with no status and perhaps no pause. Until the last
// Machine is back, the others' etcd members look like strays and their places look empty, so the planner only waits.
type arrival struct{ base }

// restorePatience is how long after the last object arrived a further Machine is still expected.
const restorePatience = 10 * time.Minute

// LooksForLeftovers reports whether neither the record nor the status can tell if the control plane is a new one.
func (o *Observation) LooksForLeftovers() bool {
	return o.Record.Origin.UID == "" && o.Past.Reported == InitUnknown
}

// recreated reports whether the control plane's object is a copy of an earlier one, and has yet to find all its Machines.
func (o *Observation) recreated() bool {
	if o.LooksForLeftovers() {
		return o.Record.Admitted != "" || len(o.Past.Leftovers) > 0
	}
	return o.Record.Origin.UID != "" && o.Record.Origin.UID != o.Past.UID
}

// AwaitsFirstMachine reports whether a restored control plane has none of its Machines back. The Secrets that it finds
// are then evidence of its earlier life, and must not be made its own.
func (o *Observation) AwaitsFirstMachine() bool {
	return len(o.Machines) == 0 && o.recreated()
}

// JustArrived reports whether the control plane was moved or restored so lately that others may still be on their way.
func (o *Observation) JustArrived() bool {
	return o.Now.Before(o.arrivalEnds())
}

// arrivalEnds is zero for a control plane that has no Machine older than its own object.
func (o *Observation) arrivalEnds() time.Time {
	if !slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Created.Before(o.Past.Created) }) {
		return time.Time{}
	}
	return o.Past.Created.Add(restorePatience)
}

func (o arrival) step() Step {
	giveUp := o.Past.LastArrival.Add(restorePatience)
	switch {
	case o.Unmanageable != "":
		return poll(WaitingForCluster, "%s", o.Unmanageable)
	case o.AwaitsFirstMachine():
		wayOut := "remove its " + v1alpha1.OriginAnnotation + " and " + v1alpha1.AdmittedRevisionAnnotation + " annotations"
		if len(o.Past.Leftovers) > 0 {
			wayOut += ", and delete " + abridge(o.Past.Leftovers)
		}
		return poll(WaitingForMachines, "This control plane has had an earlier life, so kubeadm init does not run again: "+
			"waiting for its Machines to be restored. To start afresh with an empty cluster instead, %s", wayOut)
	case o.recreated() && o.Now.Before(giveUp) && !o.hasAllMachines():
		return poll(WaitingForMachines, "This control plane was restored or moved, and may have more Machines than the %d that are here: "+
			"waiting for them until %s", len(o.Machines), utc(giveUp)).until(giveUp)
	}
	return nil
}

func (o arrival) nextTime(*pass) time.Time { return o.arrivalEnds() }

func (o arrival) hasAllMachines() bool {
	next := o.Record.NextMachine.Name
	if _, exists := o.MachineNamed(next); next != "" && !exists {
		return false
	}
	if o.ExternalEtcd {
		// There is no member list to count by. A rollout may have had a Machine to spare, and the name of its last create
		// is on record until the rollout ends. A Machine that has yet to find its Node again would pass for a failed join.
		expected := o.Replicas
		if o.countDue() > 0 || next != "" {
			expected += o.MaxSurge
		}
		return len(o.Machines) >= expected && !slices.ContainsFunc(o.Machines, o.joining)
	}
	return o.Etcd.Known && len(o.StrayMembers()) == 0
}

// keep ties the record to this object. It is called only once every Machine is accounted for.
func (o arrival) keep(p *pass) {
	configSeen := o.KubeadmConfig == ConfigSynced || o.KubeadmConfig == ConfigDrifted || o.KubeadmConfig == ConfigUnreadable
	p.Record.Origin = Origin{UID: o.Past.UID, Initialized: o.Record.Origin.Initialized || o.recreated() || (configSeen && o.Initialized())}
}
