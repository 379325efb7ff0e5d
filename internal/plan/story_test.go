package plan_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// tellStory runs a scenario in a cluster with workers and perhaps a topology. Beside the usual lines it has one for each
// MachineDeployment, and then lines that begin with "then". Each of those is something that a person does, after which
// Keelson and Cluster API work until both rest, or until builds=N Machines have been made.
func tellStory(t *testing.T, settings []string, body string) string {
	var usual string
	var own [][]string
	for line := range strings.Lines(body) {
		if fields := strings.Fields(line); fields[0] == "deployment" || fields[0] == "then" {
			own = append(own, fields)
		} else {
			usual += line
		}
	}
	c := newCluster(t, settings, usual)
	for _, fields := range own {
		if fields[0] == "deployment" {
			c.addDeployment(fields[1], fields[2:])
			continue
		}
		c.say("> %s", strings.Join(fields, " "))
		c.happen(fields[1:])
		c.work()
	}
	return strings.Join(c.log, "\n")
}

func (c *cluster) addDeployment(name string, line []string) {
	d := &deployment{name: name, template: template{"X", c.s.Admitted.Version.String()}, replicas: 2, maxInFlight: math.MaxInt}
	d.fromTopology = c.s.Topology.Version.Major != 0
	c.apply(line, words{
		"replicas":      func(v string) { d.replicas = c.number(v) },
		"max-in-flight": func(v string) { d.maxInFlight = c.number(v) },
		"runs":          func(v string) { d.template.version = c.revision("@" + v).Version.String() },
		"by-hand":       func(string) { d.byHand = true },
		"bad":           func(string) { d.template.content = "bad" },
		"own":           func(string) { d.fromTopology = false },
	})
	for d.topologyReplicas = d.replicas; len(d.workers) < d.replicas; {
		d.add(d.template).available = d.template.content != "bad"
	}
	if c.s.GatesWorkers() {
		d.release.Template = d.template.String()
	}
	c.deployments = append(c.deployments, d)
}

// happen does what the words say. One about a MachineDeployment has the value NAME or NAME:VALUE.
func (c *cluster) happen(line []string) {
	s := &c.s
	on := func(change func(d *deployment, value string)) func(string) {
		return func(v string) {
			name, value, _ := strings.Cut(v, ":")
			change(c.deployments[slices.IndexFunc(c.deployments, func(d *deployment) bool { return d.name == name })], value)
		}
	}
	pending := func() plan.Approval { return plan.Approval{Revision: s.Record.Pending, Given: s.Now} }
	c.buildsLeft = math.MaxInt
	c.apply(line, words{
		"builds":   func(v string) { c.buildsLeft = c.number(v) },
		"wait":     func(v string) { s.Now = s.Now.Add(c.duration(v)) },
		"approve":  func(string) { s.Approved = pending() },
		"expedite": func(string) { s.Expedited = pending() },
		"hold":     func(string) { s.Holds = []plan.Hold{{Reason: "wait"}} },
		"resume":   func(string) { s.Holds = nil },
		"freeze": func(v string) {
			s.Fleet.Policies[0].Freezes = []policy.Freeze{{From: s.Now, Until: s.Now.Add(c.duration(v))}}
		},
		"no-policy":  func(string) { s.Fleet.Policies = nil },
		"no-peers":   func(string) { s.Fleet.Peers = nil },
		"stage-runs": func(v string) { s.Fleet.Stages[0].Members[0].Version = c.revision("@" + v).Version },
		"reachable":  func(v string) { s.Reachable = v != "no" },
		"unsettled":  func(v string) { s.Topology.Unsettled = v },
		"spec":       func(v string) { c.setSpec(c.revision(v)) },
		"topology":   func(v string) { s.Topology.Version = c.revision("@" + v).Version },
		"template":   on(func(d *deployment, v string) { d.template.content = v }),
		"restart": on(func(d *deployment, v string) {
			d.template.content, d.restartsAt = "restarted", s.Now.Add(c.duration(v))
		}),
		"raise":   on(func(d *deployment, v string) { d.template.version = c.revision("@" + v).Version.String() }),
		"scale":   on(func(d *deployment, v string) { d.topologyReplicas = c.number(v) }),
		"pause":   on(func(d *deployment, _ string) { d.pausedByOwner = true }),
		"unpause": on(func(d *deployment, _ string) { d.pausedByOwner = false }),
		"unhealthy": on(func(d *deployment, v string) {
			for _, w := range d.workers[:c.number(cmp.Or(v, "1"))] {
				w.unhealthy, w.available = true, false
			}
		}),
	})
}

// work lets Keelson act until it rests, then Cluster API take one step, and so on. A wait of a few seconds passes.
func (c *cluster) work() {
	const mostRounds, moment = 400, 5 * time.Second
	for range mostRounds {
		d, acted := c.pass()
		switch {
		case c.buildsLeft <= 0:
			return
		case acted || c.clusterAPI():
		case d.Why().Reason == plan.WaitingForTopology && !d.Until.IsZero() && d.Until.Sub(c.s.Now) <= moment:
			c.say("%s", d.Why().Message)
			c.s.Now = d.Until
		default:
			c.sayRest(d)
			return
		}
	}
	c.t.Fatalf("the cluster never comes to rest:\n%s", strings.Join(c.log, "\n"))
}

func (c *cluster) sayRest(d plan.Decision) {
	state := "=> " + string(d.Phase())
	if c.hasSlot() {
		state += ", with a slot"
	}
	for _, deployment := range c.deployments {
		state += fmt.Sprintf(", %s has %v", deployment.name, deployment.workers)
	}
	c.say("%s", state)
	if d.Held != nil {
		c.say("held %s: %s", d.Held.Reason, d.Held.Pending)
	} else if d.Why().Reason != plan.Settled {
		c.say("%s", d.Why().Message)
	}
	if d.Stalled != "" {
		c.say("stalled: %s", d.Stalled)
	}
}
