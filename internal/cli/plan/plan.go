// Package plan is kubectl keelson plan. It tries the input, finds the control planes that it affects, and forecasts each.
package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/client-go/discovery"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/localapply"
	"github.com/keelson/keelson/internal/capi/topology"
	"github.com/keelson/keelson/internal/cli/manifest"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

type options struct {
	files         []string
	kustomization string
	recursive     bool
	mode          applyMode
	Selection     plugin.Selection
	documents     []manifest.Document
}

// Command returns kubectl keelson plan.
func Command(a *plugin.App) *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "plan [NAME | -f FILE | -k DIR]",
		Short: "Show which Machines would be replaced, why, and when",
		Long: `Show which Machines would be replaced, in what order, why, and when: for the
stored spec, or with -f for what kubectl apply would store and what Cluster API
would make of that for each Cluster of a ClusterClass. It writes nothing.

It exits 0 if no Machine would change, 1 if some would or may, and 2 if any of
the input would be refused, or on another error.`,
		Example: "  kubectl keelson plan -f cluster.yaml\n  kubectl keelson plan -k prod -o markdown\n" +
			"  kubectl keelson plan -A",
		Args: plugin.OptionalName,
		// A broken file is reported without a cluster.
		PreRunE: o.read,
	}
	cmd.Flags().StringArrayVarP(&o.files, "filename", "f", nil, "A file, a directory, or - for standard input.")
	cmd.Flags().StringVarP(&o.kustomization, "kustomize", "k", "", "A directory with a kustomization.")
	cmd.Flags().BoolVarP(&o.recursive, "recursive", "R", false, "Read subdirectories too.")
	cmd.Flags().BoolVar(&o.mode.serverSide, "server-side", false, "Preview kubectl apply --server-side.")
	cmd.Flags().BoolVar(&o.mode.force, "force-conflicts", false, "With --server-side, take over others' fields.")
	cmd.Flags().StringVar(&o.mode.manager, "field-manager", "", "Who would apply it (default: kubectl).")
	o.Selection.AddFlags(cmd)
	a.AddOutputFlag(cmd, report.Markdown)
	return a.Connected(cmd, o.run)
}

func (o *options) read(cmd *cobra.Command, args []string) (err error) {
	switch hasInput := len(o.files) > 0 || o.kustomization != ""; {
	case !hasInput && (o.recursive || o.mode != applyMode{}):
		return errors.New("-R, --server-side, --field-manager and --force-conflicts describe a manifest: give one with -f")
	case !hasInput:
	case len(args) > 0 || o.Selection.Many():
		return errors.New("-f cannot be combined with a name, -A or -l, and neither can -k: drop them, and repeat -f for more files")
	case o.mode.force && !o.mode.serverSide:
		return errors.New("--force-conflicts applies only on the server side: add --server-side")
	case o.kustomization == "":
		o.documents, err = manifest.Read(o.files, o.recursive, cmd.InOrStdin())
	case len(o.files) > 0 || o.recursive:
		return errors.New("-k cannot be combined with -f or -R: list those files in the kustomization")
	default:
		o.documents, err = manifest.Kustomize(o.kustomization)
	}
	return err
}

func (o *options) run(ctx context.Context, m *plugin.Management, name string) error {
	schemas, err := discovery.NewDiscoveryClientForConfig(m.Config)
	if err != nil {
		return err
	}
	m.LookOnce()
	p := &planner{
		Management: m, applier: applier{o.mode, m.Client, localapply.New(schemas.OpenAPIV3())},
		positions: map[objectID]manifest.Position{}, refused: map[objectID]bool{}, changedClasses: map[client.ObjectKey]bool{},
		result: report.Plan{Controller: m.Controller, ControlPlanes: []report.Outcome{}},
	}
	if len(o.documents) > 0 {
		err = p.planInput(ctx, o.documents)
	} else {
		err = p.planStored(ctx, name, o.Selection)
	}
	if err != nil {
		return err
	}
	if err := m.Print(p.result); err != nil {
		return err
	}
	for _, refusal := range p.result.Refusals {
		m.Tell("error: %s", refusal)
	}
	switch {
	case len(p.result.Refusals) > 0:
		return plugin.ErrReported
	case p.result.Changes():
		return plugin.ErrNo
	}
	return nil
}

