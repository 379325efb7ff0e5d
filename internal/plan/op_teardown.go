package plan

import "slices"

// teardown deletes the control plane. etcd is left alone, since every member goes.
type teardown struct {
	base
	pass *pass
}

// DeleteAllMachines releases every Machine's hook, and deletes the Machine.
type DeleteAllMachines struct{}

func (DeleteAllMachines) assume(o *Observation) { o.Machines = nil }

// RemoveFinalizer lets the control plane's own object go.
type RemoveFinalizer struct{}

func (RemoveFinalizer) assume(*Observation) {}

func (o teardown) step() Step {
	if !o.Deleting {
		return nil
	}
	return o.guardCreation(o.deleteEverything(), &o.pass.Record)
}

func (o teardown) deleteEverything() Step {
	switch {
	case len(o.Machines) == 0:
		return do(RemoveFinalizer{}, Deleting, "Every control-plane Machine is gone")
	case o.ClusterGone:
		return poll(WaitingForCluster, "The Cluster is gone, and Cluster API deletes no Machine without it: "+
			"restore the Cluster, or remove Machine %s and its host by hand", o.Machines[0].Name)
	case len(o.Workers) > 0:
		return poll(WaitingForWorkers, "Waiting for the workers to be deleted first: %s", abridge(o.Workers))
	case slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Hooked || !m.Deleting }):
		return do(DeleteAllMachines{}, Deleting, "Deleting every control-plane Machine")
	}
	return wait(WaitingForDeletion, "Waiting for the control-plane Machines to be deleted")
}
