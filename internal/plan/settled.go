package plan

import (
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"
)

// A member of a stage keeps a clock of how long it has been settled, and a short history of the versions that it has had.

const (
	settledVersionsKept = 8
	// workersPatience is how long workers may be unavailable before the clock stops. An autoscaler makes them so all day.
	workersPatience = 15 * time.Minute
	// settlingPoll is the time between two looks at workers that keep the clock from starting.
	settlingPoll = 15 * time.Second
)

// WorkersReport is what a Cluster's conditions say of all its workers. Nothing else shows those of its MachinePools.
type WorkersReport struct {
	Outdated bool
	// UnavailableSince is zero unless too few are available.
	UnavailableSince time.Time
}

// SettledOn has the last versions of a control plane, the latest first, each with the longest time for which it was settled on it.
// It is text, such as "1.33.6=0s 1.33.5=26h0m0s", so that a Record can be compared.
type SettledOn string

func settledKey(version semver.Version) string {
	version.Build = nil
	return version.String() + "="
}

// longest returns the time for a version, and whether the control plane is known to have had that version at all.
func (s SettledOn) longest(version semver.Version) (longest time.Duration, ran bool) {
	key := settledKey(version)
	for entry := range strings.FieldsSeq(string(s)) {
		if text, found := strings.CutPrefix(entry, key); found {
			longest, _ = time.ParseDuration(text) // One that does not parse vouches for nothing.
			return longest, true
		}
	}
	return 0, false
}

func (s SettledOn) with(version semver.Version, longest time.Duration) SettledOn {
	key := settledKey(version)
	others := filter(strings.Fields(string(s)), func(entry string) bool { return !strings.HasPrefix(entry, key) })
	entries := append([]string{key + longest.String()}, others...)
	return SettledOn(strings.Join(entries[:min(len(entries), settledVersionsKept)], " "))
}

// keepSettled starts and stops the clock. When a change stops it, its time goes into the history. When a failure does,
// the version loses the time that it had, since the failure may be that version's doing.
func (o *Observation) keepSettled(p *pass) {
	record, version := &p.Record, o.Admitted.Version
	current := !slices.ContainsFunc(p.Machines, Verdict.Outdated) && record.Pending == "" && !p.Rolling
	patienceEnds := o.WorkersReport.UnavailableSince.Add(workersPatience)
	workersFail := !o.WorkersReport.UnavailableSince.IsZero() && !o.Now.Before(patienceEnds)
	p.Until = o.earliest(p.Until, patienceEnds)

	switch {
	case o.seenUnavailable() || workersFail:
		record.Settled, record.SettledOn = Since{}, record.SettledOn.with(version, 0)
	case !current || o.workersOutdated() || (record.Settled != Since{} && record.Settled.Revision != record.Admitted):
		longest, _ := record.SettledOn.longest(version)
		if record.Settled.Revision == o.Admitted.Name {
			longest = max(longest, o.second().Sub(record.Settled.Time))
		}
		record.Settled, record.SettledOn = Since{}, record.SettledOn.with(version, longest)
	case record.Settled != Since{}:
		// A manager that has just started, here or after a move, has seen nothing yet. That stops no clock.
	case o.available() && len(o.Machines) >= o.Replicas && o.workersReady():
		record.Settled = Since{Revision: record.Admitted, Time: o.second()}
	}
	if current && record.Settled == (Since{}) && (o.workersOutdated() || !o.workersReady()) {
		// The end of a MachineDeployment's rollout need not show in anything that wakes the loop.
		p.Until = o.earliest(p.Until, o.Now.Add(settlingPoll))
	}
}

// workersOutdated reports whether some worker is still to be replaced, which includes those that a topology has yet to upgrade.
func (o *Observation) workersOutdated() bool {
	return o.WorkersReport.Outdated || o.Topology.Upgrading || slices.ContainsFunc(o.Deployments.All, func(d Deployment) bool {
		return d.Outdated > 0 || (d.FromTopology && d.Version.LT(o.Admitted.Version))
	})
}

func (o *Observation) workersReady() bool {
	return o.Deployments.Problem == "" && o.WorkersReport.UnavailableSince.IsZero() &&
		!slices.ContainsFunc(o.Deployments.All, func(d Deployment) bool { return d.Unavailable > 0 })
}

// seenUnavailable gives a silent cluster a minute, in which a manager that has just started makes its connection,
// or a tunnel to etcd comes back.
func (o *Observation) seenUnavailable() bool {
	longSilent := o.LastOutage.Reason != "" && o.Now.Sub(o.LastOutage.Since) > time.Minute
	return !o.available() && (o.inContact() || o.Etcd.isLeaderless() || longSilent)
}
