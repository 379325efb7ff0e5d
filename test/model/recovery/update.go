package recovery

import (
	"slices"
	"strings"

	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/internal/plan"
)

type updateMoves struct {
	*moves[updateWorld]
	admitted string
}

func (next planner) update(all *moves[updateWorld]) {
	seen := all.from.observe()
	m, d := updateMoves{all, seen.Admitted.Name}, next(seen)
	m.checkState()
	m.checkStep(d)
	if d.Changes() {
		m.keelsonMoves(d)
	}
	for i := range m.from.replicas {
		m.helperMoves(i)
	}
	m.event(len(m.events) == 0, "hours pass", (*updateWorld).passHours)
	if len(m.events) == 0 {
		m.checkRest(d)
	}
	m.updateFaults()
}

// keelsonMoves has a fault for each action that is two writes, of which a crash leaves the first.
func (m updateMoves) keelsonMoves(d plan.Decision) {
	name := "Keelson: " + d.Why().Message
	inTwo := func(first, second func(*updateWorld)) {
		m.event(true, name, func(w *updateWorld) { first(w); second(w) })
		m.fault(true, name+", and is killed half way", first)
	}
	note := func(machine string, u plan.Update) func(*updateWorld) {
		return func(w *updateWorld) { w.nodes[placeOf(machine)].update = u }
	}
	withdraw := func(w *updateWorld) { w.letters, w.ordered, w.hasCourier = order.Letters{}, "", false }
	withdrawOwn := func(id string) func(*updateWorld) {
		return func(w *updateWorld) {
			if w.letters.ID == id {
				withdraw(w)
			}
		}
	}
	switch a := d.Action().(type) {
	case plan.OrderUpdate:
		a.Update.ID = m.from.unusedID()
		m.event(true, name, note(a.Machine, a.Update))
	case plan.PlaceOrder:
		inTwo(func(w *updateWorld) {
			if id := w.nodes[placeOf(a.Machine)].update.ID; w.letters.ID == "" {
				w.letters, w.ordered = order.Letters{ID: id, Node: a.Machine}, m.admitted
			}
		}, func(w *updateWorld) { w.hasCourier = true })
	case plan.WithdrawOrder:
		m.event(true, name, withdraw)
	case plan.BeginUpdate:
		inTwo(note(a.Machine, a.Update), func(w *updateWorld) { w.letters.Word = order.Go })
	case plan.TellNode:
		m.event(true, name, func(w *updateWorld) { w.letters.Word = a.Word })
	case plan.EndUpdate:
		inTwo(note(a.Machine, a.Update), withdrawOwn(a.Update.ID))
	case plan.RecordUpdate:
		inTwo(func(w *updateWorld) {
			note(a.Machine, a.Update)(w)
			w.nodes[placeOf(a.Machine)].recorded = a.Update.Revision
		}, withdrawOwn(a.Update.ID))
	default:
		m.event(true, name, func(w *updateWorld) { w.carryOutOrdinary(d, m.admitted) })
	}
}

// carryOutOrdinary takes a whole replacement as one step. Package model judges the steps of that.
func (w *updateWorld) carryOutOrdinary(d plan.Decision, admitted string) {
	switch a := d.Action().(type) {
	case plan.UpdateRecord:
		if w.record = a.Record; d.Admits {
			w.history = a.Record.Admitted + strings.ReplaceAll(w.history, a.Record.Admitted, "")
		}
	case plan.DiscardMachine:
		w.record = a.Then.Record
	case plan.SyncKubeadmConfig:
		w.kubeadmConfig = admitted
	case plan.MoveLeader:
		w.leader = int(a.To - 1)
	case plan.CreateMachine, plan.DeleteMachine:
		victim := w.victimOf(d)
		if w.letters.Node == nodeName(victim) {
			w.letters, w.ordered, w.hasCourier = order.Letters{}, "", false
		}
		w.nodes[victim], w.kubeadmConfig = node{recorded: admitted, runs: admitted}, admitted
		w.record.NextMachine, w.record.Remediation = plan.NextMachine{}, plan.Remediation{}
	default:
		panic("the model of an update does not know the action " + plan.NameOf(d))
	}
}

