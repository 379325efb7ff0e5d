package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/keelson/keelson/internal/policy"
)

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
	return m.Hooked && m.Node != "" && (o.Record.Stop.Machine == m.Name || (m.Drained && policy.RemovalOf(o.Fleet.Policies).StopAPIServer))
}

// stopped reports whether a Machine's API server has been stopped, or may be at any moment, if only by a Pod whose create
// is late. Its own Pods go on looking Ready, because its kubelet reports through that same API server.
func (o *Observation) stopped(m Machine) bool {
	return o.Record.Stop.Machine == m.Name
}

// depart returns the steps that keep clients from noticing a Machine's end, and then the final one, which ends its API
// server in any case. It must be called only while the cluster can spare the Machine, since a stop cannot be undone.
func (o *Observation) depart(m Machine, final *Step) *Step {
	if m.Node == "" {
		return final
	}
	removal, begun := policy.RemovalOf(o.Fleet.Policies), o.Record.Stop.Machine == m.Name
	// A deletion's time is stored in whole seconds.
	if until := m.DeletingSince.Add(removal.Delay + time.Second); removal.Delay > 0 && !begun && o.Now.Before(until) {
		return departing(wait(WaitingForRemovalDelay, "Waiting until %s, so that load balancers stop sending requests to Machine %s", utc(until), m.Name).until(until))
	}
	var failure string
	switch {
	case begun:
		var step *Step
		if step, failure = o.continueStop(m); step != nil {
			return departing(step)
		}
	case !removal.StopAPIServer, m.APIServer == Unhealthy:
	case !o.HasNodeHelper:
		failure = "the manager has no --node-helper-image"
	case m.APIServer == Unknown && m.NodeReady != Healthy:
		failure = "its node does not answer"
	case o.stopsAnother(m):
		failure = "that of Machine " + o.Record.Stop.Machine + " is being stopped"
	default:
		return stopAPIServer(m)
	}
	if failure != "" {
		final.Caveat = fmt.Sprintf("Machine %s goes without a graceful stop of its API server, so some requests may fail: %s", m.Name, failure)
	}
	return final
}

// continueStop returns the next step of a stop that is on record. Once there is none, failure says why it did not work.
func (o *Observation) continueStop(m Machine) (step *Step, failure string) {
	deadline := o.stopDeadline()
	gone, inTime := m.APIServer == Unhealthy, o.Now.Before(deadline)
	if !gone {
		failure = fmt.Sprintf("it was not seen to stop within %s, for which earlier events give the cause", stopPatience)
	}
	switch {
	// The last try must have landed by the deadline, if it ever does.
	case !gone && !m.StopPod.Exists && o.Now.Before(deadline.Add(-lateWrite)):
		return stopAPIServer(m).until(deadline), ""
	case !gone && inTime && m.StopPod.Problem != "":
		return poll(WaitingForAPIServerStop, "Waiting for the API server of Machine %s to stop: the Pod that stops it reports %q", m.Name, m.StopPod.Problem).until(deadline), ""
	case !gone && inTime:
		return poll(WaitingForAPIServerStop, "Waiting for the API server of Machine %s to stop", m.Name).until(deadline), ""
	}
	return o.clearStopPod(m), failure
}

// clearStopPod deletes a Pod that is of no more use. One whose deletion is refused for good goes with its Node.
func (o *Observation) clearStopPod(m Machine) *Step {
	if m.StopPod.Exists && o.Now.Before(o.stopDeadline().Add(stopPatience)) {
		return deleteStopPod(m, "its work is over")
	}
	return nil
}

// stopDeadline is long past if no stop is on record.
func (o *Observation) stopDeadline() time.Time { return o.Record.Stop.Started.Add(stopPatience) }

// callOffStop takes back a stop that has yet to happen, from a Machine that the cluster can no longer spare.
func (o *Observation) callOffStop(m Machine, blocked *Step) *Step {
	if blocked != nil && m.StopPod.Exists && m.APIServer != Unhealthy {
		return deleteStopPod(m, "the cluster cannot spare that Machine any more")
	}
	return blocked
}

func (o *Observation) stopsAnother(m Machine) bool {
	return slices.ContainsFunc(o.Machines, func(other Machine) bool { return other.Name != m.Name && other.Hooked && o.stopped(other) })
}

// keepStop puts a stop on record before its Pod is made, and takes it off once its Machine has gone. A Machine that
// has to stay counts as working again once no Pod can stop its API server any more.
func (o *Observation) keepStop(record *Record, step *Step) {
	m, leaving := find(o.Machines, func(m Machine) bool { return m.Name == record.Stop.Machine && m.Deleting })
	calledOff := m.APIServer == Healthy && !m.StopPod.Exists && !o.Now.Before(o.stopDeadline()) && step.Action == Wait
	if !leaving || calledOff {
		record.Stop = Stop{}
	}
	if step.Action == StopAPIServer && record.Stop.Machine != step.Machine {
		record.Stop = Stop{Machine: step.Machine, Started: o.second()}
	}
}

func stopAPIServer(m Machine) *Step {
	step := act(StopAPIServer, MachineDeleting, "Stopping the API server of Machine "+m.Name)
	step.Machine = m.Name
	return step
}

func deleteStopPod(m Machine, because string) *Step {
	step := act(DeleteStopPod, MachineDeleting, fmt.Sprintf("Deleting the Pod that stops the API server of Machine %s: %s", m.Name, because))
	step.Machine = m.Name
	return step
}

func departing(step *Step) *Step {
	step.departs = true
	return step
}
