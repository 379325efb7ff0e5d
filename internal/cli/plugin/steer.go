package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/redact"
)

// Proposal is what a verb that steers would do to one control plane. Making one writes nothing.
type Proposal struct {
	// Outcome is shown before anything is written. It is nil where there is nothing to show.
	Outcome *report.Outcome
	// Question is asked about a single control plane. If it is empty, the name on the command line is consent.
	Question string
	// CarryOut writes, and Done then says what it did. Where there is nothing to do, CarryOut is nil and Done says why.
	CarryOut func(context.Context) error
	Done     string
}

// Steering is a verb that changes one control plane by name, or many by -l and -A.
type Steering struct {
	Selection
	consent Consent
	// Verb starts the question about many.
	Verb    string
	Propose func(context.Context, *Management, *ControlPlane) (Proposal, error)
}

// Steer completes the command of a verb that steers.
func (a *App) Steer(cmd *cobra.Command, s *Steering) *cobra.Command {
	s.consent.AddFlags(cmd)
	s.AddFlags(cmd)
	cmd.Use += " (NAME | -l SELECTOR | -A)"
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if s.Many() {
			return OptionalName(cmd, args)
		}
		return OneName(cmd, args)
	}
	return a.Connected(cmd, func(ctx context.Context, m *Management, name string) error {
		selected, err := m.Select(ctx, name, s.Selection)
		if err != nil {
			return err
		}
		if s.Many() {
			return m.steerMany(ctx, s, selected)
		}
		p, err := s.Propose(ctx, m, selected[0])
		if err != nil {
			return err
		}
		return m.Offer(ctx, s.consent, p)
	})
}

// Offer shows one proposal and, with consent, carries it out.
func (m *Management) Offer(ctx context.Context, c Consent, p Proposal) error {
	if p.CarryOut != nil {
		c.yes = c.yes || p.Question == ""
		if goAhead, err := m.confirm(c, p.Question, p); !goAhead {
			return err
		}
		if err := p.CarryOut(ctx); err != nil {
			return err
		}
	}
	return m.Say("%s", p.Done)
}

// steerMany asks once. A control plane that fails, before the question or after it, stops none of the others.
func (m *Management) steerMany(ctx context.Context, s *Steering, selected []*ControlPlane) error {
	if len(selected) == 0 {
		return errors.New("nothing was changed. " + report.NoneFound(s.Namespace(m)))
	}
	m.SkipWorkloads = len(selected) > MostAsked
	proposals, errs := make([]Proposal, len(selected)), make([]error, len(selected))
	endLook := m.LookOnce()
	_ = InParallel(selected, func(i int, kcp *ControlPlane) error {
		proposals[i], errs[i] = s.Propose(ctx, m, kcp)
		return nil
	})
	endLook()

	var wanted []Proposal
	var names, failed []string
	fail := func(name string, err error) {
		m.Tell("error: %s: %v", name, err)
		failed = append(failed, name)
	}
	for i, p := range proposals {
		switch name := client.ObjectKeyFromObject(selected[i]).String(); {
		case errs[i] != nil:
			fail(name, errs[i])
		case p.CarryOut == nil:
			m.Tell("%s", p.Done)
		default:
			wanted, names = append(wanted, p), append(names, name)
		}
	}
	goAhead, err := m.confirm(s.consent, s.Verb+" "+plan.Count(len(wanted), "control plane")+"?", wanted...)
	if err != nil {
		return err
	}
	if !goAhead {
		wanted = nil
	}
	errs = make([]error, len(wanted))
	_ = InParallel(wanted, func(i int, p Proposal) error {
		errs[i] = p.CarryOut(ctx)
		return nil
	})
	for i, p := range wanted {
		if errs[i] != nil {
			fail(names[i], errs[i])
		} else if err := m.Say("%s", p.Done); err != nil {
			return err
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%d of %s failed: %s", len(failed), plan.Count(len(selected), "control plane"), report.Abridge(failed))
	}
	return nil
}

// ProposeEdit forecasts an edit from TryEdit. Carrying it out creates the edit's templates and patches the spec that was shown.
func (m *Management) ProposeEdit(ctx context.Context, e Edit, question, done string) (Proposal, error) {
	outcome, _, err := m.ForecastEdit(ctx, e)
	return Proposal{Outcome: &outcome, Question: question, Done: done, CarryOut: func(ctx context.Context) error {
		for _, t := range e.Templates {
			if err := m.Client.Create(ctx, t.DeepCopy(), FieldOwner); client.IgnoreAlreadyExists(err) != nil {
				return fmt.Errorf("%s %s could not be created again, so nothing was changed: %s", t.GetKind(), t.GetName(), Refusal(err, t.Object))
			}
		}
		return m.PatchAsShown(ctx, e.Before, e.mutate)
	}}, err
}

// Consent is the flags of a command that shows a change and asks before it makes it.
type Consent struct {
	yes, dryRun bool
}

// AddFlags adds --yes and --dry-run.
func (c *Consent) AddFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "Do not ask.")
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "Show the change, and write nothing.")
}

