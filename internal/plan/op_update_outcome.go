package plan

import (
	"fmt"
	"slices"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/inplace/order"
)

// updateOutcome puts the end of each update on record, and calls off one that has not begun and is no longer wanted.
type updateOutcome struct {
	base
	gatesOpen bool
}

// EndUpdate stores how a Machine's Update has ended, and then deletes its Order.
type EndUpdate OrderUpdate

func (a EndUpdate) assume(o *Observation) {
	if o.Order.ID == a.Update.ID {
		o.Order = Order{}
	}
	OrderUpdate(a).assume(o)
}

// RecordUpdate gives a Machine the KubeadmConfig and the revision that its node has kept, and then does as EndUpdate.
type RecordUpdate OrderUpdate

func (a RecordUpdate) assume(o *Observation) {
	EndUpdate(a).assume(o)
	m := o.machineToChange(a.Machine)
	m.Revision, m.HealthySince = a.Update.Revision, o.Now
	m.MatchesSpec, m.MatchesAdmitted = m.Revision == o.Spec.Name, m.Revision == o.Admitted.Name
	m.ToSpec.Refreshes, m.ToAdmitted.Refreshes = false, false
	if a.Update.Renews {
		m.CertificatesExpire = o.Now.Add(o.Admitted.CertificateValidity)
	}
}

func (o updateOutcome) step() Step {
	// Another's webhook can make these writes fail for good, and that must not keep a missing Machine from being made.
	if len(o.Machines) < o.Replicas {
		return nil
	}
	for _, m := range filter(o.Machines, func(m Machine) bool { return m.Update.IsOpen() && !m.Deleting }) {
		if step := o.end(m); step != nil {
			return step
		}
	}
	return nil
}

func (o updateOutcome) end(m Machine) Step {
	own := o.orderOf(m)
	wanted := o.gatesOpen && o.isDue(m) && o.inPlace(m) && m.Update.isFor(o.Admitted)
	switch phase := own.Report.Phase; {
	case phase == order.Kept && m.Update.State == UpdateBegun:
		return o.recordKept(m)
	case phase == order.Unfit:
		return o.endAsUnfit(m, own.Report.Problem)
	case phase == order.Undone && own.Word != order.Undo && o.failureOf(m) == "":
		return o.endAsMissed(m, "it was not confirmed in time")
	case phase.Final(), m.Update.State == UpdateOrdered && !wanted:
		ended := o.inState(m.Update, UpdateUndone)
		ended.Misses = 0
		return do(EndUpdate{m.Name, ended}, RollingOut, "Ending the update of Machine %s, which is as it was before", m.Name)
	}
	return nil
}

func (o updateOutcome) recordKept(m Machine) Step {
	name := m.Update.Revision
	if name != o.Admitted.Name && !slices.Contains(o.History, name) {
		const format = "Giving Machine %s up, to be replaced: the Secret of revision %s, which it runs now, is lost"
		return do(EndUpdate{m.Name, o.inState(m.Update, UpdateLost)}, RollingOut, format, m.Name, name)
	}
	kept := o.inState(m.Update, UpdateKept)
	if kept.Misses = 0; kept.Renews {
		kept.Renewed = kept.Since
	}
	return do(RecordUpdate{m.Name, kept}, RollingOut, "Machine %s was updated in place, and runs revision %s", m.Name, name)
}

func (o *Observation) endAsMissed(m Machine, because string) Step {
	ended := o.inState(m.Update, UpdateUndone)
	ended.Misses++
	return do(EndUpdate{m.Name, ended}, RollingOut, "Ending the update of Machine %s, to try it again: %s", m.Name, because)
}

func (o *Observation) endAsUnfit(m Machine, why string) Step {
	ended := o.inState(m.Update, UpdateUnfit)
	ended.Why = why
	return do(EndUpdate{m.Name, ended}, RollingOut, "Machine %s cannot be updated in place: %s", m.Name, why)
}

// failureOf says how a Machine's open update has failed. It is empty if it has not.
func (o updateOutcome) failureOf(m Machine) string {
	own := o.orderOf(m)
	switch report := own.Report; {
	case m.Update.State == UpdateOrdered && report.Phase == order.Undone && report.Problem != "":
		return fmt.Sprintf("The node of Machine %s refuses its update: %s", m.Name, report.Problem)
	case m.Update.State != UpdateBegun:
	case report.Phase == order.Trying && report.PastUndoing && report.Problem != "":
		const format = "The update of Machine %s fails, and is not undone, since its API server has served with a new key or issuer: %s"
		return fmt.Sprintf(format, m.Name, report.Problem)
	case report.Phase != order.Undone:
	case report.Problem != "":
		return fmt.Sprintf("The node of Machine %s has undone its update: %s", m.Name, report.Problem)
	case own.Word != order.Undo && m.Update.Misses+1 >= updateTries:
		return fmt.Sprintf("The node of Machine %s has undone its update twice, since Keelson did not see it healthy in time", m.Name)
	}
	return ""
}

// keep puts a failure on record before its Order is deleted. The rollout then keeps its slot, and counts as stalled.
func (o updateOutcome) keep(p *pass) {
	failure := &p.Record.Failure
	cameUp := o.Order.ID == failure.Order && o.Order.Report.Phase == order.Kept
	if cameUp || !o.failureStalls() {
		*failure = Failure{}
	}
	for _, m := range o.Machines {
		u, what := m.Update, o.failureOf(m)
		if what != "" && u.ID != o.Record.Failure.Order && (u.isFor(o.Spec) || u.isFor(o.Admitted)) {
			*failure = Failure{Order: u.ID, Revision: u.Revision, Inputs: u.Inputs, At: o.second(), What: what}
			failure.PastUndoing = o.orderOf(m).Report.PastUndoing
		}
	}
	if o.failureStalls() {
		p.Stalled, p.StallReason = o.Record.Failure.explain(), v1alpha1.UpdateFailedReason
	}
}

// failureStalls reports whether the owner still asks for what has failed, or some Machine has it and others do not.
func (o *Observation) failureStalls() bool { return o.hasFailed(o.Spec) || o.hasFailed(o.Admitted) }
