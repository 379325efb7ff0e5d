package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson/keelson/internal/plan"
)

// Plan is what would happen to the Machines of some control planes.
type Plan struct {
	Controller    Controller `json:"controller"`
	ControlPlanes []Outcome  `json:"controlPlanes"`
	// Refusals are the parts of the input that would not be stored, or that Cluster API could not carry out.
	// The rest of the plan leaves them out.
	Refusals []Refusal `json:"refusals,omitempty"`
	// Unpredictable describes changes in the input that may replace Machines and whose effect cannot be told from here.
	Unpredictable []string `json:"unpredictable,omitempty"`
	Notes         []string `json:"notes,omitempty"`
}

// Refusal is one reason why an input cannot be applied.
type Refusal struct {
	// Clusters are those that Cluster API would fail on. It is empty where the message names a file.
	Clusters []string `json:"clusters,omitempty"`
	Message  string   `json:"message"`
}

// String returns the refusal as one line.
func (r Refusal) String() string {
	switch len(r.Clusters) {
	case 0:
		return r.Message
	case 1:
		return fmt.Sprintf("Cluster %s: %s", r.Clusters[0], r.Message)
	}
	return fmt.Sprintf("each of %d Clusters (%s): %s", len(r.Clusters), Abridge(r.Clusters), r.Message)
}

// Abridge lists the first few of some names, and counts the rest.
func Abridge(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// Outcome is what would happen to one control plane.
type Outcome struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Cluster   string `json:"cluster,omitempty"`
	// New is true for a control plane that does not exist yet.
	New bool `json:"new,omitempty"`
	// Revision is the one that the controller would ask approval for next. It is empty if its name cannot be known.
	Revision string `json:"revision,omitempty"`
	// Digest is that revision's whole hash. Unlike the name, it cannot be had by other content.
	Digest string `json:"digest,omitempty"`
	// SettingsOnly is true if that revision changes what Causes names, and replaces no Machine.
	SettingsOnly bool `json:"settingsOnly,omitempty"`
	// Deletes lists the Machines that would go, in order. Creates counts those that would come, in all Steps.
	Deletes []Departure `json:"deletes,omitempty"`
	Creates int         `json:"creates"`
	// Updates lists those that would be updated in place. ReplacedFor says why any would go, though a policy asks for that.
	Updates     []Departure `json:"updates,omitempty"`
	ReplacedFor []string    `json:"replacedFor,omitempty"`
	// Steps is set for an upgrade that has more to come after the next rollout. The other fields describe that rollout.
	Steps []Step `json:"steps,omitempty"`
	// Causes names fields, never their values.
	Causes []string `json:"causes,omitempty"`
	When   string   `json:"when,omitempty"`
	Held   *Gate    `json:"held,omitempty"`
	// Gates is all that the rollout waits at. Held is the first of them that is shut for certain.
	Gates []Gate `json:"gates,omitempty"`
	// Workers has the MachineDeployments and MachinePools in which Machines would come or go. The fields above leave them out.
	Workers []Workers `json:"workers,omitempty"`
	// WorkerChange is the name that an approval of the workers' change alone would give. It is empty if that cannot be known.
	WorkerChange string `json:"workerChange,omitempty"`
	// Unpredictable names changed fields of the Cluster, or its class, whose effect cannot be told from here.
	Unpredictable []string `json:"unpredictable,omitempty"`
	Warnings      []string `json:"warnings,omitempty"`
	Notes         []string `json:"notes,omitempty"`
}

// Departure is a Machine that would go, or be updated.
type Departure struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Why     string `json:"why"`
}

// Step is one rollout of an upgrade. Deletes and Creates count Machines.
type Step struct {
	Version string   `json:"version"`
	Deletes int      `json:"deletes"`
	Creates int      `json:"creates"`
	Causes  []string `json:"causes,omitempty"`
}

// TemplateCause starts the cause that names a control plane's old and new infrastructure template.
const TemplateCause = "infrastructureRef"

// anyRevision stands in a message for the name of a revision.
const anyRevision = "REVISION"

// Unname takes the revision's name out of every message, so that nobody approves a name that turns out to be another.
func (o *Outcome) Unname(why string) {
	*o = o.withoutRevision()
	if o.Rolls() || o.SettingsOnly {
		o.Notes = append(o.Notes, "The revision has no name until this is applied: "+why+".")
	}
}