func (p *planner) planStored(ctx context.Context, name string, s plugin.Selection) error {
	selected, err := p.Select(ctx, name, s)
	if err != nil {
		return err
	}
	if len(selected) == 0 {
		p.note("%s", report.NoneFound(s.Namespace(p.Management)))
	}
	var subjects []*subject
	for _, kcp := range selected {
		subjects = append(subjects, &subject{Edit: plugin.Edit{Before: kcp, After: kcp}})
	}
	return p.planAll(ctx, subjects)
}

// planner is one run of kubectl keelson plan.
type planner struct {
	// The Client of the Management reads the cluster as it would be with the input applied. The applier reads it as it is.
	*plugin.Management
	applier applier
	guard   topology.Guard

	// positions has every object of the input, and refused those that would not be stored.
	positions map[objectID]manifest.Position
	refused   map[objectID]bool
	// accepted are the documents that would be stored, in order but for the Clusters, which come last.
	accepted []applied
	// changedClasses are those whose spec is new or changes. What changes in a template is added later.
	changedClasses map[client.ObjectKey]bool
	result         report.Plan
}

// subject is one control plane of a plan. Its edit may start with only a Cluster, or only the control plane.
type subject struct {
	plugin.Edit
	// storedCluster is the Cluster before the input, where the input has it.
	storedCluster *clusterv1.Cluster
	// These say which of the things around the control plane the input changes.
	clusterChanges, classChanges, policyChanges, workersChange bool
	// pools names the MachinePools that change.
	pools []string

	// evaluated is true if its class has been applied to the control plane.
	evaluated bool
	// unnamed is why the name of the revision cannot be known, if it cannot.
	unnamed string
	// rotation names the fields for which Cluster API would give the control plane a new machine template.
	rotation []string
	// later are the steps of an upgrade that follow the edit.
	later []report.Step

	// outcome stays nil if there is no control plane to report on, or if refusal says why Cluster API would fail.
	outcome *report.Outcome
	refusal string
	// blind is why the effect of some of the input on this control plane cannot be told.
	blind string
	// budgets are the policies that it would need a slot in, if every other gate is open.
	budgets []policy.Policy
}

const notSeenByServer = "the API server has not been asked for its defaults"

// planAll adds what would happen to each subject to the result.
func (p *planner) planAll(ctx context.Context, subjects []*subject) error {
	done := p.progress("Planned", "control planes", len(subjects))
	if err := plugin.InParallel(subjects, func(_ int, s *subject) error {
		defer done()
		return p.planOne(ctx, s)
	}); err != nil {
		return err
	}
	shareSlots(subjects)
	for _, s := range subjects {
		if s.blind != "" {
			p.cannotTell("Cannot tell all that would change: %s. To see it before it rolls: "+
				"hold those control planes, apply, then run kubectl keelson plan.", s.blind)
		}
		if s.refusal != "" {
			p.refuse(s.refusal, client.ObjectKeyFromObject(s.Cluster).String())
		}
		if s.outcome != nil {
			p.result.ControlPlanes = append(p.result.ControlPlanes, *s.outcome)
		}
	}
	return nil
}

func (p *planner) planOne(ctx context.Context, s *subject) error {
	found, err := p.complete(ctx, s)
	if err == nil && found && s.Cluster != nil && s.Cluster.Spec.Topology.IsDefined() && s.Cluster.DeletionTimestamp.IsZero() {
		found, err = p.applyTopology(ctx, s)
	}
	if err == nil && found && s.After != nil {
		err = p.foresee(ctx, s)
	}
	if topology.LacksRight(err) {
		s.outcome = s.unreadable(err)
		s.blind = "you may not read all that belongs to some control planes"
		return nil
	}
	return err
}

