package plan

import (
	"time"

	"github.com/keelson/keelson/internal/inplace/order"
)

// updating has the pass for as long as a node is in flux, which updatePatience bounds.
// To remove another member meanwhile could cost the quorum.
type updating struct{ base }

func (o updating) step() Step {
	m, found := find(o.Machines, func(m Machine) bool { return o.inFlux(m) && !m.Deleting })
	if !found {
		return nil
	}
	if word, because := o.wordFor(m); word != o.orderOf(m).Word {
		reason := Bookkeeping
		if word == order.Undo {
			reason = RollingOut
		}
		return do(TellNode{word}, reason, "Telling the node of Machine %s to %s", m.Name, because)
	}
	if !o.Now.Before(o.lostAt(m)) {
		const format = "Giving Machine %s up, to be replaced: its node has not said how its update ended"
		return do(EndUpdate{m.Name, o.inState(m.Update, UpdateLost)}, RollingOut, format, m.Name)
	}
	if o.orderOf(m).Report.Phase == order.Undoing {
		return o.awaitNode(m, "to undo its update")
	}
	return o.awaitNode(m, "to run its update")
}

// wordFor returns the word that a node in flux should have, which may be the one that it has.
func (o updating) wordFor(m Machine) (_ order.Word, because string) {
	own, unmarked := o.orderOf(m), m
	unmarked.Update = Update{}
	report := own.Report
	// An undoing is one more restart. Where the quorum cannot spare that, the change stays until a later update takes it back.
	stays := m.Update.isFor(o.Admitted) || (report.Phase == order.Ready && !o.canSpareForUpdate(m))
	switch {
	case own.ID == "" || own.Word == order.Keep:
	case report.Phase == order.Ready && (report.PastUndoing || (stays && own.Word == order.Go)) && !o.faulty(unmarked):
		return order.Keep, "keep its update"
	case own.Word == order.Undo || report.PastUndoing:
	case !stays:
		return order.Undo, "undo its update, which is no longer wanted"
	case report.Phase == order.Prepared && !o.canSpareForUpdate(m):
		return order.Undo, "leave its update, since another Machine is down"
	case report.Phase == order.Prepared:
		return order.Go, "begin"
	}
	return own.Word, ""
}

// lostAt also leaves a node that has only just come back, or a cluster that has, a minute in which to report.
func (o updating) lostAt(m Machine) time.Time {
	deadline := latest(m.Update.Since, o.Resumed).Add(updatePatience)
	changed := m.HealthySince
	if m.Components != Healthy {
		changed = m.UnhealthySince
	}
	return earlier(latest(deadline, changed.Add(brokenAfter)), deadline.Add(updatePatience))
}
