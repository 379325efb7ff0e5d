package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/internal/inplace/order"
)

// An update in place has three parts, each with its place among the operations.
//
//   - resizing orders it, and begins it once the node is prepared. Those steps are behind the gates, and wait for every repair.
//   - updating follows it from then until the node's report is final. It comes before repair, since the node may be down at any moment.
//   - updateOutcome puts the end on record.

const (
	// preparePatience allows for the pull of the helper's image.
	preparePatience = 3 * time.Minute
	// updatePatience is all the time that a node has to end an update by itself.
	updatePatience = order.StartWithin + order.ConfirmWithin + order.UndoWithin
	// updateTries is how often an update may run out of time. The first may be the doing of a manager that was down.
	updateTries = 2
	// orderPoll is the time between two looks at the Order's Secret, which is not watched.
	orderPoll = 500 * time.Millisecond
)

// Update is a Machine's last update in place. It is stored on the Machine. The zero value is none.
type Update struct {
	// ID is also that of its Order.
	ID       string `json:"id"`
	Revision string `json:"revision"`
	Inputs   string `json:"inputs,omitempty"`
	Renews   bool   `json:"renews,omitempty"`

	State UpdateState `json:"state"`
	Since time.Time   `json:"since"`
	// Why is the cause of UpdateUnfit.
	Why string `json:"why,omitempty"`
	// Misses counts the earlier tries at this change that ran out of time.
	Misses int `json:"misses,omitempty"`
	// Renewed is when any update last renewed the Machine's certificates.
	Renewed time.Time `json:"renewed,omitzero"`
}

// UpdateState is how far an Update has come.
type UpdateState string

// The values of UpdateState.
const (
	// UpdateOrdered has changed nothing on the node, and can be called off.
	UpdateOrdered UpdateState = "Ordered"
	// UpdateBegun is stored before the node gets the word. From then on only its report says which revision it runs.
	UpdateBegun UpdateState = "Begun"
	UpdateKept  UpdateState = "Kept"
	// UpdateUndone has left the node as it was, and so has UpdateUnfit, after which the Machine is replaced for that change.
	UpdateUndone UpdateState = "Undone"
	UpdateUnfit  UpdateState = "Unfit"
	// UpdateLost has had no final report. Nobody knows what the node runs, so the Machine is replaced.
	UpdateLost UpdateState = "Lost"
)

// IsOpen reports whether the Update has an Order to look after.
func (u Update) IsOpen() bool { return u.State == UpdateOrdered || u.State == UpdateBegun }

// isFor reports whether an Update is to a revision. Inputs that are not known count as the same.
func (u Update) isFor(r Revision) bool {
	return u.Revision != "" && u.Revision == r.Name && (u.Inputs == r.Inputs || r.Inputs == "")
}

func (o *Observation) inState(u Update, state UpdateState) Update {
	u.State, u.Since = state, o.second()
	return u
}

// Order is the cluster's one Order. It is known only while some Machine's Update is open.
type Order struct {
	order.Letters
	// HasCourier is true if the Pod that starts its helper exists. Problem is the kubelet's reason why that does not run.
	HasCourier bool
	Problem    string
}

// orderOf returns the zero value if the Order is not a Machine's own.
func (o *Observation) orderOf(m Machine) Order {
	if o.Order.ID != m.Update.ID {
		return Order{}
	}
	return o.Order
}

// inFlux reports whether a Machine's node may stop any of its Pods at any moment. They go on looking Ready meanwhile,
// because its kubelet reports through its own API server.
func (o *Observation) inFlux(m Machine) bool {
	return m.Update.State == UpdateBegun && !o.orderOf(m).Report.Phase.Final()
}

// OrderUpdate puts an Update on a Machine's record. Nothing happens on the node yet.
type OrderUpdate struct {
	Machine string
	Update  Update
}

func (a OrderUpdate) assume(o *Observation) { o.machineToChange(a.Machine).Update = a.Update }

// PlaceOrder has a Machine's node check its disk, and prepare the change.
type PlaceOrder struct{ Machine string }

func (a PlaceOrder) assume(o *Observation) {
	m := o.machineToChange(a.Machine)
	prepared := order.Report{Phase: order.Prepared, RestartsEtcd: m.Update.Renews && !o.ExternalEtcd}
	o.Order = Order{Letters: order.Letters{ID: m.Update.ID, Node: m.Node, Report: prepared}, HasCourier: true}
}

// WithdrawOrder deletes an Order that is left over.
type WithdrawOrder struct{}

func (WithdrawOrder) assume(o *Observation) { o.Order = Order{} }

// BeginUpdate stores a Machine's Update as begun, and then tells its node to go.
type BeginUpdate OrderUpdate

func (a BeginUpdate) assume(o *Observation) {
	OrderUpdate(a).assume(o)
	TellNode{order.Go}.assume(o)
}

