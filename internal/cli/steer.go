package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/plan"
)

// proposal is what a verb that steers would do to one control plane. Making one writes nothing.
type proposal struct {
	// outcome is shown before anything is written. It is nil where there is nothing to show.
	outcome *report.Outcome
	// question is asked about a single control plane. If it is empty, the name on the command line is consent.
	question string
	// carryOut writes, and says what it did. It is nil where there is nothing to do, which needless then says.
	carryOut func(context.Context) (string, error)
	needless string
}

func nothingToDo(format string, args ...any) proposal {
	return proposal{needless: fmt.Sprintf(format, args...)}
}

// steering is a verb that changes one control plane by name, or many by -l and -A.
type steering struct {
	consent   consent
	selection selection
	// verb starts the question about many.
	verb    string
	propose func(context.Context, *management, *controlplanev1.KubeadmControlPlane) (proposal, error)
}

func (s *steering) many() bool { return s.selection != selection{} }

// steer completes the command of a verb that steers.
func (a *app) steer(cmd *cobra.Command, s *steering) *cobra.Command {
	s.consent.addFlags(cmd)
	s.selection.addFlags(cmd)
	cmd.Use, cmd.ValidArgsFunction = cmd.Use+" (NAME | -l SELECTOR | -A)", a.completeControlPlanes
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if s.many() {
			return optionalName(cmd, args)
		}
		return oneName(cmd, args)
	}
	cmd.RunE = a.connected(func(ctx context.Context, m *management, name string) error {
		selected, err := m.controlPlanes(ctx, name, s.selection)
		if err != nil {
			return err
		}
		if s.many() {
			return a.steerMany(ctx, m, s, selected)
		}
		p, err := s.propose(ctx, m, selected[0])
		if err != nil {
			return err
		}
		return a.offer(ctx, m, s.consent, p)
	})
	return cmd
}

// offer shows one proposal and, with consent, carries it out.
func (a *app) offer(ctx context.Context, m *management, c consent, p proposal) error {
	if p.carryOut == nil {
		return a.say("%s", p.needless)
	}
	var shown []report.Outcome
	if p.outcome != nil {
		shown = append(shown, *p.outcome)
	}
	c.yes = c.yes || p.question == ""
	if goAhead, err := a.confirm(c, m.controller(), shown, p.question); !goAhead {
		return err
	}
	done, err := p.carryOut(ctx)
	if err != nil {
		return err
	}
	return a.say("%s", done)
}

// steerMany asks once. A control plane that fails, before the question or after it, stops none of the others.
func (a *app) steerMany(ctx context.Context, m *management, s *steering, selected []*controlplanev1.KubeadmControlPlane) error {
	if len(selected) == 0 {
		return errors.New("nothing was changed. " + report.NoneFound(s.selection.namespace(m)))
	}
	type attempt struct {
		name client.ObjectKey
		proposal
		err error
	}
	m.skipWorkloads = len(selected) > mostAsked
	attempts, _ := inParallel(selected, func(kcp *controlplanev1.KubeadmControlPlane) (attempt, error) {
		p, err := s.propose(ctx, m, kcp)
		return attempt{client.ObjectKeyFromObject(kcp), p, err}, nil
	})

	var failed []string
	fail := func(at attempt, err error) {
		a.tell("error: %s: %v", at.name, err)
		failed = append(failed, at.name.String())
	}
	var wanted []attempt
	var shown []report.Outcome
	for _, at := range attempts {
		switch {
		case at.err != nil:
			fail(at, at.err)
		case at.carryOut == nil:
			a.tell("%s", at.needless)
		default:
			if wanted = append(wanted, at); at.outcome != nil {
				shown = append(shown, *at.outcome)
			}
		}
	}
	if len(wanted) > 0 {
		goAhead, err := a.confirm(s.consent, m.controller(), shown, s.verb+" "+plan.Count(len(wanted), "control plane")+"?")
		if err != nil {
			return err
		}
		if !goAhead {
			wanted = nil
		}
	}
	for _, at := range wanted {
		if done, err := at.carryOut(ctx); err != nil {
			fail(at, err)
		} else if err := a.say("%s", done); err != nil {
			return err
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%d of %s failed: %s", len(failed), plan.Count(len(selected), "control plane"), report.Abridge(failed))
	}
	return nil
}

// proposeEdit forecasts an edit. Carrying it out creates the edit's templates and patches the spec that was shown.
func (m *management) proposeEdit(ctx context.Context, e edit, mutate func(*controlplanev1.KubeadmControlPlane), question, done string) (proposal, error) {
	outcome, err := m.planEdit(ctx, e)
	return proposal{outcome: &outcome, question: question, carryOut: func(ctx context.Context) (string, error) {
		for _, template := range e.templates {
			if err := m.client.Create(ctx, template.DeepCopy(), fieldOwner); client.IgnoreAlreadyExists(err) != nil {
				return "", fmt.Errorf("%s %s could not be created again, so nothing was changed: %s", template.GetKind(), template.GetName(), refusal(err, template.Object))
			}
		}
		return done, m.patchAsShown(ctx, e.before, mutate)
	}}, err
}
