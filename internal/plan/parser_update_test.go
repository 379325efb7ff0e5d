package plan_test

import (
	"cmp"
	"strings"

	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/internal/plan"
)

// update reads STATE:REVISION@SINCE. Its ID is the Machine's name.
func (p *parser) update(machine, text string) plan.Update {
	text, since, _ := strings.Cut(text, "@")
	state, revision, _ := strings.Cut(text, ":")
	return plan.Update{ID: machine, State: plan.UpdateState(state), Revision: revision, Since: p.at(cmp.Or(since, "-10s")), Why: "someone has changed it"}
}

// order adds the Order of a Machine's update.
func (p *parser) order(machine string, line []string) {
	o := &p.s.Order
	o.ID, o.Node, o.HasCourier = machine, machine, true
	p.apply(line, words{
		"word":         func(v string) { o.Word = order.Word(v) },
		"phase":        func(v string) { o.Report.Phase = order.Phase(v) },
		"problem":      func(string) { o.Report.Problem = "kube-apiserver keeps exiting" },
		"etcd":         func(string) { o.Report.RestartsEtcd = true },
		"past-undoing": func(string) { o.Report.PastUndoing = true },
		"pod":          func(v string) { o.Problem = v },
		"other":        func(string) { o.ID = "other" },
	})
}
