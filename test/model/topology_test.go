package model

import "github.com/keelson/keelson/internal/plan"

func forgetTopology(s *plan.Observation) { s.Topology = plan.Topology{} }

// overlookLaterVersion notices a topology that goes back, and takes any other for the end of the same upgrade.
func overlookLaterVersion(s *plan.Observation) {
	if s.Topology.Version.GT(s.Spec.Version) {
		s.Topology.Version = s.Spec.Version
	}
}

// overlookEdits takes a version that comes a second time for a planned step, even if the owner asked for it in between.
func overlookEdits(s *plan.Observation) {
	if s.Record.Withdrawn != (plan.Withdrawal{}) {
		s.Record.Withdrawn.Generation = s.Topology.Generation
	}
}

func neverWithdraw(s plan.Observation) plan.Decision {
	d := plan.Next(s)
	d.Withdraw = nil
	return d
}

// windowStopsUpgrade treats a closed window as a hold.
func windowStopsUpgrade(s *plan.Observation) {
	if len(s.Fleet.Policies) > 0 && !s.Fleet.Policies[0].Open(s.Now) {
		s.Holds = changeFreeze
	}
}

func lendOnlyWhileVersionWaits(s plan.Observation) plan.Decision {
	d := plan.Next(s)
	if !s.VersionWaits() {
		d.Skips.Lend = nil
	}
	return d
}
