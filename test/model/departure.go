package model

import (
	"time"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// In a graceful setup the policy asks for a delay and for the stop of a leaving Machine's API server.

// departure is how far a deleting Machine has come in that.
type departure struct {
	// justDeleted lasts from its deletion until time passes.
	justDeleted bool
	// hasStopPod is true while that Pod exists. It may never run, as with an image that cannot be pulled.
	hasStopPod bool
	// apiStopped does not show in the Machine's Pods, since its kubelet can report no more.
	apiStopped bool
}

// stop is the stored plan.Stop.
type stop struct {
	id     uint8
	lapsed bool
}

func (s stop) planned() plan.Stop {
	if s.id == 0 {
		return plan.Stop{}
	}
	// Past the time for the stop itself, and within that for deleting its Pod.
	started := justNow
	if s.lapsed {
		started = now.Add(-3 * time.Minute)
	}
	return plan.Stop{Machine: machineNames[s.id], Started: started}
}

func stopOf(planned plan.Stop) stop {
	return stop{id: idOf(planned.Machine), lapsed: planned.Machine != "" && planned.Started.Before(justNow)}
}

// observeDepartures adds to an Observation that has its policy and its Machines.
func (w *world) observeDepartures(seen *plan.Observation) {
	seen.HasNodeHelper = true
	for i := range seen.Fleet.Policies {
		seen.Fleet.Policies[i].Removal = policy.Removal{Delay: time.Minute, StopAPIServer: true}
	}
	for i := range seen.Machines {
		planned, m := &seen.Machines[i], w.byID(idOf(seen.Machines[i].Name))
		if planned.DeletingSince = when(m.justDeleted); !seen.Reachable || !seen.AsksAboutAPIServer(*planned) {
			continue
		}
		if planned.StopPod.Exists = m.hasStopPod; m.ailment != hostDown {
			planned.APIServer = health(!m.apiStopped)
		}
	}
}

func (v *moves) stopEvents(i int, m machine) {
	if m.hasStopPod && !m.apiStopped && m.ailment != hostDown {
		v.on(possible, i, "has its API server stopped", func(m *machine) { m.apiStopped = true })
	}
}

func (v *moves) checkStop(m machine) {
	w := &v.from
	v.forbid(m.life != drained, gracefulStop, "the Machine is not drained")
	v.forbid(m.justDeleted, gracefulStop, "the delay is not over")
	v.forbid(m.leader, gracefulStop, "its member leads etcd")
	v.forbid(w.record.stop.id != m.id, gracefulStop, "the stop is not on record")
	v.forbid(!v.externalEtcd && !w.quorumWithout(m.id), gracefulStop, "its member could not be removed")
	v.forbid(!w.has(func(o machine) bool { return o.id != m.id && o.life < released && o.serves() && !o.hasStopPod }), gracefulStop, "no working API server would be left")
}

// checkDeparture judges the step that ends a Machine's API server, if that still runs.
func (v *moves) checkDeparture(m machine) {
	w := &v.from
	v.forbid(m.hasStopPod, gracefulStop, "its Pod is left behind")
	if v.graceful && w.obstacles&policyUnreadable == 0 && m.life == drained && m.serves() {
		othersStop := w.has(func(o machine) bool { return o.id == w.record.stop.id && o.id != m.id })
		v.forbid(m.justDeleted, gracefulStop, "the delay is not over")
		v.forbid(!w.record.stop.lapsed && !othersStop, gracefulStop, "its API server still runs, and has not had its time to stop")
	}
}
