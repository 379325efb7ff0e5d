package plan

import (
	"cmp"
	"time"
)

// HandOverMachine gives a Machine and its two objects a revision's specs, and leaves it to Cluster API's core and a runtime
// extension to update the host. It follows Cluster API's own protocol, so either controller can finish what the other began.
type HandOverMachine struct{ Machine, Revision string }

func (a HandOverMachine) assume(o *Observation) {
	m := o.machineToChange(a.Machine)
	m.Revision, m.Version, m.HalfHandedOver, m.UpdatingInPlace = a.Revision, o.Admitted.Version, false, false
	m.MatchesSpec, m.MatchesAdmitted = a.Revision == o.Spec.Name, a.Revision == o.Admitted.Name
}

// extensionPoll is the time between two tries at an extension that fails.
const extensionPoll = 10 * time.Second

// offerToExtension is asked about a Machine that the cluster can spare, and would otherwise delete. It is nil if that is still to be done.
func (o resizing) offerToExtension(m Machine) Step {
	enoughAreCurrent := len(o.Machines)-o.countDue() >= o.Replicas
	if enoughAreCurrent || m.MatchesAdmitted || o.faulty(m) || o.mustGo(m) || o.certificatesExpiring(m) {
		return nil
	}
	switch m.ToAdmitted.Extension {
	case ExtensionCovers:
		if o.KubeadmConfig != ConfigSynced {
			return awaitKubeadmConfig()
		}
		return do(HandOverMachine{m.Name, o.Admitted.Name}, RollingOut, "Having a runtime extension update Machine %s in place", m.Name)
	case ExtensionFails:
		const format = "Waiting for the runtime extension to say whether it can update Machine %s: the manager's log has the cause"
		return wait(WaitingForInPlaceUpdate, format, m.Name).until(o.Now.Add(extensionPoll))
	case ExtensionDeclines:
	}
	return nil
}

// finishHandOver completes one that was cut off. The extension was asked about the revision that the Machine has recorded since.
func (o resizing) finishHandOver() Step {
	m, found := find(o.Machines, func(m Machine) bool { return m.HalfHandedOver && !m.Deleting })
	if !found || !o.AsksExtensions {
		return nil
	}
	return do(HandOverMachine{m.Name, cmp.Or(m.Revision, o.Admitted.Name)}, RollingOut,
		"Handing Machine %s over to a runtime extension", m.Name)
}