// Rolls reports whether a Machine that exists would go, or be updated.
func (o Outcome) Rolls() bool { return len(o.Deletes)+len(o.Updates) > 0 }

func (o Outcome) withoutRevision() Outcome {
	if o.Revision == "" {
		return o
	}
	hide := strings.NewReplacer(o.Revision, anyRevision).Replace
	hideIn := func(gate Gate) Gate { return Gate{gate.Reason, hide(gate.Message), gate.Command} }
	if o.Held != nil {
		o.Held = new(hideIn(*o.Held))
	}
	o.Workers = hideInWorkers(o.Workers, o.Revision)
	o.Revision, o.Digest = "", ""
	o.When, o.Gates, o.Warnings, o.Notes = hide(o.When), mapped(o.Gates, hideIn), mapped(o.Warnings, hide), mapped(o.Notes, hide)
	return o
}

// GateReasons names the gates that the rollout waits at, of the control plane or its workers.
func (o Outcome) GateReasons() (reasons []string) {
	ofWorkers := mapped(o.Workers, func(w Workers) []Gate { return w.Gates })
	for _, gate := range slices.Concat(o.Gates, slices.Concat(ofWorkers...)) {
		if !slices.Contains(reasons, gate.Reason) {
			reasons = append(reasons, gate.Reason)
		}
	}
	return reasons
}

func mapped[From, To any](items []From, change func(From) To) (changed []To) {
	for _, item := range items {
		changed = append(changed, change(item))
	}
	return changed
}

// Changes reports whether any Machine would or might be created, updated or deleted.
func (p Plan) Changes() bool {
	return len(p.Unpredictable) > 0 || slices.ContainsFunc(p.ControlPlanes, Outcome.changes)
}

func (o Outcome) changes() bool {
	return o.New || o.Creates > 0 || o.Rolls() || len(o.Workers) > 0 || len(o.Unpredictable) > 0
}

// hasNews reports whether anything would change, if only a setting.
func (o Outcome) hasNews() bool {
	return o.changes() || o.SettingsOnly
}

// mostListed is how many control planes are each shown in full. A larger plan is shown in groups.
const mostListed = 3

func (p Plan) write(text *page) {
	if len(p.ControlPlanes) <= mostListed {
		for _, outcome := range p.ControlPlanes {
			text.gap()
			outcome.write(text)
		}
	} else {
		for _, g := range groupsOf(p.ControlPlanes) {
			text.gap()
			g.write(text)
		}
		text.gap()
		text.hang("", bold, "In all: "+p.total())
	}
	for _, change := range p.Unpredictable {
		text.gap()
		text.hang("", yellow, change)
	}
	text.notes(p.Controller, p.Notes)
	// The refusals themselves go to standard error.
	if len(p.Refusals) > 0 && text.Len() > 0 {
		text.gap()
		text.hang("", red, leavesOutRefusals)
	}
}

const leavesOutRefusals = "This plan leaves out what would be refused."

// total sums up every control plane in one phrase.
func (p Plan) total() string {
	sum := group(p.ControlPlanes).tally()
	changing := 0
	for _, o := range p.ControlPlanes {
		if o.hasNews() {
			changing++
		}
	}
	sum.isNew, sum.steps = false, 0
	where := plan.Count(changing, "control plane")
	if sum.workers != (workerTally{}) {
		where = plan.Count(changing, "cluster")
	}
	switch {
	case changing == 0 && len(p.Unpredictable) > 0:
		return "cannot tell whether Machines would change"
	case changing == 0:
		return sum.String()
	case len(p.Unpredictable) > 0 && (sum.creates+sum.deletes+sum.updates > 0 || sum.workers != workerTally{}):
		return fmt.Sprintf("%s in %s, and cannot tell whether more would", sum, where)
	}
	return fmt.Sprintf("%s in %s", sum, where)
}

// tally counts what happens to Machines, through all the steps of an upgrade.
type tally struct {
	deletes, creates, updates, steps int
	isNew, unknown, settings         bool
	workers                          workerTally
}

func (o Outcome) tally() tally {
	t := tally{deletes: len(o.Deletes), creates: o.Creates, steps: len(o.Steps), isNew: o.New, unknown: len(o.Unpredictable) > 0}
	t.settings, t.updates = o.SettingsOnly, len(o.Updates)
	for _, w := range o.Workers {
		t.workers = t.workers.plus(w.tally())
	}
	if t.steps > 0 {
		t.deletes = 0
	}
	for _, step := range o.Steps {
		t.deletes += step.Deletes
	}
	return t
}

