package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keelson/keelson/internal/plan"
)

// TestGatedWorkersInRandomStories has three clusters share one slot. Their owners, Keelson and Cluster API take turns in any
// order, and a write to the workers may fail. Each Decision is judged, and in the end every gate opens.
func TestGatedWorkersInRandomStories(t *testing.T) {
	const stories, turns = 150, 400
	for seed := range uint64(stories) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f := newFleet(t, seed)
			for range turns {
				f.takeTurn(f.clusters[f.random.IntN(len(f.clusters))])
			}
			f.finish()
		})
	}
}

type fleet struct {
	t        *testing.T
	random   *rand.Rand
	clusters []*cluster
	// approved has the content that each MachineDeployment had at its cluster's last approval. It is nil if none is needed.
	approved map[*deployment]string
	edits    int
}

func newFleet(t *testing.T, seed uint64) *fleet {
	f := &fleet{t: t, random: rand.New(rand.NewPCG(seed, 0))}
	policy := "policy p workers max=1" + []string{"", " opens=11", " start=OnApproval"}[seed%3]
	if strings.HasSuffix(policy, "OnApproval") {
		f.approved = map[*deployment]string{}
	}
	for i, settings := range []string{"replicas=1", "replicas=1 class", "replicas=1 class"} {
		c := newCluster(t, strings.Fields(settings), "a\n"+policy)
		c.s.Name = fmt.Sprint("ns/", i)
		c.addDeployment("md", []string{"replicas=3", "max-in-flight=1"})
		c.addDeployment("gpu", []string{"replicas=1"})
		f.clusters = append(f.clusters, c)
	}
	return f
}

func (f *fleet) forbid(c *cluster, broken bool, what string) {
	if !broken {
		return
	}
	for _, each := range f.clusters {
		each.sayRest(plan.Next(each.observe()))
		f.t.Logf("%s:\n%s", each.s.Name, strings.Join(each.log, "\n"))
	}
	f.t.Fatalf("in %s %s", c.s.Name, what)
}

func (f *fleet) takeTurn(c *cluster) {
	switch turn := f.random.IntN(12); {
	case turn == 0:
		f.happen(c, f.somethingToDo(c))
	case turn < 5:
		c.clusterAPI()
	default:
		c.refusesWorkerWrites = turn == 5
		f.pass(c)
		c.refusesWorkerWrites = false
	}
}

func (f *fleet) somethingToDo(c *cluster) string {
	f.edits++
	name, spec := c.deployments[f.random.IntN(len(c.deployments))].name, c.s.Spec.Version
	choices := []string{
		"hold", "resume", "resume", "freeze=1h", "freeze=0s", "wait=1h", "wait=23h", "wait=23h", "approve", "approve", "approve",
		"pause=" + name, "unpause=" + name, "unpause=" + name, "unhealthy=md:2", "template=" + name + ":X",
		fmt.Sprintf("template=%s:T%d", name, f.edits), fmt.Sprintf("template=%s:T%d", name, f.edits),
	}
	if !c.observe().Topology.Upgrading {
		choices = append(choices, fmt.Sprintf("spec=R%d@%s", f.edits, spec))
	}
	if !c.s.Topology.Upgrading && c.s.FromClusterClass {
		choices = append(choices, fmt.Sprintf("topology=1.%d.%d", spec.Minor, spec.Patch+1), fmt.Sprintf("topology=1.%d", spec.Minor+1))
	}
	return choices[f.random.IntN(len(choices))]
}

func (f *fleet) happen(c *cluster, word string) {
	c.say("> then %s", word)
	c.happen([]string{word})
	if word != "approve" || f.approved == nil {
		return
	}
	for _, d := range c.deployments {
		f.approved[d] = d.template.content
	}
	// What comes after this is another commit.
	f.pass(c)
	c.s.Now = c.s.Now.Add(time.Minute)
	f.pass(c)
}

// pass judges one Decision and carries it out. It reports whether that changed anything.
func (f *fleet) pass(c *cluster) bool {
	f.meetPeers(c)
	d := plan.Next(c.observe())
	for _, deployment := range c.deployments {
		f.checkRelease(c, deployment, d)
		f.checkRemediation(c, deployment, d.Workers.Remediate)
	}
	_, acted := c.pass()
	others := slices.ContainsFunc(f.clusters, func(other *cluster) bool { return other != c && other.hasSlot() })
	f.forbid(c, others && c.hasSlot(), "a second cluster has the only slot")
	return acted
}

