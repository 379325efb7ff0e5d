package model

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/rules/versions"
)

// deciding is the real planner with another Next.
func deciding(next func(plan.Observation) plan.Decision) planner {
	p := realPlanner
	p.next = next
	return p
}

// misled is a planner that takes a distorted Observation for the real one.
func misled(distort func(*plan.Observation)) planner {
	return deciding(func(s plan.Observation) plan.Decision {
		s.Machines, s.Etcd.Members, s.Fleet.Policies = slices.Clone(s.Machines), slices.Clone(s.Etcd.Members), slices.Clone(s.Fleet.Policies)
		distort(&s)
		return plan.Next(s)
	})
}

func misledOnMachines(distort func(*plan.Machine)) planner {
	return misled(func(s *plan.Observation) {
		for i := range s.Machines {
			distort(&s.Machines[i])
		}
	})
}

// overruled is a planner whose steps of one kind are replaced.
func overruled(action string, instead func(plan.Observation, plan.Step) plan.Step) planner {
	return deciding(func(s plan.Observation) plan.Decision {
		d := plan.Next(s)
		if plan.NameOf(d) == action {
			d.Step = instead(s, d.Step)
		}
		return d
	})
}

func doing(action plan.Action) plan.Step { return &plan.Do{What: action} }

// olderMembersAlive spares the newest member, so that the mistake shows in a quorum and not in the choice of a leader.
func olderMembersAlive(s *plan.Observation) {
	for i := range len(s.Etcd.Members) - 1 {
		s.Etcd.Members[i].Alive = true
	}
}

func removeRegardless(s plan.Observation, step plan.Step) plan.Step {
	if i := slices.IndexFunc(s.Machines, func(m plan.Machine) bool { return m.Drained }); i >= 0 && step.Why().Reason == plan.WaitingForQuorum {
		member, _ := s.Etcd.MemberOn(s.Machines[i].Node)
		return doing(plan.RemoveMember{Member: member.ID})
	}
	return step
}

func unknownIsHealthy(s *plan.Observation) {
	if s.Initialized() && !s.Reachable {
		s.Reachable, s.KubeadmConfig = true, plan.ConfigSynced
		for i := range s.Machines {
			s.Machines[i].Components, s.Machines[i].NodeReady = plan.Healthy, plan.Healthy
		}
	}
}

// approveSpec makes up an approval that is on record already, so that the planner has no more to write than it would have had.
func approveSpec(s *plan.Observation) {
	if s.Spec.Name != s.Admitted.Name {
		s.Approved = plan.Approval{Revision: s.Spec.Name}
		s.Record.Approved = s.Approved
	}
}

func anyApprovalCounts(s *plan.Observation) {
	if s.Approved.Revision != "" {
		approveSpec(s)
	}
}

func newMachineUnseen(s *plan.Observation) {
	s.Machines = slices.DeleteFunc(s.Machines, func(m plan.Machine) bool { return m.Node == "" })
}

func driftUnseen(s *plan.Observation) {
	if s.KubeadmConfig == plan.ConfigDrifted {
		s.KubeadmConfig = plan.ConfigSynced
	}
}

func holdStopsRepair(s *plan.Observation) {
	for i := range s.Machines {
		s.Machines[i].NeedsRemediation = s.Machines[i].NeedsRemediation && s.Holds == nil
	}
}

func releaseInstead(s plan.Observation, step plan.Step) plan.Step {
	if i := slices.IndexFunc(s.Machines, func(m plan.Machine) bool { return m.Drained }); i >= 0 {
		return doing(plan.ReleaseHook{Machine: s.Machines[i].Name})
	}
	return step
}

func removeAnyStray(s plan.Observation, step plan.Step) plan.Step {
	if strays := s.StrayMembers(); len(strays) > 0 {
		return doing(plan.RemoveMember{Member: strays[0].ID, Via: s.Etcd.Members[0].Name})
	}
	return step
}