// unreadable is the outcome for a control plane that this user sees too little of.
func (s *subject) unreadable(err error) *report.Outcome {
	outcome := &report.Outcome{Unpredictable: []string{err.Error()}}
	if s.After != nil {
		outcome.Namespace, outcome.Name = s.After.Namespace, s.After.Name
	} else {
		outcome.Namespace, outcome.Name = s.Cluster.Namespace, cmp.Or(s.Cluster.Spec.ControlPlaneRef.Name, s.Cluster.Name)
	}
	return outcome
}

// complete reads the control plane or the Cluster that a subject lacks. Found is false if a Cluster's control plane does not exist.
func (p *planner) complete(ctx context.Context, s *subject) (found bool, err error) {
	if s.After == nil && s.Cluster.Spec.ControlPlaneRef.IsDefined() {
		kcp := &plugin.ControlPlane{}
		key := client.ObjectKey{Namespace: s.Cluster.Namespace, Name: s.Cluster.Spec.ControlPlaneRef.Name}
		if err := p.Client.Get(ctx, key, kcp); err != nil {
			return false, client.IgnoreNotFound(err)
		}
		s.Before, s.After = kcp, kcp
	}
	if s.Cluster == nil && s.Before != nil {
		s.Cluster, err = p.Owner(ctx, s.Before)
	}
	s.storedCluster = cmp.Or(s.storedCluster, s.Cluster)
	return true, err
}

// shareSlots corrects the outcomes that each found a slot free, where a policy has too few for them all.
func shareSlots(subjects []*subject) {
	starting := map[string]int{}
	for _, s := range subjects {
		for _, budget := range s.budgets {
			starting[budget.Name]++
		}
	}
	for _, s := range subjects {
		i := slices.IndexFunc(s.budgets, func(budget policy.Policy) bool { return starting[budget.Name] > budget.MaxConcurrent })
		if i < 0 {
			continue
		}
		budget := s.budgets[i]
		message := fmt.Sprintf("RolloutPolicy %s rolls %s at a time, and %d would be ready to",
			budget.Name, plan.Count(budget.MaxConcurrent, "control plane"), starting[budget.Name])
		s.outcome.Gates = append(s.outcome.Gates, report.Gate{Reason: v1alpha1.FleetBudgetReason, Message: message})
		s.outcome.When = "the rollout starts when it has a slot: " + message
	}
}

// refuse adds a refusal. The Clusters that would fail for one cause share one.
func (p *planner) refuse(message string, clusters ...string) {
	refusals := p.result.Refusals
	if i := slices.IndexFunc(refusals, func(r report.Refusal) bool { return r.Message == message }); i >= 0 {
		refusals[i].Clusters = append(refusals[i].Clusters, clusters...)
		return
	}
	p.result.Refusals = append(refusals, report.Refusal{Message: message, Clusters: clusters})
}

func (p *planner) note(format string, args ...any) {
	p.result.Notes = append(p.result.Notes, fmt.Sprintf(format, args...))
}

func (p *planner) cannotTell(format string, args ...any) {
	p.result.Unpredictable = plugin.AppendNew(p.result.Unpredictable, fmt.Sprintf(format, args...))
}

// progress returns a function to call as each of some pieces of work ends. A long job gets a line for each tenth.
func (p *planner) progress(verb, noun string, total int) (done func()) {
	const long, lines = 20, 10
	var mutex sync.Mutex
	count := 0
	return func() {
		mutex.Lock()
		defer mutex.Unlock()
		count++
		if total >= long && count*lines/total != (count-1)*lines/total {
			p.Tell("%s %d of %d %s", verb, count, total, noun)
		}
	}
}