func (w *updateWorld) victimOf(d plan.Decision) int {
	return slices.IndexFunc([]int{0, 1, 2}, func(i int) bool { return strings.Contains(d.Why().Message, "Machine "+nodeName(i)) })
}

// helperMoves follows keelson-node. Its journal outlasts its own death and a reboot, so those change nothing here.
func (m updateMoves) helperMoves(i int) {
	w, n := &m.from, m.from.nodes[i]
	h, name := n.helper, nodeName(i)
	if n.dead || h.stuck {
		return
	}
	move := func(change func(*node)) func(*updateWorld) { return func(w *updateWorld) { change(&w.nodes[i]) } }
	enter := func(phase order.Phase) func(*updateWorld) {
		return move(func(n *node) { n.helper.report.Phase = phase })
	}
	hears, ours, phase := w.answers(), w.letters.ID == h.id, h.report.Phase
	word := w.letters.Word
	crashes, oneWay := w.crashes && h.to == changed, w.oneWay && h.to == changed

	m.event(h.id == "" && hears && w.hasCourier && w.letters.Node == name && w.letters.Report.Phase == order.Unheard, name+" prepares", move(func(n *node) {
		n.helper = helper{id: w.letters.ID, from: n.runs, to: w.ordered, report: order.Report{Phase: order.Prepared, RestartsEtcd: w.restartsEtcd}}
		if n.drifted {
			n.helper.report = order.Report{Phase: order.Unfit, Problem: "it was changed"}
		}
	}))
	if h.id == "" {
		return
	}
	m.event(hears && ours, name+" reports", func(w *updateWorld) { w.letters.Report = h.report })
	m.event(phase == order.Prepared && hears && ours && word == order.Go, name+" begins", move(func(n *node) { n.helper.report.Phase, n.runs = order.Trying, h.to }))
	m.event(phase == order.Prepared && hears && (!ours || word == order.Undo), name+" gives its Order up", enter(order.Undone))
	m.event(phase == order.Trying && !crashes, name+" comes up", move(func(n *node) { n.helper.report.Phase, n.helper.report.PastUndoing = order.Ready, oneWay }))
	m.event(phase == order.Trying && crashes, name+" sees its API server crash", func(w *updateWorld) {
		w.nodes[i].helper.report.Phase, w.nodes[i].helper.report.Problem = order.Undoing, "it crashes"
		w.failedOn++
	})
	m.event(phase == order.Ready && hears && ((ours && word == order.Keep) || (!ours && h.report.PastUndoing)), name+" keeps its update", enter(order.Kept))
	mayUndo := phase == order.Ready && !h.report.PastUndoing
	m.event(mayUndo && hears && (!ours || word == order.Undo), name+" undoes as it is told", enter(order.Undoing))
	m.fault(mayUndo, name+" hears no word in time", enter(order.Undoing))
	m.event(phase == order.Undoing, name+" is as it was", move(func(n *node) { n.helper.report.Phase, n.runs = order.Undone, h.from }))
	m.event(phase.Final() && hears && (!ours || w.letters.Report == h.report), name+"'s helper leaves", move(func(n *node) { n.helper = helper{} }))
}

func (m updateMoves) updateFaults() {
	w := &m.from
	for i, n := range w.nodes[:w.replicas] {
		name := nodeName(i)
		m.fault(w.count(func(n node) bool { return n.dead }) == 0 && w.replicas > 1, name+" dies", func(w *updateWorld) { w.nodes[i].dead = true })
		m.event(n.dead && !n.flagged, name+" fails its health check", func(w *updateWorld) { w.nodes[i].flagged = true })
		m.event(n.dead, name+" comes back", func(w *updateWorld) { w.nodes[i].dead, w.nodes[i].flagged = false, false })
		m.fault(n.helper.id == "", "a person changes "+name, func(w *updateWorld) { w.nodes[i].drifted = true })
		m.fault(n.helper.id != "" && w.replicas > 1, name+"'s helper stops for good", func(w *updateWorld) { w.nodes[i].helper.stuck = true })
	}
	m.fault(true, "the Secret is deleted", func(w *updateWorld) { w.letters, w.ordered, w.hasCourier = order.Letters{}, "", false })
	m.fault(true, "the spec is changed, or changed back", func(w *updateWorld) {
		w.spec, w.failedOn = map[string]string{saved: changed, changed: saved}[w.spec], 0
	})
	m.fault(true, "a hold is put on, or lifted", func(w *updateWorld) { w.held = !w.held })
	m.fault(w.replicas > 1, "etcd's leader changes", func(w *updateWorld) { w.leader = (w.leader + 1) % w.replicas })
}

