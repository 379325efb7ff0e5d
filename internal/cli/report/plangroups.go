package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson/keelson/internal/plan"
)

// group is the control planes in which the same things would change.
type group []Outcome

// groupsOf returns the largest change first, and the control planes that stay as they are last.
func groupsOf(outcomes []Outcome) []group {
	var groups []group
	index := map[string]int{}
	for _, o := range outcomes {
		var signature string
		if o.hasNews() {
			shared := o.generalized()
			steps := mapped(shared.Steps, func(s Step) []string { return s.Causes })
			signature = fmt.Sprint(o.New, o.Creates > 0, len(o.Deletes) > 0, len(o.Updates) > 0, shared.ReplacedFor,
				len(o.Workers) > 0, shared.Causes, steps, o.Unpredictable)
		}
		if _, known := index[signature]; !known {
			index[signature] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[signature]] = append(groups[index[signature]], o)
	}
	size := func(g group) int {
		if !g[0].hasNews() {
			return -1
		}
		t := g.tally()
		return t.deletes + t.creates + t.updates + t.workers.deletes + t.workers.creates
	}
	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(size(b), size(a)) })
	return groups
}

// generalized returns an outcome without the names that differ from one control plane of a class to the next.
func (o Outcome) generalized() Outcome {
	general := func(cause string) string {
		if strings.HasPrefix(cause, TemplateCause) {
			return TemplateCause
		}
		return cause
	}
	o = o.withoutRevision()
	o.UnnameWorkers()
	o.Workers = mapped(o.Workers, Workers.generalized)
	o.Causes, o.ReplacedFor = mapped(o.Causes, general), mapped(o.ReplacedFor, general)
	o.Steps = mapped(o.Steps, func(s Step) Step {
		s.Causes = mapped(s.Causes, general)
		return s
	})
	return o
}

func (g group) tally() (sum tally) {
	for _, o := range g {
		t := o.tally()
		sum = tally{
			deletes: sum.deletes + t.deletes, creates: sum.creates + t.creates, steps: max(sum.steps, t.steps),
			isNew: sum.isNew || t.isNew, unknown: sum.unknown || t.unknown, settings: sum.settings || t.settings,
			updates: sum.updates + t.updates, workers: sum.workers.plus(t.workers),
		}
	}
	return sum
}

func (g group) headline() string {
	return fmt.Sprintf("%s: %s", plan.Count(len(g), "control plane"), g.tally())
}

func (g group) fields() []field {
	shared := g[0].generalized()
	for i := range shared.Steps {
		for _, o := range g[1:] {
			shared.Steps[i].Creates += o.Steps[i].Creates
		}
	}
	fields := shared.fields()
	own := mapped(g, func(o Outcome) []field { return o.generalized().fields() })
	for i := range fields {
		if fields[i].label != "Steps" {
			fields[i].values = g.attribute(mapped(own, func(f []field) []string { return f[i].values }))
		}
	}
	if !g[0].hasNews() {
		fields = append([]field{{"Which", plain, []string{Abridge(mapped(g, Outcome.key))}}}, fields...)
	}
	return fields
}

// attribute takes each member's values of one field, and returns each value once. One that only some members have names them.
func (g group) attribute(byMember [][]string) []string {
	var values []string
	holders := map[string][]string{}
	for member, own := range byMember {
		for _, value := range own {
			if holders[value] == nil && value != "" {
				values = append(values, value)
			}
			holders[value] = append(holders[value], g[member].key())
		}
	}
	return mapped(values, func(value string) string {
		if len(holders[value]) >= len(g) {
			return value
		}
		return fmt.Sprintf("%s: %s", Abridge(holders[value]), value)
	})
}

var membersHeader = []string{"CONTROL PLANE", "MACHINES", "REVISION", "WAITS AT"}

// members is the table of the control planes and their gates. It has no rows where nothing changes.
func (g group) members() (rows []row) {
	for _, o := range g {
		if !o.hasNews() {
			continue
		}
		gates := strings.Join(o.GateReasons(), ",")
		t := o.tally()
		machines := max(t.creates, t.deletes) + t.updates + max(t.workers.creates, t.workers.deletes)
		revision := o.Revision
		if len(o.Workers) > 0 && t.creates+t.updates == 0 && !o.SettingsOnly {
			revision = o.WorkerChange
		}
		rows = append(rows, row{cells: []string{o.key(), strconv.Itoa(machines), cmp.Or(revision, "-"), cmp.Or(gates, "-")}})
	}
	return rows
}

func (g group) write(p *page) {
	if len(g) == 1 {
		g[0].write(p)
		return
	}
	p.hang("", bold, g.headline())
	p.fields(g.fields())
	p.table(membersHeader, g.members())
}
