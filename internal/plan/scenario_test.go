package plan_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

var noon = time.Date(2026, time.March, 4, 12, 0, 0, 0, time.UTC)

// TestScenarios runs testdata/*.txt. After a deliberate change: go test ./internal/plan -rewrite
//
// A scenario is a command with the control plane's settings, then a line for each Machine, stray member, policy, peer, restore, staged Machine, order, worker, snapshot or control plane of an earlier stage.
// "run" prints every step until the planner waits or rests, in a world where each step succeeds. It leaves out the
// records that only name the next Machine or keep the origin, the policies and the approvals,
// which "trace" prints too. "predict" prints the forecast,
// "admitted" the revision in force, "expiry" the warning about certificates, and "stamps" what each Machine is to record.
// "story" adds workers, a topology and a course of events: see tellStory.
// Machines are healthy, a day old and at the admitted revision unless a word says otherwise, and the first
// is etcd's leader. A revision is a letter, with @VERSION unless that is 1.33. The time is noon on a Wednesday.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			var settings []string
			for _, arg := range d.CmdArgs {
				settings = append(settings, arg.String())
			}
			if d.Cmd == "story" {
				return tellStory(t, settings, d.Input)
			}
			p := &parser{t: t}
			steps := p.parse(settings, d.Input)
			switch d.Cmd {
			case "predict":
				return describeForecast(plan.Predict(p.s, plan.Assumptions{}))
			case "admitted":
				return p.sourced(p.s.AdmittedSource()).Name
			case "expiry":
				warning := p.s.ExpiryWarning()
				return cmp.Or(warning.Message, "no warning")
			case "stamps":
				return describeStamps(p.s)
			}
			return run(p.s, steps, d.Cmd == "trace")
		})
	})
}

func run(s plan.Observation, steps int, everyRecord bool) string {
	var out strings.Builder
	say := func(format string, args ...any) { fmt.Fprintf(&out, format+"\n", args...) }
	for range steps {
		d := plan.Next(s)
		if plan.Does[plan.UpdateRecord](d) && !everyRecord && onlyDetailsDiffer(s.Record, d.Record) {
			s = s.After(d.Action())
			d = plan.Next(s)
		}
		if d.SnapshotFor != "" {
			say("asks for a snapshot: %s", d.SnapshotFor)
		}
		if len(d.Discards) > 0 {
			say("discards %s", strings.Join(d.Discards, ", "))
			s.Recovery.Staged = nil
		}
		if changes := spare(&s, d.Spare); changes != "" {
			say("%s", changes)
			continue
		}
		if update, _ := d.Action().(plan.UpdateRecord); update.HoldReason != "" {
			say("holds: %s", update.HoldReason)
			s.Holds = []plan.Hold{{Reason: update.HoldReason}}
		}
		if changes := enterPhases(&s, d.Restores); changes != "" {
			say("%s", changes)
			continue
		}
		if do, acts := d.Step.(*plan.Do); acts && do.Caveat.Message != "" {
			say("warning: %s", do.Caveat.Message)
		}
		say("%s", describeStep(d, everyRecord))
		if d.Changes() && !plan.Does[plan.RemoveFinalizer](d) {
			s = s.After(d.Action())
			continue
		}
		say("=> %s/%s", plan.NameOf(d), d.Why().Reason)
		if d.Held != nil {
			say("held %s: %s. %s", d.Held.Reason, d.Held.Pending, d.Held.Message)
		}
		for _, gate := range d.Gates[min(1, len(d.Gates)):] {
			say("also held %s", gate.Reason)
		}
		if d.Stalled != "" {
			say("stalled: %s", d.Stalled)
		}
		if d.Deferred != nil {
			say("not remediating %s: %s", d.Deferred.Machine, d.Deferred.Message)
		}
		if !d.Until.IsZero() {
			say("wakes in %s", d.Until.Sub(noon))
		}
		return out.String()
	}
	say("...")
	return out.String()
}

func describeStep(d plan.Decision, everyRecord bool) string {
	text, failureDomain := d.Why().Message, ""
	switch action := d.Action().(type) {
	case plan.UpdateRecord:
		text = "record " + describeRecord(action.Record)
		if everyRecord {
			text += describeDetails(d)
		}
	case plan.RemoveMember:
		if action.ThenRelease != "" {
			text += "\nLetting Machine " + action.ThenRelease + " go: it has no etcd member"
		}
	case plan.CreateMachine:
		failureDomain = action.FailureDomain
	case plan.CreateInitMachine:
		failureDomain = action.FailureDomain
	case plan.CreateStagedMachine:
		failureDomain = action.FailureDomain
	}
	if failureDomain != "" {
		text += " in " + failureDomain
	}
	return text
}

