package recovery

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/keelson/keelson/internal/plan"
)

var full = flag.Bool("full", false, "explore with one more fault")

func bound(quick int) int {
	if *full {
		return quick + 1
	}
	return quick
}

func TestRestore(t *testing.T) {
	for _, size := range []struct{ replicas, dead int }{{1, 0}, {1, 1}, {3, 0}, {3, 2}, {3, 3}} {
		for _, spec := range []string{saved, changed} {
			for kind, first := range map[string]request{
				"plain": {}, "force": {force: true}, "rehearse": {rehearses: true}, "giveUp": {givesUp: true}, "force+giveUp": {force: true, givesUp: true},
			} {
				t.Run(fmt.Sprintf("replicas=%d,dead=%d,spec=%s,%s", size.replicas, size.dead, spec, kind), func(t *testing.T) {
					faults := bound(1 - size.replicas/3)
					states, found := explore(newRestoreWorld(size.replicas, size.dead, spec, first), faults, planner(plan.Next).restore)
					if found != nil {
						t.Fatal(found)
					}
					t.Logf("%d states with up to %s", states, plan.Count(faults, "fault"))
				})
			}
		}
	}
}

func TestDefragmentation(t *testing.T) {
	for _, replicas := range []int{1, 3} {
		for _, full := range []bool{false, true} {
			if _, found := explore(newSpaceWorld(replicas, full), bound(4), planner(plan.Next).defragment); found != nil {
				t.Errorf("replicas=%d,full=%t: %s", replicas, full, found)
			}
		}
	}
}

func misled(distort func(*plan.Observation)) planner {
	return func(o plan.Observation) plan.Decision {
		distort(&o)
		return plan.Next(o)
	}
}

func misledOnRequests(distort func(*plan.RestoreRequest)) planner {
	return misled(func(o *plan.Observation) {
		for i := range o.Recovery.Requests {
			distort(&o.Recovery.Requests[i])
		}
	})
}

func misledOnStaged(distort func(*plan.Observation, *plan.StagedMachine)) planner {
	return misled(func(o *plan.Observation) {
		for i := range o.Recovery.Staged {
			distort(o, &o.Recovery.Staged[i])
		}
	})
}

func misledOnMembers(distort func(*plan.Member)) planner {
	return misled(func(o *plan.Observation) {
		for i := range o.Etcd.Members {
			distort(&o.Etcd.Members[i])
		}
	})
}

func TestFaultyPlannersAreCaught(t *testing.T) {
	restoring := func(dead int, force bool, p planner) *violation {
		_, found := explore(newRestoreWorld(1, dead, changed, request{force: force}), 2, p.restore)
		return found
	}
	defragmenting := func(full bool, p planner) *violation {
		_, found := explore(newSpaceWorld(3, full), 2, p.defragment)
		return found
	}
	for name, c := range map[string]struct {
		found  *violation
		breaks invariant
	}{
		"the checks are skipped":  {restoring(1, false, misledOnRequests(func(r *plan.RestoreRequest) { r.Checked = now })), consent},
		"every restore is forced": {restoring(0, false, misledOnRequests(func(r *plan.RestoreRequest) { r.Force = true })), consent},
		"a quorum is not seen": {restoring(0, true, misledOnStaged(func(o *plan.Observation, m *plan.StagedMachine) {
			o.Reachable, m.Receipt.Witness = false, ""
		})), consent},
		"silence is taken for evidence": {restoring(0, false, misledOnStaged(func(_ *plan.Observation, m *plan.StagedMachine) { m.Receipt.Witness = "" })), consent},
		"a timeout is taken for a dead host": {restoring(0, false, misledOnStaged(func(_ *plan.Observation, m *plan.StagedMachine) {
			m.Receipt.Unexplained = ""
		})), consent},
		"a Machine that exists counts as ready": {restoring(1, false, misledOnStaged(func(_ *plan.Observation, m *plan.StagedMachine) {
			m.Receipt.Left, m.Receipt.Built, m.Receipt.Listened = true, true, time.Minute
		})), stagedFirst},
		"an old receipt is believed": {restoring(1, false, misledOnStaged(func(_ *plan.Observation, m *plan.StagedMachine) { m.Receipt.Age = 0 })), stagedFirst},
		"the workers are forgotten":  {restoring(1, false, misled(func(o *plan.Observation) { o.Recovery.Workers = nil })), workersKept},
		"a deleting Machine counts as gone": {restoring(1, false, misled(func(o *plan.Observation) {
			o.Machines = slices.DeleteFunc(o.Machines, func(m plan.Machine) bool { return m.Deleting && !m.Hooked })
		})), fenced},
		"any answer is proof": {restoring(1, false, misled(func(o *plan.Observation) {
			if o.Recovery.ServesSnapshot = o.Reachable; o.Reachable && o.Recovery.Nodes == nil {
				o.Recovery.Nodes = []plan.RestoredNode{{Name: o.Record.Restore.Node, ControlPlane: true}}
			}
		})), proven},
		"stale Nodes are left": {restoring(1, false, misled(func(o *plan.Observation) { o.Recovery.Nodes = o.Recovery.Nodes[:min(1, len(o.Recovery.Nodes))] })), proven},
		"the first Machine stays": {restoring(1, false, misled(func(o *plan.Observation) {
			for i := range o.Machines {
				o.Machines[i].Restored = o.Machines[i].Restored && !o.Record.Restore.Proven
			}
		})), proven},
		"the spec is not held": {restoring(1, false, func(o plan.Observation) plan.Decision {
			d := plan.Next(o)
			if update, ok := d.Action().(plan.UpdateRecord); ok {
				d.Step = &plan.Do{What: plan.UpdateRecord{Record: update.Record}}
			}
			return d
		}), specHeld},

		"a member that is down is not seen": {defragmenting(false, misledOnMembers(func(m *plan.Member) { m.Alive = true })), oneMember},
		"the leader is not known":           {defragmenting(false, misled(func(o *plan.Observation) { o.Etcd.Leader = 3 })), oneMember},
		"a freeze is ignored":               {defragmenting(false, misled(func(o *plan.Observation) { o.Fleet.Policies = nil })), oneMember},
		"a busy member gets no time": {defragmenting(false, misled(func(o *plan.Observation) {
			if o.Record.Defragmentation.Started.Before(now) {
				o.Now = now.Add(10 * time.Minute)
			}
		})), oneMember},
		"the quota is not known": {defragmenting(true, misled(func(o *plan.Observation) { o.Etcd.Quota *= 2 })), disarmsInRoom},
		"CORRUPT is not seen":    {defragmenting(true, misled(func(o *plan.Observation) { o.Etcd.Alarms = o.Etcd.Alarms[:min(1, len(o.Etcd.Alarms))] })), disarmsInRoom},
		"history is kept":        {defragmenting(true, misled(func(o *plan.Observation) { o.Etcd.Compactable = false })), converges},
	} {
		if c.found == nil || c.found.invariant != c.breaks {
			t.Errorf("%s: want invariant %s broken, got %v", name, c.breaks, c.found)
		}
	}
}
