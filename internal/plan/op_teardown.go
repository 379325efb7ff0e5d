package plan

import "slices"

// teardown deletes the control plane. etcd is left alone, since every member goes.
func (o *Observation) teardown() *Step {
	switch {
	case len(o.Machines) == 0:
		return act(RemoveFinalizer, Deleting, "Every control-plane Machine is gone")
	case o.ClusterGone:
		return poll(WaitingForCluster, "The Cluster is gone, and Cluster API deletes no Machine without it: restore the Cluster, or remove Machine %s and its host by hand", o.Machines[0].Name)
	case len(o.Workers) > 0:
		return poll(WaitingForWorkers, "Waiting for the workers to be deleted first: %s", abridge(o.Workers))
	case slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.Hooked || !m.Deleting }):
		return act(DeleteAllMachines, Deleting, "Deleting every control-plane Machine")
	}
	return wait(WaitingForDeletion, "Waiting for the control-plane Machines to be deleted")
}