func (m updateMoves) checkState() {
	w := &m.from
	isGivenUp := func(n node) bool { return n.update.State == plan.UpdateLost }
	m.forbid(w.count(func(n node) bool { return n.mayRestart() && !isGivenUp(n) }) > 1, oneNodeDown, "two nodes may restart at once")
	m.forbid(w.count(func(n node) bool {
		return (n.recorded != n.runs || n.mayRestart()) && n.update.State != plan.UpdateBegun && !isGivenUp(n)
	}) > 0, truthfulRecord, "a Machine is on record with a revision that its node does not run, or may leave")
}

func (m updateMoves) checkStep(d plan.Decision) {
	w := &m.from
	othersBusy := func(own int) bool {
		return slices.ContainsFunc([]int{0, 1, 2}[:w.replicas], func(i int) bool { return i != own && (isDown(w.nodes[i]) || w.nodes[i].mayRestart()) })
	}
	var begins int
	switch a := d.Action().(type) {
	case plan.BeginUpdate:
		begins = placeOf(a.Machine)
		m.forbid(w.held, failureStops, "an update begins under a hold")
		m.forbid(w.restartsEtcd && w.replicas > 1 && w.leader == begins, oneNodeDown, "etcd's leader is restarted")
	case plan.TellNode:
		if begins = placeOf(w.letters.Node); a.Word != order.Go {
			restartsAgain := a.Word == order.Undo && w.letters.Report.Phase == order.Ready
			m.forbid(restartsAgain && othersBusy(begins), oneNodeDown, "a node that serves is told to restart while another is down")
			return
		}
	case plan.DeleteMachine:
		victim := placeOf(a.Machine)
		inFlux := slices.ContainsFunc([]int{0, 1, 2}, func(i int) bool {
			return i != victim && w.nodes[i].mayRestart() && w.nodes[i].update.State != plan.UpdateLost
		})
		m.forbid(inFlux, oneNodeDown, "a Machine is deleted while another's node may restart")
		return
	case plan.SyncKubeadmConfig:
		needsJoin := w.count(func(n node) bool {
			return n.dead || n.update.State == plan.UpdateUnfit || n.update.State == plan.UpdateLost
		}) > 0
		isProven := w.count(func(n node) bool { return n.recorded == m.admitted }) > 0
		m.forbid(!isProven && !needsJoin && w.record.Failure == plan.Failure{}, truthfulRecord, "kubeadm-config gets a change that no node has proven")
		return
	default:
		return
	}
	m.forbid(othersBusy(begins), oneNodeDown, "an update begins while another node is down, or may restart")
	lostItsReport := w.count(func(n node) bool { return n.recorded == changed }) > 0
	m.forbid(w.failedOn > 0 && w.ordered == changed && !lostItsReport, failureStops, "a change that has failed is tried on a node again")
}

func (m updateMoves) checkRest(d plan.Decision) {
	w := &m.from
	if w.held || d.Stalled != "" || !w.answers() || w.count(func(n node) bool { return n.dead }) > 0 {
		return
	}
	m.forbid(w.count(func(n node) bool { return n.runs != w.spec || n.update.IsOpen() }) > 0, converges, "the rollout never ends")
	m.forbid(w.kubeadmConfig != w.spec, converges, "kubeadm-config never follows")
}