func (t tally) String() string {
	own, workers := describeChange(t.deletes, t.creates, "Machine"), t.workers.String()
	if t.steps > 1 && t.deletes > 0 && t.creates > 0 {
		own += fmt.Sprintf(", in %d steps", t.steps)
	}
	if t.updates > 0 {
		own = plan.Count(t.updates, "Machine") + " would be updated in place" + clause(", and %s", own)
	}
	switch {
	case t.isNew && t.creates == 0:
		return "would be created"
	case t.isNew:
		return "would be created, with " + plan.Count(t.creates, "Machine")
	case own != "":
		return own + clause(", and %s", workers)
	case t.unknown:
		return "cannot tell, so every Machine may be replaced"
	case t.settings && workers != "":
		return "settings would change, and " + workers
	case t.settings:
		return "no Machine would be replaced, but settings would change"
	}
	return cmp.Or(workers, "no Machine would change")
}

// describeChange is empty if nothing goes and nothing comes.
func describeChange(deletes, creates int, noun string) string {
	switch {
	case deletes > 0 && deletes == creates:
		return plan.Count(deletes, noun) + " would be replaced"
	case deletes > 0 && creates > 0:
		return fmt.Sprintf("%s would be replaced by %d", plan.Count(deletes, noun), creates)
	case deletes > 0:
		return plan.Count(deletes, noun) + " would be removed"
	case creates > 0:
		return plan.Count(creates, noun) + " would be added"
	}
	return ""
}

// field is a labelled part of an outcome, as text and Markdown both show it.
type field struct {
	label  string
	tone   tone
	values []string
}

func (o Outcome) fields() []field {
	var revision, steps, gates []string
	if o.SettingsOnly || len(o.Updates) > 0 || (o.Creates > 0 && (len(o.Deletes) > 0 || len(o.Steps) == 0)) {
		revision = []string{o.Revision}
	}
	causes := o.Causes
	for i, step := range o.Steps {
		causes = nil
		steps = append(steps, fmt.Sprintf("%d. %s: %s", i+1, plan.Count(step.Creates, "Machine"), strings.Join(step.Causes, ", ")))
	}
	for _, gate := range o.Gates {
		if !strings.Contains(o.When, gate.Message) {
			gates = append(gates, fmt.Sprintf("held (%s): %s", gate.Reason, gate.Message))
		}
	}
	whenTone := plain
	if o.Held != nil {
		whenTone = yellow
	}
	return []field{
		{"Revision", plain, revision}, {"Because", plain, causes},
		{"Replaces", yellow, []string{clause("because of %s", strings.Join(o.ReplacedFor, ", "))}},
		{"Steps", plain, steps}, {"Unknown", yellow, o.Unpredictable},
		{"When", whenTone, []string{o.When}}, {"Also", yellow, gates}, {"Workers", plain, o.workerLines()},
		{"Warning", yellow, o.Warnings}, {"Note", plain, o.Notes},
	}
}

func (p *page) fields(fields []field) {
	for _, f := range fields {
		// A sentence gets a label of its own, or nobody could see where it starts.
		if slices.Contains([]string{"Warning", "Note", "Also", "When", "Workers"}, f.label) {
			for _, value := range f.values {
				p.field(f.label, f.tone, value)
			}
		} else {
			p.field(f.label, f.tone, f.values...)
		}
	}
}

func (o Outcome) key() string { return o.Namespace + "/" + o.Name }

func (o Outcome) write(p *page) {
	p.hang("", bold, fmt.Sprintf("%s: %s", o.key(), o.tally()))
	p.fields(o.fields())
	p.table(orderHeader, o.order())
}

var orderHeader = []string{"ORDER", "MACHINE", "VERSION", "WHY"}

// order is the table of the Machines that would go, and then of those that would be updated.
func (o Outcome) order() (rows []row) {
	for i, m := range slices.Concat(o.Deletes, o.Updates) {
		if i >= len(o.Deletes) {
			m.Why += ", in place"
		}
		rows = append(rows, row{cells: []string{strconv.Itoa(i + 1), m.Name, m.Version, m.Why}})
	}
	return rows
}