// enterPhases writes the status of each restore, and words those whose phase has changed.
func enterPhases(s *plan.Observation, reports []plan.RestoreReport) string {
	var lines []string
	for _, report := range reports {
		for i := range s.Recovery.Requests {
			request := &s.Recovery.Requests[i]
			if request.Name != report.Name || (request.Phase == report.Phase && report.Machine == "") {
				continue
			}
			request.Phase, request.Machine = report.Phase, cmp.Or(report.Machine, request.Machine)
			lines = append(lines, fmt.Sprintf("%s is %s: %s", report.Name, report.Phase, report.Message))
			if report.Source != "" && (report.Phase == v1alpha1.RestoreFencing || report.Phase == v1alpha1.RestoreRehearsed) {
				lines = append(lines, "  from "+report.Source, "  loses "+report.Loses)
			}
		}
	}
	return strings.Join(lines, "\n")
}

// spare sets and removes the workers' annotations, and words what it did.
func spare(s *plan.Observation, work plan.SpareWork) string {
	var lines []string
	for i := range s.Recovery.Workers {
		switch worker := &s.Recovery.Workers[i]; {
		case slices.Contains(work.Keep, worker.Name):
			worker.Spared, worker.ByKeelson, lines = true, true, append(lines, "spares "+worker.Name)
		case slices.Contains(work.GiveBack, worker.Name):
			worker.Spared, worker.ByKeelson, lines = false, false, append(lines, "gives back "+worker.Name)
		}
	}
	return strings.Join(lines, "\n")
}

func describeRecord(r plan.Record) string {
	text := "admitted=" + r.Admitted
	if r.Pending != "" {
		text += " pending=" + r.Pending
	}
	if !r.Replacement.Started.IsZero() {
		text += fmt.Sprintf(" slot(%d due, since %s)", r.Replacement.Due, r.Replacement.Started.Sub(noon))
	}
	if !r.WaitingSince.IsZero() {
		text += " queued"
	}
	if r.Claim {
		text += " claims"
	}
	if !r.Arrived.Time.IsZero() {
		text += fmt.Sprintf(" arrived(%s)", r.Arrived.Time.Sub(noon))
	}
	if !r.Settled.Time.IsZero() {
		text += fmt.Sprintf(" settled(%s)", r.Settled.Time.Sub(noon))
	}
	if r.AwaitedPolicies != "" {
		text += " awaits(" + string(r.AwaitedPolicies) + ")"
	}
	if r.Stop.Machine != "" {
		text += " stopping(" + r.Stop.Machine + ")"
	}
	if r.Restore.UID != "" {
		text += " restoring(" + r.Restore.UID + ")"
	}
	if r.Defragmentation.Node != "" {
		text += " defragmenting(" + r.Defragmentation.Node + ")"
	}
	if r.Failure.Revision != "" {
		text += " failed(" + r.Failure.Revision + ")"
	}
	if r.Remediation.Machine != "" {
		text += fmt.Sprintf(" remediating(%s, retry %d)", r.Remediation.Machine, r.Remediation.Retries)
	}
	return text
}

func onlyDetailsDiffer(before, after plan.Record) bool {
	differs := before != after
	before.Origin, before.NextMachine, before.Digest, before.Policies = after.Origin, after.NextMachine, after.Digest, after.Policies
	before.Approved, before.Expedited = after.Approved, after.Expedited
	before.SettledOn = after.SettledOn
	before.EtcdPlace, before.SparesWorkers = after.EtcdPlace, after.SparesWorkers
	return differs && before == after
}

func describeDetails(d plan.Decision) string {
	r := d.Record
	text := fmt.Sprintf(" origin(%s, initialized %t)", r.Origin.UID, r.Origin.Initialized)
	if next := r.NextMachine; next.Name != "" {
		text += fmt.Sprintf(" next(%s at %s)", next.Name, next.Revision)
	}
	if !r.NextMachine.Abandoned.IsZero() {
		text += " abandoned"
	}
	for _, a := range []plan.Approval{r.Approved, r.Expedited} {
		if a.Spent {
			text += " spent(" + a.Revision + ")"
		}
	}
	if d.Admits {
		text += ", after storing the revision"
	}
	return text
}

func describeStamps(s plan.Observation) (text string) {
	for _, m := range s.Machines {
		text += fmt.Sprintf("%s: %q\n", m.Name, s.Stamp(m))
	}
	return text
}

func describeForecast(f plan.Forecast) string {
	text := fmt.Sprintf("deletes %v, creates %d\n", f.Deletes, f.Creates)
	if len(f.Updates)+len(f.ReplacedFor) > 0 {
		text += fmt.Sprintf("updates %v, replaces for %v\n", f.Updates, f.ReplacedFor)
	}
	if f.Held != nil {
		text += "held " + f.Held.Reason + "\n"
	}
	if !f.NotBefore.IsZero() {
		text += fmt.Sprintf("not before %s\n", f.NotBefore.Sub(noon))
	}
	if f.Waiting != "" {
		text += f.Waiting + "\n"
	}
	return text
}
