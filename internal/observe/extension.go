package observe

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/extension"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

// askExtension finds out which of the outdated Machines a runtime extension can update.
func (o *Observer) askExtension(ctx context.Context, state *State) {
	s := &state.Observation
	if s.AsksExtensions = o.Extensions != nil; !s.AsksExtensions {
		return
	}
	asker := extensionAsker{Observer: o, state: state}
	for i := range s.Machines {
		m := &s.Machines[i]
		if m.Deleting || m.Node == "" || !m.Complete || m.UpdatingInPlace {
			continue
		}
		if !m.MatchesSpec && !m.ToSpec.Covered {
			m.ToSpec.Extension = asker.ask(ctx, state.Machines[i], state.Spec)
		}
		if !m.MatchesAdmitted && !m.ToAdmitted.Covered {
			m.ToAdmitted.Extension = asker.ask(ctx, state.Machines[i], state.Admitted)
		}
	}
}

// extensionAsker asks about the Machines of one reading.
// After a failure it asks no more, so that a slow extension delays no repair for long.
type extensionAsker struct {
	*Observer
	state          *State
	handler        *extension.Handler
	sought, failed bool
}

// question is all that an extension's answer may go by.
type question struct {
	machine, config specVersion
	infra           int64
	revision        string
	registration    objectVersion
}

func (a *extensionAsker) ask(ctx context.Context, m revision.Machine, r revision.Revision) plan.ExtensionAnswer {
	var covers bool
	var err error
	if !a.sought {
		a.sought = true
		a.handler, err = a.Extensions.Find(ctx, m.Namespace)
	}
	if a.handler != nil && !a.failed && r.Template != nil {
		registration := objectVersion{a.handler.Config.UID, a.handler.Config.ResourceVersion}
		key := question{specOf(m), specOf(m.Config), m.Infra.Generation, r.Name, registration}
		covers, err = a.state.results.answers.get(key, func() (bool, error) { return a.canUpdate(ctx, m, r) })
	}
	if err != nil {
		a.failed = true
		a.state.cannotRead(ctx, "The runtime extension's answer", err)
	}
	switch {
	case a.failed:
		return plan.ExtensionFails
	case covers:
		return plan.ExtensionCovers
	}
	return plan.ExtensionDeclines
}

func (a *extensionAsker) canUpdate(ctx context.Context, m revision.Machine, r revision.Revision) (bool, error) {
	current := upstream.MachineObjects{Machine: m.Machine, Config: m.Config, Infra: &unstructured.Unstructured{}}
	desired, err := a.state.UpdatedObjects(m, r)
	if err != nil || desired.Infra.GroupVersionKind().GroupKind() != m.Spec.InfrastructureRef.GroupKind() {
		return false, err
	}
	current.Infra.SetGroupVersionKind(desired.Infra.GroupVersionKind())
	if err := a.Live.Get(ctx, client.ObjectKeyFromObject(m.Infra), current.Infra); err != nil {
		return false, err
	}
	return a.Extensions.CanUpdate(ctx, a.handler, current, desired)
}

// UpdatedObjects returns what to apply to a complete Machine's three objects, to give them a revision that has its template.
func (s *State) UpdatedObjects(m revision.Machine, r revision.Revision) (upstream.MachineObjects, error) {
	return upstream.UpdatedObjects(r.Into(s.KCP), s.Cluster, r.Template, m.Machine, m.Config, m.Infra)
}
