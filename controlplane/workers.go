package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/conditions"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/repair/workergate"
	"github.com/keelson/keelson/internal/repair/workerskip"
)

// tendSkips lends and takes back the skips that the Decision names. Each write wakes the loop.
func (r *actor) tendSkips(ctx context.Context, work plan.SkipWork) (err error) {
	for i := range r.state.MachineSets {
		var failure error
		switch set := &r.state.MachineSets[i]; {
		case slices.Contains(work.Lend, set.Name):
			if failure = workerskip.Lend(ctx, r.observer.Live, set); failure == nil {
				r.tell(ctx, "LentSkip", "MachineSet "+set.Name+" skips Cluster API's preflight checks while the version waits, "+
					"so that it is still repaired")
			}
		case slices.Contains(work.TakeBack, set.Name):
			if failure = workerskip.TakeBack(ctx, r.observer.Live, set); failure == nil {
				r.tell(ctx, "TookBackSkip", "MachineSet "+set.Name+" is under Cluster API's preflight checks again")
			}
		}
		err = errors.Join(err, client.IgnoreNotFound(failure))
	}
	return err
}

// tendWorkers releases, scales and remediates the workers that the Decision names.
func (r *actor) tendWorkers(ctx context.Context, work plan.WorkerWork) (err error) {
	note := func(failure error, reason, message string) {
		if err = errors.Join(err, client.IgnoreNotFound(failure)); failure == nil && message != "" {
			r.tell(ctx, reason, message)
		}
	}
	for i := range r.state.Deployments {
		d := &r.state.Deployments[i]
		// Each write fails if there has been another, so the second waits for the next pass.
		if release, changes := work.Releases[d.Name]; changes {
			note(workergate.Release(ctx, r.client, d, release), "ReleasedWorkers", describeRelease(d, release))
		} else if replicas, scales := work.Scale[d.Name]; scales {
			message := fmt.Sprintf("Scaled MachineDeployment %s to %d, as the topology asks, while the version waits", d.Name, replicas)
			note(workergate.Scale(ctx, r.client, d, replicas), "ScaledWorkers", message)
		}
	}
	for _, m := range r.state.UnhealthyWorkers {
		if slices.Contains(work.Remediate, m.Name) {
			note(r.deleteMachine(ctx, m), "RemediatedWorker", "Deleting Machine "+m.Name+": it failed its health check, and its rollout waits")
		}
	}
	return err
}

// describeRelease is empty where nobody would notice the write.
func describeRelease(d *clusterv1.MachineDeployment, release plan.Release) string {
	switch {
	case release.Stopped:
		return "Paused the rollout of MachineDeployment " + d.Name + ", since a gate has shut"
	case workergate.PausedByKeelson(d):
		return "MachineDeployment " + d.Name + " is no longer paused"
	}
	return ""
}

func deploymentMatters(before, after *clusterv1.MachineDeployment) bool {
	return workergate.Template(before) != workergate.Template(after) || workergate.ReleaseOf(before) != workergate.ReleaseOf(after) ||
		workergate.PausedByOwner(before) != workergate.PausedByOwner(after)
}

func (r *reconciler) ofDeployment(ctx context.Context, object client.Object) []ctrl.Request {
	return r.ofCluster(ctx, client.ObjectKey{Namespace: object.GetNamespace(), Name: object.(*clusterv1.MachineDeployment).Spec.ClusterName})
}

// ofUnhealthyWorker wakes a control plane when a health check condemns a worker, and when such a one has gone.
func (r *reconciler) ofUnhealthyWorker(ctx context.Context, machine *clusterv1.Machine) []ctrl.Request {
	if machine == nil || util.IsControlPlaneMachine(machine) || !conditions.IsFalse(machine, clusterv1.MachineOwnerRemediatedCondition) {
		return nil
	}
	return r.ofCluster(ctx, client.ObjectKey{Namespace: machine.Namespace, Name: machine.Spec.ClusterName})
}
