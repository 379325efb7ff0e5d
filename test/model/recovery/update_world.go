package recovery

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// node is a Machine and its host.
type node struct {
	// recorded is the Machine's revision, and runs the node's. They are what the invariant compares.
	recorded, runs string
	update         plan.Update
	helper         helper
	// drifted is true if a person has changed the node. flagged is a MachineHealthCheck's verdict on a dead one.
	dead, drifted, flagged bool
}

// helper is keelson-node, with its journal. The zero value is none.
type helper struct {
	id, from, to string
	report       order.Report
	// stuck is true while it does nothing at all, as when its image is gone.
	stuck bool
}

// isRestarting reports whether some of the node's Pods are down for an update. They look Ready all the same.
func (n node) isRestarting() bool {
	return n.helper.report.Phase == order.Trying || n.helper.report.Phase == order.Undoing
}

// mayRestart reports whether that can begin with no further word from the manager.
func (n node) mayRestart() bool {
	return n.isRestarting() || (n.helper.report.Phase == order.Ready && !n.helper.report.PastUndoing)
}

// change is what the changed revision is like.
type change struct{ crashes, oneWay, restartsEtcd bool }

// updateWorld is one state of a control plane whose policy asks for updates in place.
type updateWorld struct {
	change
	replicas int
	nodes    [3]node
	leader   int

	// letters are in the Secret, beside the revision that its Order is for.
	letters    order.Letters
	ordered    string
	hasCourier bool

	record                       plan.Record
	spec, history, kubeadmConfig string
	held                         bool
	// failedOn counts the nodes on which a change that crashes has been tried to its end.
	failedOn int
}

func newUpdateWorld(replicas int, c change) updateWorld {
	w := updateWorld{change: c, replicas: replicas, spec: changed, history: saved, kubeadmConfig: saved}
	w.record = plan.Record{Origin: plan.Origin{UID: "this", Initialized: true}, Admitted: saved}
	for i := range replicas {
		w.nodes[i] = node{recorded: saved, runs: saved}
	}
	return w
}

func nodeName(i int) string { return fmt.Sprint("m", i) }

func placeOf(name string) int { return int(name[1] - '0') }

func (w *updateWorld) count(match func(node) bool) (n int) {
	for _, candidate := range w.nodes[:w.replicas] {
		if match(candidate) {
			n++
		}
	}
	return n
}

func isDown(n node) bool { return n.dead || n.isRestarting() }

func (w *updateWorld) answers() bool { return 2*w.count(isDown) < w.replicas }

// unusedID stands in for a random one, so that states which differ only in their IDs are few.
func (w *updateWorld) unusedID() string {
	used := []string{w.letters.ID, w.record.Failure.Order}
	for _, n := range w.nodes {
		used = append(used, n.helper.id)
		if n.update.IsOpen() {
			used = append(used, n.update.ID)
		}
	}
	for id := 'a'; ; id++ {
		if !slices.Contains(used, string(id)) {
			return string(id)
		}
	}
}

func (w *updateWorld) passHours() {
	backdate(&w.record.NextMachine.Abandoned, hours)
	for i := range w.nodes {
		backdate(&w.nodes[i].update.Since, hours)
	}
}

func (w *updateWorld) observe() plan.Observation {
	o := newObservation(w.replicas, w.record)
	o.Spec, o.History, o.Reachable, o.HasNodeHelper, o.UnusedName = revision(w.spec), strings.Split(w.history, ""), w.answers(), true, "new"
	o.Fleet.Policies = []policy.Policy{{Name: "p", InPlace: v1alpha1.InPlacePrefer}}
	if w.held {
		o.Holds = []plan.Hold{{Reason: "held"}}
	}
	o.Etcd = plan.Etcd{Known: o.Reachable, Leader: plan.MemberID(w.leader + 1)}
	for i, n := range w.nodes[:w.replicas] {
		m := healthyMachine(nodeName(i), n.recorded, hours)
		m.Update, m.MatchesSpec, m.FailedHealthCheck, m.NeedsRemediation = n.update, n.recorded == w.spec, n.flagged, n.flagged
		m.ToSpec.Covered, m.ToAdmitted.Covered = true, true
		if n.dead {
			m.Components, m.NodeReady, m.UnhealthySince = plan.Unhealthy, plan.Unhealthy, hours.time()
		}
		o.Machines = append(o.Machines, m)
		o.Etcd.Members = append(o.Etcd.Members, plan.Member{ID: plan.MemberID(i + 1), Name: m.Name, Alive: !n.dead})
		if n.update.IsOpen() && o.Reachable {
			o.Order = plan.Order{Letters: w.letters, HasCourier: w.hasCourier}
		}
	}
	o.Admitted = o.Spec
	if source := o.AdmittedSource(); source != plan.FromSpec {
		o.Admitted = revision(o.Machines[source].Revision)
	}
	if source, ok := o.FallbackSource(); ok && source != plan.FromSpec {
		o.Fallback = revision(o.Machines[source].Revision)
	}
	for i := range o.Machines {
		o.Machines[i].MatchesAdmitted = o.Machines[i].Revision == o.Admitted.Name
	}
	if w.kubeadmConfig != o.Admitted.Name {
		o.KubeadmConfig = plan.ConfigDrifted
	}
	return o
}