// meetPeers shows a cluster the others, and moves every clock on by a second.
func (f *fleet) meetPeers(c *cluster) {
	now := slices.MaxFunc(f.clusters, func(a, b *cluster) int { return a.s.Now.Compare(b.s.Now) }).s.Now
	c.s.Now, c.s.Fleet.Peers = now.Add(time.Second), nil
	for _, other := range f.clusters {
		if r := other.s.Record; other != c {
			peer := plan.Peer{Name: other.s.Name, Policies: other.s.Fleet.Policies, Started: r.Replacement.Started, Claims: r.Claim}
			peer.WaitingSince = r.WaitingSince
			c.s.Fleet.Peers = append(c.s.Fleet.Peers, peer)
		}
	}
}

func (f *fleet) checkRelease(c *cluster, d *deployment, decision plan.Decision) {
	if !slices.ContainsFunc(d.workers, d.isOutdated) {
		return
	}
	keepsSlot := decision.Record.Replacement != plan.Replacement{}
	f.forbid(c, c.hasSlot() && !keepsSlot && !d.paused(), "the slot is given back while "+d.name+" rolls")
	release, changes := decision.Workers.Releases[d.name]
	if !changes || release.Stopped {
		return
	}
	p := c.s.Fleet.Policies[0]
	_, frozen := p.FreezeAt(c.s.Now)
	f.forbid(c, release.Template != d.template.String(), d.name+" is released to another template than its own")
	f.forbid(c, d.pausedByOwner, d.name+" is released behind its owner's pause")
	f.forbid(c, len(c.s.Holds) > 0 || frozen, d.name+" is released in a hold or a freeze")
	f.forbid(c, !p.Open(c.s.Now) && !d.upgrading(), d.name+" is released outside the window")
	f.forbid(c, !c.hasSlot() || !keepsSlot, d.name+" is released without a slot")
	isNew := release.Template != d.release.Template && !d.upgrading()
	f.forbid(c, isNew && f.approved != nil && f.approved[d] != d.template.content, d.name+" is released without an approval")
}

func (f *fleet) checkRemediation(c *cluster, d *deployment, names []string) {
	var inFlight int
	for _, w := range d.workers {
		picked := slices.Contains(names, w.name)
		f.forbid(c, picked && (!w.unhealthy || d.pausedByOwner), w.name+" is remediated, though it is healthy or its owner has paused it")
		if picked || w.going {
			inFlight++
		}
	}
	f.forbid(c, inFlight > d.maxInFlight, "more of "+d.name+" are remediated than maxInFlight allows")
}

// finish opens every gate and approves whatever waits, after which everything must roll and leave nothing behind.
func (f *fleet) finish() {
	// So many rounds outlast the wait for a create that was given up.
	const mostRounds, quietRounds = 600, 25
	for _, c := range f.clusters {
		c.happen(strings.Fields("resume freeze=0s unpause=md unpause=gpu"))
		c.s.Fleet.Policies[0].Windows = nil
	}
	for round, quiet := 0, 0; quiet < quietRounds; round++ {
		quiet++
		for _, c := range f.clusters {
			if f.approveIfHeld(c); f.pass(c) || c.clusterAPI() {
				f.forbid(c, round > mostRounds, "there is no end of writes")
				quiet = 0
			}
		}
	}
	for _, c := range f.clusters {
		hasSkip := slices.ContainsFunc(c.observe().MachineSets.Sets, func(set plan.MachineSet) bool { return set.Skip != plan.NoSkip })
		f.forbid(c, c.hasSlot() || c.s.Record.Claim || hasSkip, "a slot, a claim or a skip is left behind")
		f.forbid(c, c.s.Record.Pending != "" || c.s.Topology.Upgrading, "a change never rolls")
		for _, d := range c.deployments {
			f.forbid(c, d.paused() || slices.ContainsFunc(d.workers, d.isOutdated), d.name+" is left paused or outdated")
		}
	}
}

func (f *fleet) approveIfHeld(c *cluster) {
	d := plan.Next(c.observe())
	if d.Held != nil && plan.GateOf(d.Held.Reason).Command == "approve" && d.Record == c.s.Record {
		f.happen(c, "approve")
	}
}
