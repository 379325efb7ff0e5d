package plan_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/internal/plan"
)

// cluster is a control plane whose every step succeeds, with a small likeness of Cluster API around it.
type cluster struct {
	parser
	deployments []*deployment
	// lent has the MachineSets that skip the preflight checks.
	lent       map[string]bool
	buildsLeft int
	// refusesWorkerWrites fails every write to a MachineDeployment or a worker, as a conflict would.
	refusesWorkerWrites bool
	log                 []string
}

// template is what a worker is built from. One whose content is "bad" never becomes available.
type template struct{ content, version string }

func (t template) String() string { return t.content + "@" + t.version }

type worker struct {
	name                        string
	template                    template
	available, unhealthy, going bool
}

func (w *worker) String() string {
	if !w.available {
		return w.template.String() + "(down)"
	}
	return w.template.String()
}

type deployment struct {
	name                                          string
	template                                      template
	release                                       plan.Release
	pausedByOwner, fromTopology                   bool
	replicas, topologyReplicas, maxInFlight, made int
	workers                                       []*worker
	// restartsAt is a rollout.after. The story gives the template another content for it.
	restartsAt time.Time
	byHand     bool
}

func (d *deployment) add(t template) *worker {
	d.made++
	d.workers = append(d.workers, &worker{name: fmt.Sprintf("%s-%d", d.name, d.made), template: t})
	return d.workers[len(d.workers)-1]
}

// paused is as the webhook keeps it.
func (d *deployment) paused() bool {
	return d.pausedByOwner || (d.release != plan.Release{} && d.release != plan.Release{Template: d.template.String()})
}

func (d *deployment) isOutdated(w *worker) bool {
	return w.template != d.template && d.restartsAt.IsZero()
}

func (d *deployment) upgrading() bool {
	return slices.ContainsFunc(d.workers, func(w *worker) bool { return w.template.version != d.template.version })
}

func newCluster(t *testing.T, settings []string, body string) *cluster {
	c := &cluster{parser: parser{t: t}, lent: map[string]bool{}}
	c.parse(settings, body)
	if c.s.FromClusterClass {
		c.s.Topology.Version = c.s.Spec.Version
	}
	return c
}

func (c *cluster) say(format string, args ...any) {
	c.log = append(c.log, fmt.Sprintf(format, args...))
}

func (c *cluster) hasSlot() bool { return c.s.Record.Replacement != plan.Replacement{} }

func (c *cluster) setSpec(r plan.Revision) {
	s := &c.s
	s.Spec, s.Changes, s.ChangesOnlyVersion = r, nil, !r.Version.Equals(s.Admitted.Version)
	for i, m := range s.Machines {
		s.Machines[i].MatchesSpec = m.Revision == r.Name
	}
}

// setVersion gives the spec a version. Its revision is named for that, unless a Machine has one with it.
func (c *cluster) setVersion(version string) {
	r := c.revision(version + "@" + version)
	if i := slices.IndexFunc(c.s.Machines, func(m plan.Machine) bool { return m.Version.Equals(r.Version) }); i >= 0 {
		r = c.revision(c.s.Machines[i].Revision + "@" + version)
	}
	c.setSpec(r)
}

func (c *cluster) observe() plan.Observation {
	s := &c.s
	s.Deployments, s.MachineSets, s.VersionFacts.Running = plan.Deployments{}, plan.MachineSets{}, nil
	s.Topology.Upgrading = s.FromClusterClass && !s.Spec.Version.Equals(s.Topology.Version)
	for _, m := range s.Machines {
		s.VersionFacts.Running = append(s.VersionFacts.Running, m.Version)
	}
	for _, d := range c.deployments {
		seen := c.observeDeployment(d)
		s.Deployments.All = append(s.Deployments.All, seen)
		s.Topology.Upgrading = s.Topology.Upgrading || (d.fromTopology && seen.Runs.LT(s.Topology.Version))
	}
	return *s
}

func (c *cluster) observeDeployment(d *deployment) plan.Deployment {
	version := semver.MustParse(d.template.version)
	seen := plan.Deployment{
		Name: d.name, Template: d.template.String(), Release: d.release, LeftToOwner: d.pausedByOwner, Version: version, Runs: version,
		Replicas: d.replicas, Unavailable: max(d.replicas, len(d.workers)), FromTopology: d.fromTopology, MaxInFlight: d.maxInFlight,
		Kubeadm: true,
	}
	if !d.restartsAt.After(c.s.Now) {
		d.restartsAt = time.Time{}
	}
	seen.RestartsAt, seen.ReplacedByHand = d.restartsAt, d.byHand
	if d.fromTopology {
		seen.TopologyReplicas = &d.topologyReplicas
	}
	for _, w := range slices.Backward(d.workers) {
		set := c.countInSet(d, w)
		if d.isOutdated(w) {
			seen.Outdated++
			seen.Runs = slices.MinFunc([]semver.Version{seen.Runs, set.Version}, semver.Version.Compare)
		}
		switch {
		case w.available:
			seen.Unavailable--
		case w.going:
			seen.Remediating++
		case w.unhealthy:
			seen.Unhealthy = append(seen.Unhealthy, plan.UnhealthyWorker{Name: w.name, MachineSet: set.Name, Outdated: d.isOutdated(w)})
		}
	}
	return seen
}

