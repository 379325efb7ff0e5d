package observe

import (
	"context"
	"fmt"
	"slices"

	"github.com/blang/semver/v4"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

func (o *Observer) revisions(ctx context.Context, reader client.Reader, state *State) (err error) {
	kcp, s := state.KCP, &state.Observation
	if state.Template, err = o.provided(ctx, kcp.Spec.MachineTemplate.Spec.InfrastructureRef, kcp.Namespace); err != nil {
		return fmt.Errorf("reading the infrastructure template: %w", err)
	}
	state.Spec = revision.Of(kcp).WithTemplate(state.Template)
	if state.History, err = revision.Load(ctx, reader, kcp, state.decode); err != nil {
		return err
	}
	state.Outdated = map[string][]string{}
	for i, m := range state.Machines {
		if state.Outdated[m.Name], err = state.differences(ctx, state.Spec, m); err != nil {
			return err
		}
		s.Machines[i].MatchesSpec = len(state.Outdated[m.Name]) == 0
	}

	var damage string
	if state.Admitted, damage, err = o.admitted(ctx, state); err != nil {
		return err
	}
	for i, m := range state.Machines {
		differences := state.Outdated[m.Name]
		if state.Admitted.Name != state.Spec.Name {
			if differences, err = state.differences(ctx, state.Admitted, m); err != nil {
				return err
			}
		}
		s.Machines[i].MatchesAdmitted = len(differences) == 0
	}
	s.Spec, s.Admitted, s.Running = summarize(state.Spec), summarize(state.Admitted), summarize(state.Running)
	s.Admitted.Damage = damage
	if state.Admitted.Name != state.Spec.Name {
		s.Changes = revision.Changes(state.Admitted, state.Spec)
	}

	state.Effective = state.Admitted.Into(kcp)
	if state.Admitted.Version != state.Spec.Version {
		// The live dns may need the version that still waits.
		if state.Effective.Annotations == nil {
			state.Effective.Annotations = map[string]string{}
		}
		state.Effective.Annotations[controlplanev1.SkipCoreDNSAnnotation] = ""
	}
	return nil
}

// admitted finds the revision that the annotation names, or recovers one from the Machines. It also sets state.Running.
func (o *Observer) admitted(ctx context.Context, state *State) (admitted revision.Revision, damage string, err error) {
	if len(state.Machines) == 0 {
		return state.Spec, "", nil
	}
	last := len(state.Machines) - 1
	newest, newestIsCurrent := state.Machines[last], state.Observation.Machines[last].MatchesSpec
	state.Running = state.Spec
	if !newestIsCurrent {
		if state.Running, _, err = o.builtFrom(ctx, state, newest); err != nil {
			return admitted, "", err
		}
	}

	name := state.Observation.Record.Admitted
	// A newest Machine with no revision is upstream's work, and so is any rollout that it is part of.
	if name == state.Spec.Name || (newestIsCurrent && newest.Revision() == "") {
		return state.Spec, "", nil
	}
	for _, m := range slices.Backward(state.Machines) {
		if name != "" && m.Revision() == name {
			return o.builtFrom(ctx, state, m)
		}
	}
	return state.Running, "", nil
}

// builtFrom returns a Machine's revision: the stored one, or else what the Machine itself shows, with a note of the damage.
func (o *Observer) builtFrom(ctx context.Context, state *State, m revision.Machine) (r revision.Revision, damage string, err error) {
	stored, found := state.History.Find(m.Revision())
	if r = stored.Revision; !found || stored.Damage != nil {
		r = revision.Recover(state.KCP, m)
		if m.Revision() != "" {
			// It keeps the name, so that Machines built for a repair count as equal to the others.
			r.Name = m.Revision()
			problem := "is missing"
			if found {
				problem = stored.Damage.Error()
			}
			damage = fmt.Sprintf("Secret %s, which holds the admitted revision, %s: restore it, or remove the %s annotation to have it rebuilt from the newest Machine",
				revision.SecretName(state.KCP.Name, r.Name), problem, v1alpha1.AdmittedRevisionAnnotation)
		}
	}
	template, err := o.provided(ctx, r.InfrastructureRef, state.KCP.Namespace)
	if err != nil {
		return r, "", fmt.Errorf("reading the infrastructure template of revision %s: %w", r.Name, err)
	}
	return r.WithTemplate(template), damage, nil
}

func summarize(r revision.Revision) plan.Revision {
	summary := plan.Revision{Name: r.Name}
	var err error
	summary.Version, err = semver.ParseTolerant(r.Version)
	switch {
	case err != nil:
		summary.Unbuildable = fmt.Sprintf("%q is not a version: correct spec.version", r.Version)
	case r.Template == nil:
		summary.Unbuildable = fmt.Sprintf("%s %s does not exist: create it, or name another in spec.machineTemplate.spec.infrastructureRef", r.InfrastructureRef.Kind, r.InfrastructureRef.Name)
	}
	return summary
}

// Revision returns the spec's, the admitted or the running revision by name.
func (s *State) Revision(name string) revision.Revision {
	switch name {
	case s.Spec.Name:
		return s.Spec
	case s.Admitted.Name:
		return s.Admitted
	}
	return s.Running
}
