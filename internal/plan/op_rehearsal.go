package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// rehearsal stages a request's Machine as a restore would, and reports on it. It takes the pass only to create that Machine,
// so the cluster is repaired and rolled meanwhile as if nothing were going on.
type rehearsal restore

func (o rehearsal) step() Step {
	// A real restore comes first, and then the oldest rehearsal.
	underWay, busy := find(o.Recovery.Requests, func(r RestoreRequest) bool { return !r.Rehearse && !r.Phase.Final() && !r.Checked.IsZero() })
	var create Step
	for _, request := range o.Recovery.Requests {
		switch {
		case !request.Rehearse || request.Phase.Final() || request.Checked.IsZero():
		case busy:
			restore(o).report(request, v1alpha1.RestoreRefused, "EtcdRestore %s is under way: wait for it, or delete it first", underWay.Name)
		default:
			underWay, busy = request, true
			if step := restore(o).rehearse(request); step != nil && step.Action() != nil {
				create = step
			}
		}
	}
	return create
}

func (o rehearsal) nextTime(*pass) time.Time {
	if slices.ContainsFunc(o.Recovery.Requests, func(r RestoreRequest) bool { return r.Rehearse && !r.Phase.Final() }) {
		return o.Now.Add(2 * receiptPoll)
	}
	return time.Time{}
}

// rehearse returns what the request would like to do. Only an action of that is taken.
func (o restore) rehearse(request RestoreRequest) Step {
	const phase = v1alpha1.RestoreStaging
	staged, exists := o.stagedFor(request)
	switch {
	case request.Phase == v1alpha1.RestoreChecking && !o.mayStage(request):
		return nil
	case o.overdue(request) != "":
		return o.end(request, v1alpha1.RestoreFailed, "%s", o.overdue(request))
	case !exists && o.isBusy():
		return o.inPhase(request, phase, poll(WaitingForRestore, "Waiting for the control plane's own next step"))
	case !exists || staged.Deleting:
		return o.stage(request, phase)
	case staged.Receipt.Hopeless:
		return o.end(request, v1alpha1.RestoreFailed, "%s", staged.shortfall().Message)
	case staged.shortfall() != nil:
		return o.inPhase(request, phase, staged.shortfall())
	}
	members := "It found the members of etcd, which have a leader"
	if staged.Receipt.Witness == "" {
		members = "No member of etcd named a leader to it. If the cluster is up, a real restore would need force: open port 2379 to new Machines"
	}
	const format = "Machine %s built and checked the data within %s of its creation, and is being deleted. %s"
	return o.end(request, v1alpha1.RestoreRehearsed, format, staged.Name, o.Now.Sub(staged.Created).Round(time.Second), members)
}

// isBusy reports whether the ordinary operations have something to change now.
func (o restore) isBusy() bool {
	return o.Initialized() && Decision{Step: cmp.Or(arrival{o.base}.step(), o.work(false))}.Changes()
}
