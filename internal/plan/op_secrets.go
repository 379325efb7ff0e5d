package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// secrets puts back the Secrets that revisions refer to. It works beside the step, so that a failure holds up no other work.
type secrets struct{ base }

// SecretWork is what to do about those Secrets.
type SecretWork struct {
	// Restore names the Secrets to put back from Keelson's copies.
	Restore []string
	// RemoveRestored is true once no Machine is about to need a Secret that was put back.
	RemoveRestored bool
}

// awaitSecrets is the wait for the admitted revision's lost Secrets, which has them put back.
func (o *Observation) awaitSecrets() *Wait {
	return poll(WaitingForSecret, "Putting back Secret %s, which revision %s needs", abridge(o.Admitted.LostSecrets), o.Admitted.Name)
}

// keep puts a Secret back only for a Machine that is about to read it, since its owner deleted it for a reason.
func (o secrets) keep(p *pass) {
	pending := o.Spec.Name != o.Admitted.Name
	// A Secret can go between the creation of a Machine and the making of its bootstrap data.
	starved := slices.ContainsFunc(o.Machines, func(m Machine) bool { return m.AwaitsBootstrap && m.MatchesAdmitted && !m.Deleting })
	switch {
	case p.Why().Reason == WaitingForSecret || starved:
		p.Secrets.Restore = o.Admitted.LostSecrets
	case pending && len(p.Gates) == 0:
		// A revision that needs a slot is admitted only with a step in hand, and has none while a Secret is lost.
		p.Secrets.Restore = o.Spec.LostSecrets
	default:
		p.Secrets.RemoveRestored = p.settled && !pending && len(p.Gates) == 0
	}
}

// ChangedSecrets says which Machines booted with other content than a referenced Secret has now. It is empty if none did.
func (o *Observation) ChangedSecrets() string {
	machines := map[string][]string{}
	for _, m := range o.Machines {
		for _, name := range m.ChangedSecrets {
			machines[name] = append(machines[name], m.Name)
		}
	}
	if len(machines) == 0 {
		return ""
	}
	const mostNamed = 4
	var sentences []string
	for i, name := range slices.Sorted(maps.Keys(machines)) {
		if i == mostNamed {
			sentences = append(sentences, "The same is true of "+Count(len(machines)-mostNamed, "more Secret"))
			break
		}
		sentences = append(sentences, fmt.Sprintf("Secret %s has changed since Machine %s booted", name, strings.Join(machines[name], ", ")))
	}
	if slices.ContainsFunc(o.Machines, o.refreshDue) {
		sentences = append(sentences, "What the control plane's Pods mount is updated in place")
	}
	return strings.Join(sentences, ". ") + ". New Machines get the new content, and kubectl keelson restart replaces the others"
}
