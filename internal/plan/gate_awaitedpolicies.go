package plan

import (
	"slices"
	"strings"

	"github.com/keelson/keelson/api/v1alpha1"
)

// A RolloutPolicy is in no namespace, so a namespace that is restored or moved can come back without the policies that
// held it. To the planner that would look like their deletion. So the Record names them, and a copy of the control plane waits.

// Names is a list of objects' names, joined with spaces so that a Record can be compared.
type Names string

func namesOf(names []string) Names {
	slices.Sort(names)
	return Names(strings.Join(slices.Compact(names), " "))
}

func (n Names) all() []string { return strings.Fields(string(n)) }

func (o *Observation) policyNames() (names []string) {
	for _, p := range o.Fleet.Policies {
		names = append(names, p.Name)
	}
	return names
}

// AwaitedPolicies names the policies that selected the Cluster before it was restored or moved, and have not done so since.
// Expediting the spec since then is a person's word to go on without them.
func (o *Observation) AwaitedPolicies() []string {
	awaited := o.Record.AwaitedPolicies.all()
	if o.recreated() {
		awaited = append(awaited, o.Record.Policies.all()...)
	}
	if word := o.expedited(); len(awaited) == 0 || (word.covers(o.Spec) && word.Given.After(o.Past.Created)) {
		return nil
	}
	present := o.policyNames()
	return slices.DeleteFunc(awaited, func(name string) bool { return slices.Contains(present, name) })
}

func (o *Observation) awaitedPolicyGate() *ShutGate {
	awaited := o.AwaitedPolicies()
	if len(awaited) == 0 {
		return nil
	}
	return &ShutGate{
		Reason: v1alpha1.AwaitingPolicyReason,
		Message: "RolloutPolicy " + abridge(awaited) + " selected this Cluster before it was restored or moved, and does not now: " +
			"restore that policy and the labels that it selects by, or go on without it with kubectl keelson approve --now",
	}
}

func (o *Observation) keepPolicies(p *pass) {
	p.Record.AwaitedPolicies = namesOf(o.AwaitedPolicies())
	if o.Fleet.Unreadable == "" {
		p.Record.Policies = namesOf(o.policyNames())
	}
}
