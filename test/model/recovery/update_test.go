package recovery

import (
	"fmt"
	"testing"

	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/internal/plan"
)

func TestUpdatesInPlace(t *testing.T) {
	for _, replicas := range []int{1, 3} {
		for _, c := range []change{{}, {crashes: true}, {oneWay: true}, {restartsEtcd: true}} {
			t.Run(fmt.Sprintf("replicas=%d,%+v", replicas, c), func(t *testing.T) {
				states, found := explore(newUpdateWorld(replicas, c), bound(2-replicas/3), planner(plan.Next).update)
				if found != nil {
					t.Fatal(found)
				}
				t.Logf("%d states", states)
			})
		}
	}
}

func TestFaultyUpdatersAreCaught(t *testing.T) {
	reported := func(from, as order.Phase) planner {
		return misled(func(o *plan.Observation) {
			if o.Order.Report.Phase == from {
				o.Order.Report.Phase = as
			}
		})
	}
	for name, c := range map[string]struct {
		change
		planner
		breaks invariant
	}{
		"a node that is Ready counts as having kept": {change{}, reported(order.Ready, order.Kept), truthfulRecord},
		"a node that undoes counts as done":          {change{crashes: true}, reported(order.Undoing, order.Undone), truthfulRecord},
		"a dead Machine is not seen": {change{}, misled(func(o *plan.Observation) {
			for i := range o.Machines {
				m := &o.Machines[i]
				m.Components, m.NodeReady, m.FailedHealthCheck, m.NeedsRemediation, o.Etcd.Members[i].Alive = plan.Healthy, plan.Healthy, false, false, true
			}
		}), oneNodeDown},
		"etcd's restart is not known": {change{restartsEtcd: true}, misled(func(o *plan.Observation) { o.Order.Report.RestartsEtcd = false }), oneNodeDown},
		"last words are not read":     {change{crashes: true}, misled(func(o *plan.Observation) { o.Order.Report.Problem = "" }), failureStops},
		"a hold is ignored":           {change{}, misled(func(o *plan.Observation) { o.Holds = nil }), failureStops},
	} {
		if _, found := explore(newUpdateWorld(3, c.change), 1, c.update); found == nil || found.invariant != c.breaks {
			t.Errorf("%s: want invariant %s broken, got %v", name, c.breaks, found)
		}
	}
}
