package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/keelson/keelson/internal/plan"
)

// counterexample is a run that breaks an invariant.
type counterexample struct {
	violation
	setup *setup
	// events are the lines of the run, as a scenario file holds them.
	events []string
	// outcome describes the last state, and what the planner makes of it.
	outcome string
}

// String returns a scenario that can be saved in testdata.
func (c *counterexample) String() string {
	return fmt.Sprintf("# Invariant %s: %s\n%s\n%s\n%s", c.invariant, c.detail, c.setup, strings.Join(c.events, "\n"), c.outcome)
}

// replay turns indexes of events into words. Unless it is given one, the violation is that of the last state.
func (s *setup) replay(path []int, known *violation) *counterexample {
	c := &counterexample{setup: s}
	v, w := moves{setup: s}, s.initial()
	for _, via := range path {
		v.expand(w, true)
		c.events, w = append(c.events, v.line(v.events[via])), v.events[via].after.canonical()
	}
	v.expand(w, false)
	c.violation, c.outcome = *cmp.Or(known, v.violation), v.describe()
	return c
}

// line names an event. Machines are numbered by their place at that moment, oldest first.
func (v *moves) line(e event) string {
	if strings.HasPrefix(e.what, keelsonActs) {
		return fmt.Sprintf("%s  # %s", e, v.planned())
	}
	return e.String()
}

// resume follows a saved scenario's events, and returns the setup that starts where they end.
func (s setup) resume(lines []string) (*setup, error) {
	v, w := moves{setup: &s}, s.initial()
	for _, line := range lines {
		v.expand(w, true)
		if v.violation != nil {
			break
		}
		i := slices.IndexFunc(v.events, func(e event) bool { return e.String() == line })
		if i < 0 {
			return nil, fmt.Errorf("%q cannot happen here:\n%s", line, v.describe())
		}
		w = v.events[i].after.canonical()
	}
	s.resumed = &w
	return &s, nil
}

func (v *moves) describe() string {
	w := &v.from
	text := fmt.Sprintf("# Now: replicas=%d spec=%s admitted=%s kubeadm-config=%s\n", w.replicas, w.spec, v.admitted, w.kubeadmConfig)
	for _, m := range w.all() {
		text += fmt.Sprintf("#   %s %s %s%s\n", m.name(), m.revision, membershipNames[m.member], words(" ",
			word{!m.hasNode, "no-node"}, word{m.leader, "leader"}, word{m.life != running, lifeNames[m.life]}, word{m.ailment != well, ailmentNames[m.ailment]},
			word{m.flagged, "needs-remediation"}, word{m.young || m.fresh, "recent"}, word{m.expiring, "expiring"},
			word{m.unstamped, "unstamped"}, word{m.presence != whole, presenceNames[m.presence]}))
	}
	return text + fmt.Sprintf("# Stored: %+v, history %v\n", w.record, v.seen.History) + "# Planned: " + v.planned() + "\n"
}

func (v *moves) planned() string {
	if v.decision.Step == nil {
		return "nothing"
	}
	return plan.NameOf(v.decision) + ": " + v.decision.Why().Message
}

type word struct {
	applies bool
	text    string
}

// words puts the separator before each word that applies.
func words(separator string, all ...word) (text string) {
	for _, w := range all {
		if w.applies {
			text += separator + w.text
		}
	}
	return text
}