// TellNode gives a word to the node that has the Order.
type TellNode struct{ Word order.Word }

func (a TellNode) assume(o *Observation) {
	o.Order.Word = a.Word
	o.Order.Report.Phase = map[order.Word]order.Phase{order.Go: order.Ready, order.Keep: order.Kept, order.Undo: order.Undone}[a.Word]
}

// update returns the next step towards the beginning of a Machine's update. The control plane must be steady.
func (o resizing) update(m Machine) Step {
	if blocked := cmp.Or(o.cannotBuild(), o.unproven(m.Name, m.NodeReady != Unhealthy)); blocked != nil {
		return blocked
	}
	own := o.orderOf(m)
	switch deadline := latest(m.Update.Since, o.Resumed).Add(preparePatience); {
	case m.Update.State != UpdateOrdered:
		return do(OrderUpdate{m.Name, o.newUpdate(m)}, RollingOut, "Updating Machine %s in place: %s", m.Name, o.whyDue(m))
	case own.Report.Phase == order.Prepared:
		return o.beginUpdate(m)
	case !o.Now.Before(deadline):
		return o.giveUpPreparing(m)
	case o.Order.ID != "" && own.ID == "":
		return o.clearOtherOrder()
	case !own.HasCourier:
		return do(PlaceOrder{m.Name}, Bookkeeping, "Having the node of Machine %s prepare its update", m.Name)
	}
	return o.awaitNode(m, "to check its disk"+problemOf(own))
}

func problemOf(own Order) string {
	if own.Problem == "" {
		return ""
	}
	return fmt.Sprintf(": the Pod of keelson-node reports %q", own.Problem)
}

func (o *Observation) awaitNode(m Machine, what string) *Wait {
	return wait(WaitingForInPlaceUpdate, "Waiting for the node of Machine %s %s", m.Name, what).until(o.Now.Add(orderPoll))
}

func (o resizing) newUpdate(m Machine) Update {
	// The name is random, and the planner has nothing else that is.
	id := fmt.Sprintf("%.5x", sha256.Sum256([]byte(o.UnusedName+utc(o.Now))))
	u := Update{ID: id, Revision: o.Admitted.Name, Inputs: o.Admitted.Inputs, Renews: o.certificatesExpiring(m), Renewed: m.Update.Renewed}
	if m.Update.State == UpdateUndone && m.Update.isFor(o.Admitted) {
		u.Misses = m.Update.Misses
	}
	return o.inState(u, UpdateOrdered)
}

// clearOtherOrder waits for a node that may be at work on an Order of which the record is lost. It undoes that by itself.
func (o resizing) clearOtherOrder() Step {
	m, exists := find(o.Machines, func(m Machine) bool { return m.Node == o.Order.Node })
	if exists && m.Update.State != UpdateLost && o.Order.Word != order.NoWord && !o.Order.Report.Phase.Final() {
		return o.awaitNode(m, "to end an update that is not on record")
	}
	return do(WithdrawOrder{}, Bookkeeping, "Deleting an earlier update's Secret")
}

func (o resizing) giveUpPreparing(m Machine) Step {
	if m.Update.Misses+1 < updateTries {
		return o.endAsMissed(m, "its node has not answered")
	}
	why := "keelson-node has not answered, and may have been refused by a policy engine" + problemOf(o.orderOf(m))
	return o.endAsUnfit(m, why)
}

func (o resizing) beginUpdate(m Machine) Step {
	member, isMember := o.Etcd.MemberOn(m.Node)
	if isMember && o.Order.Report.RestartsEtcd && len(o.Machines) > 1 {
		if step := o.handOver(member, RollingOut); step != nil {
			return step
		}
	}
	step := do(BeginUpdate{m.Name, o.inState(m.Update, UpdateBegun)}, RollingOut, "Restarting the changed Pods of Machine %s", m.Name)
	if len(o.Machines) == 1 {
		step.Caveat = Caveat{"APIWillPause", OneReplicaWarning}
	}
	return step
}

// OneReplicaWarning is said before an update of a control plane's only Machine.
const OneReplicaWarning = "With one replica, the cluster's API pauses while its API server or etcd restarts"

// canSpareForUpdate reports whether every other Machine works, so that the quorum outlasts a restart of this one.
func (o *Observation) canSpareForUpdate(m Machine) bool {
	return len(o.Machines) >= o.Replicas && !slices.ContainsFunc(o.Machines, isDeleting) && o.unsteady(m) == nil
}

// awaitsFirstUpdate reports whether no node has yet proven the admitted revision, and no Machine is about to join with it.
func (o *Observation) awaitsFirstUpdate() bool {
	return len(o.Machines) == o.Replicas && !slices.ContainsFunc(o.Machines, func(m Machine) bool {
		broken, _ := o.broken(m)
		return m.MatchesAdmitted || m.Deleting || broken || !o.inPlace(m)
	})
}
