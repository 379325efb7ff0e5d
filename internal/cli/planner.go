package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/client-go/discovery"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/localapply"
	"github.com/keelson/keelson/internal/capi/topology"
	"github.com/keelson/keelson/internal/cli/manifest"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

// planner is one run of kubectl keelson plan.
type planner struct {
	// management's client reads the cluster as it would be with the input applied. Stored reads it as it is.
	*management
	stored *readOnce
	merger *localapply.Merger
	guard  topology.Guard
	tell   func(format string, args ...any)

	// positions has every object of the input, and refused those that would not be stored.
	positions map[objectID]manifest.Position
	refused   map[objectID]bool
	result    report.Plan
}

func newPlanner(m *management, tell func(string, ...any)) (*planner, error) {
	schemas, err := discovery.NewDiscoveryClientForConfig(m.config)
	if err != nil {
		return nil, err
	}
	p := &planner{
		management: new(*m), stored: &readOnce{WithWatch: m.client}, merger: localapply.New(schemas.OpenAPIV3()), tell: tell,
		positions: map[objectID]manifest.Position{}, refused: map[objectID]bool{},
		result: report.Plan{Controller: m.controller(), ControlPlanes: []report.Outcome{}},
	}
	p.client = p.stored
	return p, nil
}

// subject is one control plane of a plan. Its edit may start with only a Cluster, or only the control plane.
type subject struct {
	edit
	// storedCluster is the Cluster before the input, where the input has it.
	storedCluster *clusterv1.Cluster
	// These say which of the things around the control plane the input changes.
	clusterChanges, classChanges, policyChanges bool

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
	// budgets are the policies that it would need a slot in, if nothing else holds it.
	budgets []policy.Policy
}

const notSeenByServer = "the API server has not been asked for its defaults"

// planAll adds what would happen to each subject to the result.
func (p *planner) planAll(ctx context.Context, subjects []*subject) error {
	done := p.progress("Planned", "control planes", len(subjects))
	if _, err := inParallel(subjects, func(s *subject) (struct{}, error) {
		defer done()
		return struct{}{}, p.planOne(ctx, s)
	}); err != nil {
		return err
	}
	shareSlots(subjects)
	for _, s := range subjects {
		if s.blind != "" {
			p.cannotTell(fmt.Sprintf("Cannot tell all that would change: %s. To see it before it rolls: hold those control planes, apply, then run kubectl keelson plan.", s.blind))
		}
		if s.refusal != "" {
			p.refuse(s.refusal, client.ObjectKeyFromObject(s.cluster).String())
		}
		if s.outcome != nil {
			p.result.ControlPlanes = append(p.result.ControlPlanes, *s.outcome)
		}
	}
	return nil
}

func (p *planner) planOne(ctx context.Context, s *subject) error {
	found, err := p.complete(ctx, s)
	if err == nil && found && s.cluster != nil && s.cluster.Spec.Topology.IsDefined() && s.cluster.DeletionTimestamp.IsZero() {
		found, err = p.applyClass(ctx, s)
	}
	if err == nil && found && s.after != nil {
		err = p.foresee(ctx, s)
	}
	if topology.LacksRight(err) {
		s.blind, s.outcome = "you may not read all that belongs to some control planes", s.unreadable(err)
		return nil
	}
	return err
}

// unreadable is the outcome for a control plane that this user sees too little of.
func (s *subject) unreadable(err error) *report.Outcome {
	outcome := &report.Outcome{Unpredictable: []string{err.Error()}}
	if s.after != nil {
		outcome.Namespace, outcome.Name = s.after.Namespace, s.after.Name
	} else {
		outcome.Namespace, outcome.Name = s.cluster.Namespace, cmp.Or(s.cluster.Spec.ControlPlaneRef.Name, s.cluster.Name)
	}
	return outcome
}

// complete reads the control plane or the Cluster that a subject lacks. Found is false if a Cluster's control plane does not exist.
func (p *planner) complete(ctx context.Context, s *subject) (found bool, err error) {
	if s.after == nil && s.cluster.Spec.ControlPlaneRef.IsDefined() {
		kcp, key := &controlplanev1.KubeadmControlPlane{}, client.ObjectKey{Namespace: s.cluster.Namespace, Name: s.cluster.Spec.ControlPlaneRef.Name}
		if err := p.client.Get(ctx, key, kcp); err != nil {
			return false, client.IgnoreNotFound(err)
		}
		s.before, s.after = kcp, kcp
	}
	if s.cluster == nil && s.before != nil {
		s.cluster, err = p.owner(ctx, s.before)
	}
	s.storedCluster = cmp.Or(s.storedCluster, s.cluster)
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
		queue := report.Hold{Reason: v1alpha1.FleetBudgetReason, Message: fmt.Sprintf("RolloutPolicy %s rolls %s at a time, and %d would be ready to",
			budget.Name, plan.Count(budget.MaxConcurrent, "control plane"), starting[budget.Name])}
		s.outcome.Gates, s.outcome.When = append(s.outcome.Gates, queue), "the rollout starts when it has a slot: "+queue.Message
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

func (p *planner) cannotTell(sentence string) {
	p.result.Unpredictable = appendNew(p.result.Unpredictable, sentence)
}

// progress returns a function to call as each of some pieces of work ends. A long job gets a line for each tenth.
func (p *planner) progress(verb, noun string, total int) (done func()) {
	const long, lines = 20, 10
	var mutex sync.Mutex
	count := 0
	return func() {
		mutex.Lock()
		defer mutex.Unlock()
		if count++; total >= long && count*lines/total != (count-1)*lines/total {
			p.tell("%s %d of %d %s", verb, count, total, noun)
		}
	}
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