// confirm shows the outcomes of some proposals and reports whether to go ahead. A "no" is ErrNo.
func (m *Management) confirm(c Consent, question string, proposals ...Proposal) (bool, error) {
	shown := report.Plan{Controller: m.Controller}
	for _, p := range proposals {
		if p.Outcome != nil {
			shown.ControlPlanes = append(shown.ControlPlanes, *p.Outcome)
		}
	}
	if len(shown.ControlPlanes) > 0 {
		if err := m.Print(shown); err != nil {
			return false, err
		}
		if _, err := io.WriteString(m.Streams.Out, "\n"); err != nil {
			return false, err
		}
	}
	switch {
	case len(proposals) == 0:
		return false, nil
	case c.dryRun:
		return false, m.Say("This was a dry run: nothing was changed.")
	case c.yes:
		return true, nil
	}
	answer, err := m.Ask(report.Escape(question)+" [y/N] ", "--yes")
	if err != nil || slices.Contains([]string{"y", "yes"}, strings.ToLower(answer)) {
		return err == nil, err
	}
	m.Tell("Nothing was changed.")
	return false, ErrNo
}

// FieldOwner must not begin with kubectl: Flux removes whatever such a manager has written.
const FieldOwner = client.FieldOwner("keelson-plugin")

// AnnotationManager is an annotation's own field manager. Each has one, since an apply drops all else that its manager had.
func AnnotationManager(key string) string { return string(FieldOwner) + "-" + path.Base(key) }

// ApplyAnnotation sets an annotation by server-side apply, which makes the plugin an owner even if the value is there already.
// A nil value leaves the annotation to its other owners, and removes it if it has none.
func (m *Management) ApplyAnnotation(ctx context.Context, kcp *ControlPlane, key string, value *string) error {
	intent := &unstructured.Unstructured{}
	intent.SetGroupVersionKind(ControlPlaneKind)
	intent.SetNamespace(kcp.Namespace)
	intent.SetName(kcp.Name)
	// With a UID, an apply cannot create the object.
	intent.SetUID(kcp.UID)
	if value != nil {
		intent.SetAnnotations(map[string]string{key: *value})
	}
	manager := client.FieldOwner(AnnotationManager(key))
	if err := m.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(intent), manager, client.ForceOwnership); err != nil {
		return refusedEdit(err, kcp, kcp)
	}
	return nil
}

