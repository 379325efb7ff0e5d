package model

import (
	"slices"
	"testing"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/versions"
)

// misled is a planner that takes a distorted Observation for the real one.
func misled(distort func(*plan.Observation)) planner {
	return func(s plan.Observation) plan.Step {
		distort(&s)
		return plan.Next(s)
	}
}

func misledOnMachines(distort func(*plan.Machine)) planner {
	return misled(func(s *plan.Observation) {
		for i := range s.Machines {
			distort(&s.Machines[i])
		}
	})
}

// overruled is a planner whose steps of one kind are replaced.
func overruled(action plan.Action, instead func(plan.Observation, plan.Step) plan.Step) planner {
	return func(s plan.Observation) plan.Step {
		step := plan.Next(s)
		if step.Action == action {
			return instead(s, step)
		}
		return step
	}
}

// olderMembersAlive spares the newest member, so that the mistake shows in a quorum and not in the choice of a leader.
func olderMembersAlive(s *plan.Observation) {
	for i := range len(s.Etcd.Members) - 1 {
		s.Etcd.Members[i].Alive = true
	}
}

func removeRegardless(s plan.Observation, step plan.Step) plan.Step {
	if i := slices.IndexFunc(s.Machines, func(m plan.Machine) bool { return m.Drained }); i >= 0 && step.Reason == plan.WaitingForQuorum {
		member, _ := s.Etcd.MemberOn(s.Machines[i].Node)
		return plan.Step{Action: plan.RemoveMember, Member: member.ID}
	}
	return step
}

func unknownIsHealthy(s *plan.Observation) {
	if s.Initialized && !s.Reachable {
		s.Reachable, s.KubeadmConfig = true, plan.ConfigSynced
		for i := range s.Machines {
			s.Machines[i].Components, s.Machines[i].NodeReady = plan.Healthy, plan.Healthy
		}
	}
}