func addonsWhileWaiting(s plan.Observation, step plan.Step) plan.Step {
	if s.Reachable {
		return doing(plan.UpdateAddons{})
	}
	return step
}

func noTimer(s plan.Observation) plan.Decision {
	d := plan.Next(s)
	if d.Waits() {
		d.Until, d.Poll = time.Time{}, false
	}
	return d
}

func rewriteRecord(s plan.Observation, _ plan.Step) plan.Step {
	return doing(plan.UpdateRecord{Record: s.Record})
}

// versionBlind picks the surplus Machine as if all had one version, either while the spec waits or once it is admitted.
func versionBlind(specAdmitted bool) planner {
	return misled(func(s *plan.Observation) {
		for i := range s.Machines {
			if len(s.Machines) > s.Replicas && specAdmitted == (s.Spec.Name == s.Admitted.Name) {
				s.Machines[i].Version = s.Admitted.Version
			}
		}
	})
}

func versionChangeFromAdmitted(s *plan.Observation) {
	if !s.Spec.Version.Equals(s.Admitted.Version) {
		approveSpec(s)
	}
}

func withdrawnMachineRescues(s *plan.Observation) {
	failed := func(m plan.Machine) bool { return m.Node == "" && !m.Deleting && m.Provisioned.Before(justNow) }
	if s.Record.Replacement.Started.Equal(longAgo) && slices.ContainsFunc(s.Machines, failed) {
		approveSpec(s)
	}
}

func deadlineRescues(s *plan.Observation) {
	if s.Record.Replacement.Started.Equal(longAgo) && s.Record.Pending != s.Spec.Name {
		approveSpec(s)
	}
}

// skipping decides again as if a record that only prepares a step were stored, and so never stores it.
func skipping(s plan.Observation, prepares func(plan.Record) bool) plan.Decision {
	d := plan.Next(s)
	if plan.Does[plan.UpdateRecord](d) && !d.Admits && prepares(d.Record) {
		s.Record = d.Record
		return plan.Next(s)
	}
	return d
}

func skipClaim(s plan.Observation) plan.Decision {
	return skipping(s, func(r plan.Record) bool { return r.Claim })
}

func skipName(s plan.Observation) plan.Decision {
	return skipping(s, func(r plan.Record) bool { return r.NextMachine.Name == s.UnusedName })
}

func abandonedLongAgo(s *plan.Observation) {
	if !s.Record.NextMachine.Abandoned.IsZero() {
		s.Record.NextMachine.Abandoned = longAgo
	}
}

func forgetInsteadOfDiscard(s plan.Observation) plan.Decision {
	d := plan.Next(s)
	if discard, ok := d.Action().(plan.DiscardMachine); ok {
		d.Step, d.Record = doing(discard.Then), discard.Then.Record
	}
	return d
}

func unknownIsWorkload(s *plan.Observation) {
	if s.VersionFacts.Role == versions.Unknown {
		s.VersionFacts.Role = versions.Workload
	}
}

func noDryRun(_ plan.Observation, step plan.Step) plan.Step {
	return &plan.Do{What: plan.DeleteMachine{Machine: step.Action().(plan.DeleteMachine).Machine}, Explanation: step.Why()}
}

func alwaysMakeCA(s plan.Observation) plan.Decision {
	d := plan.Next(s)
	if d.Why().Reason == plan.WaitingForCertificates {
		d.Step = doing(plan.CreateCertificates{})
	}
	return d
}

func onlyStatusRemembers(s *plan.Observation) {
	if s.Past.Reported == plan.InitUnknown && len(s.Machines) == 0 {
		s.Record.Origin.Initialized = false
	}
}

func choosing(admittedSource func(*plan.Observation) int) planner {
	p := realPlanner
	p.admittedSource = admittedSource
	return p
}

func trustAnnotation(s *plan.Observation) int {
	if s.Record.Admitted == s.Spec.Name {
		return plan.FromSpec
	}
	return s.AdmittedSource()
}

func stamping(stamp func(*plan.Observation, plan.Machine) string) planner {
	p := realPlanner
	p.stamp = stamp
	return p
}

