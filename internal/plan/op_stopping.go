package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/internal/policy"
)

// stopping ends a leaving Machine's API server gracefully, if a policy asks for that. A stop cannot be undone, and only deletion
// knows when the cluster can spare the Machine. So this operation has no step until deletion calls depart.
type stopping struct{ base }

// StopAPIServer creates the Pod that stops a Machine's API server.
type StopAPIServer struct{ Machine, Node string }

func (a StopAPIServer) assume(o *Observation) {
	m := o.machineToChange(a.Machine)
	m.StopPod.Exists, m.APIServer = true, Unhealthy
}

// DeleteStopPod deletes that Pod.
type DeleteStopPod struct{ Machine string }

func (a DeleteStopPod) assume(o *Observation) { o.machineToChange(a.Machine).StopPod.Exists = false }

// stopPatience is how long the stop of an API server may take: an image to pull, and the 30 s that its Pod has to end.
const stopPatience = 2 * time.Minute

// Stop is the stop of a leaving Machine's API server. The zero value is none.
type Stop struct {
	Machine string    `json:"machine"`
	Started time.Time `json:"started"`
}

// StopPod is the Pod that stops a Machine's API server.
type StopPod struct {
	Exists bool
	// Problem is the kubelet's reason why it does not run, if it has given one.
	Problem string
}

// AsksAboutAPIServer reports whether the planner needs a Machine's APIServer and StopPod, which cost requests to find out.
func (o *Observation) AsksAboutAPIServer(m Machine) bool {
	return m.Hooked && m.Node != "" && (o.stopped(m) || (m.Drained && policy.RemovalOf(o.Fleet.Policies).StopAPIServer))
}

// stopped reports whether a Machine's API server has been stopped, or may be at any moment, if only by a Pod whose create
// is late. Its own Pods go on looking Ready, because its kubelet reports through that same API server.
func (o *Observation) stopped(m Machine) bool {
	return o.Record.Stop.Machine == m.Name
}

// depart returns the steps that keep clients from noticing a Machine's end, and then the final one, which ends its API
// server in any case. It must be called only while the cluster can spare the Machine, since a stop cannot be undone.
func (o stopping) depart(m Machine, final *Do) Step {
	if m.Node == "" {
		return final
	}
	if o.stopped(m) {
		return o.continueStop(m, final)
	}
	removal := policy.RemovalOf(o.Fleet.Policies)
	// A deletion's time is stored in whole seconds.
	delayEnds := m.DeletingSince.Add(removal.Delay + time.Second)
	switch {
	case removal.Delay > 0 && o.Now.Before(delayEnds):
		const format = "Waiting until %s, so that load balancers stop sending requests to Machine %s"
		return departing(wait(WaitingForRemovalDelay, format, utc(delayEnds), m.Name).until(delayEnds))
	case !removal.StopAPIServer, m.APIServer == Unhealthy:
		return final
	case !o.HasNodeHelper:
		return ungraceful(final, m, "the manager has no --node-helper-image")
	case m.APIServer == Unknown && m.NodeReady != Healthy:
		return ungraceful(final, m, "its node does not answer")
	case slices.ContainsFunc(o.Machines, func(other Machine) bool { return other.Hooked && o.stopped(other) }):
		return ungraceful(final, m, "that of Machine "+o.Record.Stop.Machine+" is being stopped")
	}
	return stopAPIServer(m)
}

// continueStop returns the next step of a stop that is on record.
func (o stopping) continueStop(m Machine, final *Do) Step {
	switch deadline := o.deadline(); {
	case m.APIServer == Unhealthy:
	case !o.Now.Before(deadline):
		final = ungraceful(final, m, fmt.Sprintf("it was not seen to stop within %s, for which earlier events give the cause", stopPatience))
	// The last try must have landed by the deadline, if it ever does.
	case !m.StopPod.Exists && o.Now.Before(deadline.Add(-lateWrite)):
		return stopAPIServer(m)
	default:
		blocked := poll(WaitingForAPIServerStop, "Waiting for the API server of Machine %s to stop", m.Name).until(deadline)
		if m.StopPod.Problem != "" {
			blocked.Message += fmt.Sprintf(": the Pod that stops it reports %q", m.StopPod.Problem)
		}
		return departing(blocked)
	}
	return cmp.Or(o.clearPod(m), final)
}

// clearPod deletes a Pod that is of no more use. One whose deletion is refused for good goes with its Node.
func (o stopping) clearPod(m Machine) *Do {
	if m.StopPod.Exists && o.Now.Before(o.deadline().Add(stopPatience)) {
		return deleteStopPod(m, "its work is over")
	}
	return nil
}

// deadline is long past if no stop is on record.
func (o stopping) deadline() time.Time { return o.Record.Stop.Started.Add(stopPatience) }

func (o stopping) nextTime(*pass) time.Time { return o.deadline() }

// callOffIfNeeded returns nil if the cluster can spare a Machine. Otherwise it takes back a stop that has yet to happen, and then waits.
func (o stopping) callOffIfNeeded(m Machine) Step {
	blocked := o.cannotSpare(m)
	if blocked != nil && m.StopPod.Exists && m.APIServer != Unhealthy {
		return deleteStopPod(m, "the cluster cannot spare that Machine any more")
	}
	return blocked.orElse(nil)
}

// keep puts a stop on record before its Pod is made, and takes it off once its Machine has gone. A Machine that
// has to stay counts as working again once no Pod can stop its API server any more.
func (o stopping) keep(p *pass) {
	m, _ := o.MachineNamed(p.Record.Stop.Machine)
	calledOff := m.APIServer == Healthy && !m.StopPod.Exists && !o.Now.Before(o.deadline()) && p.Waits()
	if !m.Deleting || calledOff {
		p.Record.Stop = Stop{}
	}
	if stop, stops := p.Action().(StopAPIServer); stops && p.Record.Stop.Machine != stop.Machine {
		p.Record.Stop = Stop{Machine: stop.Machine, Started: o.second()}
	}
}

func stopAPIServer(m Machine) *Do {
	return do(StopAPIServer{m.Name, m.Node}, MachineDeleting, "Stopping the API server of Machine %s", m.Name)
}

func deleteStopPod(m Machine, because string) *Do {
	return do(DeleteStopPod{m.Name}, MachineDeleting, "Deleting the Pod that stops the API server of Machine %s: %s", m.Name, because)
}

func ungraceful(final *Do, m Machine, because string) *Do {
	const format = "Machine %s goes without a graceful stop of its API server, so some requests may fail: %s"
	final.Caveat = Caveat{"APIServerNotStopped", fmt.Sprintf(format, m.Name, because)}
	return final
}

func departing(blocked *Wait) *Wait {
	blocked.departing = true
	return blocked
}