// PatchAsShown stores an edit that the user has agreed to. It refuses if the spec is no longer the one they saw.
func (m *Management) PatchAsShown(ctx context.Context, shown *ControlPlane, mutate func(*ControlPlane)) error {
	changed := shown
	// A busy controller writes the status often, and each write is a conflict.
	backoff := retry.DefaultRetry
	backoff.Steps = 20
	err := retry.RetryOnConflict(backoff, func() error {
		latest := &ControlPlane{}
		if err := m.Client.Get(ctx, client.ObjectKeyFromObject(shown), latest); err != nil {
			return err
		}
		if latest.UID != shown.UID || latest.Generation != shown.Generation {
			return errors.New("its spec has changed since it was shown: run the command again to see the new one")
		}
		changed = latest.DeepCopy()
		mutate(changed)
		return m.Client.Patch(ctx, changed, client.MergeFromWithOptions(latest, client.MergeFromWithOptimisticLock{}), FieldOwner)
	})
	if err != nil {
		return refusedEdit(err, shown, changed)
	}
	return nil
}

// TryEdit has the API server judge an edit without storing it.
func (m *Management) TryEdit(ctx context.Context, kcp *ControlPlane, mutate func(*ControlPlane)) (e Edit, err error) {
	e = Edit{Before: kcp, After: kcp.DeepCopy(), mutate: mutate}
	mutate(e.After)
	if err := m.Client.Patch(CollectWarnings(ctx, &e.Warnings), e.After, client.MergeFrom(kcp), client.DryRunAll, FieldOwner); err != nil {
		return e, refusedEdit(err, kcp, e.After)
	}
	for i, warning := range e.Warnings {
		e.Warnings[i] = redact.Message(warning, ToUnstructured(e.Before).Object, ToUnstructured(e.After).Object)
	}
	return e, nil
}

func refusedEdit(err error, before, after *ControlPlane) error {
	return fmt.Errorf("%s was not changed: %s", before.Name, Refusal(err, ToUnstructured(before).Object, ToUnstructured(after).Object))
}

// ToUnstructured converts an API object. The result has a kind only if the object's is set.
func ToUnstructured(object client.Object) *unstructured.Unstructured {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object) // API types always convert.
	return &unstructured.Unstructured{Object: fields}
}

// Refusal words an API server's error on one line, without the objects' values.
func Refusal(err error, objects ...map[string]any) string {
	return OneLine(redact.Message(err.Error(), objects...))
}

// OneLine joins the lines of a message, which may be a bulleted list.
func OneLine(message string) string {
	var joined string
	for line := range strings.Lines(message) {
		switch line = strings.TrimLeft(strings.TrimSpace(line), "*- "); {
		case line == "":
		case joined == "":
			joined = line
		case strings.HasSuffix(joined, ":"):
			joined += " " + line
		default:
			joined += "; " + line
		}
	}
	return joined
}

type warningsKey struct{}

// CollectWarnings returns a context whose requests, made one at a time, add the API server's warnings to a list.
func CollectWarnings(ctx context.Context, into *[]string) context.Context {
	return context.WithValue(ctx, warningsKey{}, into)
}

// warningRouter keeps warnings off the terminal until they have been redacted and escaped.
type warningRouter struct{}

// HandleWarningHeaderWithContext implements rest.WarningHandlerWithContext.
func (warningRouter) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if into, ok := ctx.Value(warningsKey{}).(*[]string); ok && !isPreview(text) && !slices.Contains(*into, text) {
		*into = append(*into, text)
	}
}

// isPreview recognizes the admission preview. The plugin says the same, and also knows the rest of its input, without
// which the preview can name the wrong revision to approve, or miss a template that comes with the edit.
func isPreview(warning string) bool {
	starts := func(prefix string) bool { return strings.HasPrefix(warning, prefix) }
	missesTemplate := starts("spec.machineTemplate.spec.infrastructureRef: ") && !strings.Contains(warning, "the kind")
	return missesTemplate || starts("this edit ") || starts("the rollout ") || starts(plan.WorkerNotePrefix) ||
		strings.Contains(warning, v1alpha1.ApprovedRevisionAnnotation+"=") || strings.Contains(warning, "--revision")
}