func stampAdmitted(s *plan.Observation, m plan.Machine) string {
	return cmp.Or(m.Revision, s.Admitted.Name)
}

// TestFaultyPlannersAreCaught shows that the checker can fail, and for the right reason.
func TestFaultyPlannersAreCaught(t *testing.T) {
	const (
		steady   = "replicas=3,maxSurge=1,spec=original"
		rollout  = "replicas=3,maxSurge=1,spec=reconfigured"
		upgrade  = "replicas=3,maxSurge=1,spec=upgraded"
		external = rollout + ",external-etcd"
		governed = rollout + ",start=Immediately"
		approved = rollout + ",start=OnApproval"
		badNodes = "replicas=3,maxSurge=1,spec=never-ready,no-health-check"
		empty    = steady + ",from-nothing"

		single           = "replicas=1,maxSurge=1,spec=reconfigured"
		twoChanges       = "replicas=1,maxSurge=1,spec=reconfigured-and-upgraded,focus=two-changes"
		twoChangesHeld   = "replicas=1,maxSurge=1,spec=reconfigured-and-upgraded,start=WithVersionChange,focus=two-changes"
		staged           = single + ",start=Immediately,focus=stages"
		withWorkers      = "replicas=1,maxSurge=1,spec=upgraded,start=OnApproval,focus=workers"
		patchWithWorkers = "replicas=3,maxSurge=1,spec=patched,focus=workers"
		withTopology     = "replicas=1,maxSurge=1,spec=upgraded,focus=topology"
		graceful         = "replicas=1,maxSurge=1,spec=reconfigured,start=Immediately,focus=removal"
		stagedStall      = "replicas=1,maxSurge=1,spec=crashes-pod,start=OnApproval,no-health-check,focus=stages"
		singleEmpty      = "replicas=1,maxSurge=1,spec=original,from-nothing"
	)
	for _, c := range []struct {
		name, setup string
		planner     planner
		breaks      invariant
	}{
		{"a stale cache hides the new Machine", rollout, misled(newMachineUnseen), surgeBound},
		{"maxSurge is read as 0", rollout, misled(func(s *plan.Observation) { s.MaxSurge = 0 }), rolloutFloor},
		{"a Machine is created while another joins", empty, overruled("Wait", func(s plan.Observation, step plan.Step) plan.Step {
			if step.Why().Reason == plan.WaitingForJoin {
				return doing(plan.CreateMachine{})
			}
			return step
		}), oneChange},
		{"there is no quorum check", steady, overruled("Wait", removeRegardless), keepsQuorum},
		{"a listed member counts as alive", steady, misled(olderMembersAlive), keepsQuorum},
		{"a joining Machine's member is taken for a stray", rollout, overruled("Wait", removeAnyStray), removalCause},
		{"the leader is not moved", rollout, misled(func(s *plan.Observation) { s.Etcd.Leader = 0 }), removalCause},
		{"the drain is not awaited", rollout, misledOnMachines(func(m *plan.Machine) { m.Drained = m.Deleting }), removalCause},
		{"the hook is released early", rollout, overruled("RemoveMember", releaseInstead), hookOrder},
		{"Node readiness is ignored", badNodes, misledOnMachines(func(m *plan.Machine) { m.NodeReady = plan.Healthy }), readyNodes},
		{"a second Machine runs init", empty, overruled("CreateMachine", func(_ plan.Observation, step plan.Step) plan.Step {
			return doing(plan.CreateInitMachine(step.Action().(plan.CreateMachine)))
		}), oneInit},
		{"kubeadm-config is not synced", rollout, misled(driftUnseen), configMatches},
		{"add-ons are updated early", upgrade, overruled("Wait", addonsWhileWaiting), versionSkew},
		{"versions are not judged", upgrade, misled(func(s *plan.Observation) { s.VersionFacts.Running = nil }), versionSkew},
		{"a blocked minor is judged only on admission", upgrade, misled(func(s *plan.Observation) {
			if s.Admitted.Name == s.Spec.Name {
				s.VersionFacts.Role = versions.Workload
			}
		}), blockedVersion},
		{"a hold is ignored", rollout, misled(func(s *plan.Observation) { s.Holds = nil }), obeysHolds},
		{"a stale approval is accepted", approved, misled(anyApprovalCounts), obeysHolds},
		{"windows are ignored", governed, misledOnPolicies(func(p *policy.Policy) { p.Windows = nil }), obeysHolds},
		{"a freeze is ignored", staged, misledOnPolicies(func(p *policy.Policy) { p.Freezes = nil }), obeysHolds},
		{"a stall in the earlier stage is ignored", staged, misledOnStage(func(m *plan.StageMember) { m.Trouble = "" }), obeysHolds},
		{"the earlier stage need not bake", staged, misledOnStage(func(m *plan.StageMember) { m.SettledSince = longAgo }), obeysHolds},
		{"a change need not wait from its own arrival", staged, misled(func(s *plan.Observation) { s.ChangesOnlyVersion = true }), obeysHolds},
		{"an emergency lifts a hold", staged, misled(expediteLiftsHold), obeysHolds},
		{"an emergency covers the next revision too", staged, misled(expediteOutlastsItsRevision), obeysHolds},
		{"an emergency is not heeded", staged, misled(func(s *plan.Observation) { s.Expedited = plan.Approval{} }), converges},
		{"a stall rescues any spec under a restricted policy", stagedStall, misledOnPolicies(func(p *policy.Policy) { p.Restricted = false }), obeysHolds},
		{"no skip is lent", withWorkers, misled(forgetWorkers), repairsIfHeld},
		{"a version is admitted before the skip is taken back", withWorkers, misled(blindOnceApproved), workerOrder},
		{"a MachineSet that was raised gets a skip too", withWorkers, deciding(lendToAll), workerOrder},
		{"no skip is lent while a patch upgrade stands still", patchWithWorkers, deciding(lendOnlyWhileVersionWaits), repairsIfHeld},
		{"a window stops an upgrade that has begun", upgrade + ",start=Immediately", misled(windowStopsUpgrade), converges},
		{"a withdrawn version is not noticed", withTopology, misled(forgetTopology), withdrawnVersion},
		{"a superseded version is not noticed", withTopology, misled(overlookLaterVersion), withdrawnVersion},
		{"a version that is superseded twice passes for a step", withTopology, misled(overlookEdits), withdrawnVersion},
		{"a withdrawn version stays in the spec", withTopology, deciding(neverWithdraw), withdrawnVersion},
		{"the delay is skipped", graceful, misledOnPolicies(func(p *policy.Policy) { p.Removal.Delay = 0 }), gracefulStop},
		{"the stop is skipped", graceful, misledOnPolicies(func(p *policy.Policy) { p.Removal.StopAPIServer = false }), gracefulStop},
		{"the stop is not waited for", graceful, misledOnMachines(takeStopPodForStop), gracefulStop},
		{"the stop does not wait for a safe removal", graceful, overruled("Wait", stopRegardless), gracefulStop},
		{"peers are ignored", governed, misled(func(s *plan.Observation) { s.Fleet.Peers = nil }), obeysHolds},
		{"the soak is skipped", governed, misledOnPolicies(func(p *policy.Policy) { p.Soak = 0 }), obeysHolds},
		{"a hold stops repair", steady, misled(holdStopsRepair), repairsIfHeld},
		{"unknown is taken for healthy", external, misled(unknownIsHealthy), actsOnFacts},
		{"every Machine looks outdated", steady, misledOnMachines(func(m *plan.Machine) { m.MatchesSpec, m.MatchesAdmitted = false, false }), noWaste},
		{"a wait sets no timer", governed, deciding(noTimer), converges},
		{"the record is rewritten for ever", steady, overruled("UpdateAddons", rewriteRecord), converges},

		{"a version that is taken back after the join is not noticed", twoChanges, versionBlind(false), wayBack},
		{"a version that is taken back before the join is not noticed", twoChanges, versionBlind(true), wayBack},
		{"a stall lets a held change roll at the version that was taken back", twoChangesHeld, misled(withdrawnMachineRescues), obeysHolds},
		{"a version change is measured against the admitted revision", single + ",start=WithVersionChange,focus=two-changes", misled(versionChangeFromAdmitted), obeysHolds},
		{"the deadline alone lets an edit through", single + ",start=OnApproval,focus=pauses", misled(deadlineRescues), obeysHolds},
		{"a pause counts as time to join", single + ",start=OnApproval,focus=pauses", misled(func(s *plan.Observation) { s.Resumed = time.Time{} }), obeysHolds},
		{"the time to join runs from creation", single + ",focus=pauses", misledOnMachines(func(m *plan.Machine) { m.Provisioned = m.Created }), keepsQuorum},
		{"a slot is taken without a claim", single + ",start=Immediately,focus=slots", deciding(skipClaim), obeysHolds},
		{"a Machine is created without a stored name", rollout, deciding(skipName), surgeBound},
		{"a create is given up without a wait", single + ",focus=writes", misled(abandonedLongAgo), noLeftovers},
		{"an abandoned create is only forgotten", single + ",focus=writes", deciding(forgetInsteadOfDiscard), noLeftovers},
		{"unknown etcd is taken for external", upgrade + ",focus=unknowns", misled(func(s *plan.Observation) { s.ExternalEtcd = !s.Etcd.Known }), actsOnFacts},
		{"an unknown role is taken for a workload cluster's", upgrade + ",focus=unknowns", misled(unknownIsWorkload), versionSkew},
		{"there is no dry run", "replicas=3,maxSurge=0,spec=reconfigured,focus=unbuildable", overruled("DeleteMachine", noDryRun), rolloutFloor},
		{"a revision with no template is admitted", rollout + ",focus=unbuildable", misled(func(s *plan.Observation) { s.Spec.Unbuildable = "" }), repairsIfHeld},
		{"a missing CA is always made", rollout + ",focus=unbuildable", deciding(alwaysMakeCA), oneInit},
		{"a provider's word that there is no host is taken for proof", single + ",focus=hosts", misled(func(o *plan.Observation) {
			if slices.ContainsFunc(o.Machines, func(m plan.Machine) bool { return m.Hostless && m.Deleting }) {
				o.Etcd.Members = append(o.Etcd.Members, plan.Member{ID: blockerID, Learner: true, BlocksJoins: true})
			}
		}), keepsQuorum},
		{"retries are not counted", "replicas=1,maxSurge=1,spec=never-joins,focus=retries", misledOnMachines(func(m *plan.Machine) { m.Replaces.Retries = 0 }), retryLimit},
		{"only the status remembers init", singleEmpty + ",focus=restores", misled(onlyStatusRemembers), oneInit},
		{"restored Machines are not awaited", upgrade + ",focus=restores", misled(func(s *plan.Observation) { s.Past.LastArrival = longAgo }), awaitsRestore},
		{"the annotation is trusted", approved + ",focus=annotations", choosing(trustAnnotation), witnessed},
		{"every Machine is stamped with the admitted revision", rollout + ",from-upstream,focus=swap", stamping(stampAdmitted), witnessed},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := setupNamed(t, c.setup)
			s.planner = c.planner
			_, found := explore(&s.setup, s.full)
			if found == nil {
				t.Fatal("the fault was not caught")
			}
			if found.invariant != c.breaks {
				t.Fatalf("want invariant %s broken, got:\n%s", c.breaks, found)
			}
			t.Logf("caught by invariant %s after %s", found.invariant, plan.Count(len(found.events), "event"))

			// What is printed has to work as a saved scenario.
			if again := runScenario(t, found.String(), c.planner); again == nil || again.invariant != c.breaks {
				t.Errorf("the trace does not reproduce the violation:\n%s\ngot:\n%v", found, again)
			}
		})
	}
}