func anyApprovalCounts(s *plan.Observation) {
	if s.Approved != original.String() {
		s.Approved = s.Spec.Name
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

func noWindows(s *plan.Observation) {
	for i := range s.Fleet.Policies {
		s.Fleet.Policies[i].Windows = nil
	}
}

func noSoak(s *plan.Observation) {
	for i := range s.Fleet.Policies {
		s.Fleet.Policies[i].Soak = 0
	}
}

func holdStopsRepair(s *plan.Observation) {
	for i := range s.Machines {
		s.Machines[i].NeedsRemediation = s.Machines[i].NeedsRemediation && s.Holds == nil
	}
}

func releaseInstead(s plan.Observation, step plan.Step) plan.Step {
	if i := slices.IndexFunc(s.Machines, func(m plan.Machine) bool { return m.Drained }); i >= 0 {
		return plan.Step{Action: plan.ReleaseHook, Machine: s.Machines[i].Name}
	}
	return step
}

func removeAnyStray(s plan.Observation, step plan.Step) plan.Step {
	if strays := s.StrayMembers(); len(strays) > 0 {
		return plan.Step{Action: plan.RemoveMember, Member: strays[0].ID, Via: s.Etcd.Members[0].Name}
	}
	return step
}

func addonsWhileWaiting(s plan.Observation, step plan.Step) plan.Step {
	if s.Reachable {
		step.Action = plan.UpdateAddons
	}
	return step
}

func noTimer(_ plan.Observation, step plan.Step) plan.Step {
	return plan.Step{Action: plan.Wait, Message: step.Message}
}

func rewriteRecord(s plan.Observation, _ plan.Step) plan.Step {
	return plan.Step{Action: plan.UpdateRecord, Record: s.Record}
}

// TestFaultyPlannersAreCaught shows that the checker can fail, and for the right reason.
func TestFaultyPlannersAreCaught(t *testing.T) {
	steady := setup{replicas: 3, maxSurge: 1}
	rollout := setup{replicas: 3, maxSurge: 1, spec: reconfigured}
	upgrade := setup{replicas: 3, maxSurge: 1, spec: upgraded}
	external := setup{replicas: 3, maxSurge: 1, spec: reconfigured, externalEtcd: true}
	governed := setup{replicas: 3, maxSurge: 1, spec: reconfigured, start: v1alpha1.StartImmediately}
	approved := setup{replicas: 3, maxSurge: 1, spec: reconfigured, start: v1alpha1.StartOnApproval}
	badNodes := setup{replicas: 3, maxSurge: 1, spec: neverReady, noHealthCheck: true}
	empty := setup{replicas: 3, maxSurge: 1, fromNothing: true}

	for _, c := range []struct {
		name   string
		setup  setup
		next   planner
		breaks invariant
	}{
		{"a stale cache hides the new Machine", rollout, misled(newMachineUnseen), surgeBound},
		{"maxSurge is read as 0", rollout, misled(func(s *plan.Observation) { s.MaxSurge = 0 }), rolloutFloor},
		{"a Machine is created while another joins", empty, overruled(plan.Wait, func(s plan.Observation, step plan.Step) plan.Step {
			if step.Reason == plan.WaitingForJoin {
				step.Action = plan.CreateMachine
			}
			return step
		}), oneChange},
		{"there is no quorum check", steady, overruled(plan.Wait, removeRegardless), keepsQuorum},
		{"a listed member counts as alive", steady, misled(olderMembersAlive), keepsQuorum},
		{"a joining Machine's member is taken for a stray", rollout, overruled(plan.Wait, removeAnyStray), removalCause},
		{"the leader is not moved", rollout, misled(func(s *plan.Observation) { s.Etcd.Leader = 0 }), removalCause},
		{"the drain is not awaited", rollout, misledOnMachines(func(m *plan.Machine) { m.Drained = m.Deleting }), removalCause},
		{"the hook is released early", rollout, overruled(plan.RemoveMember, releaseInstead), hookOrder},
		{"Node readiness is ignored", badNodes, misledOnMachines(func(m *plan.Machine) { m.NodeReady = plan.Healthy }), readyNodes},
		{"a second Machine runs init", empty, overruled(plan.CreateMachine, func(_ plan.Observation, step plan.Step) plan.Step {
			step.Action = plan.CreateInitMachine
			return step
		}), oneInit},
		{"kubeadm-config is not synced", rollout, misled(driftUnseen), configMatches},
		{"add-ons are updated early", upgrade, overruled(plan.Wait, addonsWhileWaiting), versionSkew},
		{"versions are not judged", upgrade, misled(func(s *plan.Observation) { s.VersionFacts.Running = nil }), versionSkew},
		{"a blocked minor is judged only on admission", upgrade, misled(func(s *plan.Observation) {
			if s.Admitted.Name == s.Spec.Name {
				s.VersionFacts.Role = versions.Workload
			}
		}), blockedVersion},
		{"a hold is ignored", rollout, misled(func(s *plan.Observation) { s.Holds = nil }), obeysHolds},
		{"a stale approval is accepted", approved, misled(anyApprovalCounts), obeysHolds},
		{"windows are ignored", governed, misled(noWindows), obeysHolds},
		{"peers are ignored", governed, misled(func(s *plan.Observation) { s.Fleet.Peers = nil }), obeysHolds},
		{"the soak is skipped", governed, misled(noSoak), obeysHolds},
		{"a hold stops repair", steady, misled(holdStopsRepair), repairsIfHeld},
		{"unknown is taken for healthy", external, misled(unknownIsHealthy), actsOnFacts},
		{"every Machine looks outdated", steady, misledOnMachines(func(m *plan.Machine) { m.MatchesSpec, m.MatchesAdmitted = false, false }), noWaste},
		{"a wait sets no timer", governed, overruled(plan.Wait, noTimer), converges},
		{"the record is rewritten for ever", steady, overruled(plan.UpdateAddons, rewriteRecord), converges},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.setup.next = c.next
			_, found := explore(&c.setup, 2)
			if found == nil {
				t.Fatal("the fault was not caught")
			}
			if found.invariant != c.breaks {
				t.Fatalf("want invariant %s broken, got:\n%s", c.breaks, found)
			}
			t.Logf("caught by invariant %s after %s", found.invariant, plan.Count(len(found.events), "event"))

			// What is printed has to work as a saved scenario.
			if again := runScenario(t, found.String(), c.next); again == nil || again.invariant != c.breaks {
				t.Errorf("the trace does not reproduce the violation:\n%s\ngot:\n%v", found, again)
			}
		})
	}
}