func (c *cluster) countInSet(d *deployment, w *worker) plan.MachineSet {
	sets, name := &c.s.MachineSets.Sets, d.name+"/"+w.template.String()
	i := slices.IndexFunc(*sets, func(set plan.MachineSet) bool { return set.Name == name })
	if i < 0 {
		i = len(*sets)
		*sets = append(*sets, plan.MachineSet{Name: name, Version: semver.MustParse(w.template.version), Kubeadm: true, Deployment: d.name})
	}
	set := &(*sets)[i]
	if set.Replicas++; c.lent[name] {
		set.Skip = plan.SkipLent
	}
	return *set
}

// pass carries out one Decision, and reports whether that changed anything.
func (c *cluster) pass() (plan.Decision, bool) {
	d := plan.Next(c.observe())
	for _, name := range d.Skips.Lend {
		c.say("lends a skip to %s", name)
		c.lent[name] = true
	}
	for _, name := range d.Skips.TakeBack {
		c.say("takes the skip from %s", name)
		delete(c.lent, name)
	}
	for _, deployment := range c.deployments {
		if !c.refusesWorkerWrites {
			c.writeWorkers(deployment, d.Workers)
		}
	}
	if d.Changes() {
		c.sayStep(d)
		c.s = c.s.After(d.Action())
	}
	if d.Withdraw != nil {
		c.say("takes back v%s", c.s.Spec.Version)
		c.s.Record = d.Withdraw.Record
		c.setVersion(d.Withdraw.To[1:])
	}
	return d, d.Changes() || d.ChangesBeside()
}

func (c *cluster) sayStep(d plan.Decision) {
	was, is := c.s.Record, d.Record
	if plan.Does[plan.CreateMachine](d) {
		c.say("builds a control-plane Machine at %s@%s", c.s.Admitted.Name, c.s.Admitted.Version)
		c.buildsLeft--
	}
	if was.Admitted != is.Admitted {
		c.say("admits %s", is.Admitted)
	}
	switch had, has := was.Replacement != (plan.Replacement{}), is.Replacement != (plan.Replacement{}); {
	case has && !had:
		c.say("takes a slot")
	case had && !has:
		c.say("gives the slot back")
	}
}

func (c *cluster) writeWorkers(d *deployment, work plan.WorkerWork) {
	if release, changes := work.Releases[d.name]; changes {
		switch d.release = release; {
		case release.Stopped:
			c.say("stops %s", d.name)
		case release.Template == "":
			c.say("takes %s from the gates", d.name)
		default:
			c.say("releases %s to %s", d.name, release.Template)
		}
	}
	if replicas, scales := work.Scale[d.name]; scales {
		c.say("scales %s to %d", d.name, replicas)
		d.replicas = replicas
	}
	for _, w := range d.workers {
		if slices.Contains(work.Remediate, w.name) {
			c.say("remediates %s", w.name)
			w.going = true
		}
	}
}

// clusterAPI takes one step of Cluster API's, and reports whether there was one.
func (c *cluster) clusterAPI() bool {
	return slices.ContainsFunc(c.deployments, c.keepWorkers) || c.applyTopology() || slices.ContainsFunc(c.deployments, c.rollWorkers)
}

// applyTopology hands down the next minor while the control plane is not upgrading, and then raises one MachineDeployment at a time.
func (c *cluster) applyTopology() bool {
	spec, wanted := c.s.Spec.Version, c.s.Topology.Version
	switch {
	case !c.s.FromClusterClass || slices.ContainsFunc(c.s.Machines, func(m plan.Machine) bool { return m.Version.LT(spec) }):
		return false
	case spec.Minor+1 < wanted.Minor:
		c.setVersion(fmt.Sprintf("1.%d.0", spec.Minor+1))
		return true
	case spec.LT(wanted):
		c.setVersion(wanted.String())
		return true
	case slices.ContainsFunc(c.deployments, func(d *deployment) bool { return d.fromTopology && d.upgrading() }):
		return false
	}
	i := slices.IndexFunc(c.deployments, func(d *deployment) bool { return d.fromTopology && d.template.version != spec.String() })
	if i >= 0 {
		c.deployments[i].template.version = spec.String()
	}
	return i >= 0
}

// keepWorkers does the part of the MachineSets, which no pause stops.
func (c *cluster) keepWorkers(d *deployment) bool {
	for i, w := range d.workers {
		switch {
		case w.going || (w.unhealthy && !d.isOutdated(w)):
			d.workers = slices.Delete(d.workers, i, i+1)
			d.add(w.template)
			return true
		case !w.available && !w.unhealthy && w.template.content != "bad":
			w.available = true
			return true
		}
	}
	if len(d.workers) < d.replicas {
		d.add(d.workers[0].template)
		return true
	}
	return false
}

// rollWorkers surges by one, and builds no worker that is ahead of the control plane.
func (c *cluster) rollWorkers(d *deployment) bool {
	outdated := slices.IndexFunc(d.workers, d.isOutdated)
	down := slices.IndexFunc(d.workers, func(w *worker) bool { return !w.available && d.isOutdated(w) })
	switch {
	case d.paused() || d.byHand || outdated < 0:
		return false
	case len(d.workers) <= d.replicas && semver.MustParse(d.template.version).LTE(c.s.Admitted.Version):
		c.say("Cluster API builds a worker of %s at %s", d.name, d.add(d.template).template)
		c.buildsLeft--
	case len(d.workers) <= d.replicas:
		return false
	case down >= 0:
		d.workers = slices.Delete(d.workers, down, down+1)
	case slices.ContainsFunc(d.workers, func(w *worker) bool { return !w.available }):
		return false
	default:
		d.workers = slices.Delete(d.workers, outdated, outdated+1)
	}
	return true
}
