package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/cli/redact"
	"github.com/keelson/keelson/internal/cli/report"
)

// consent is the flags of a command that shows a change and asks before it makes it.
type consent struct {
	yes, dryRun bool
}

func (c *consent) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "Do not ask.")
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "Show the change, and write nothing.")
}

// confirm shows some outcomes and reports whether to go ahead. A "no" is errNo.
func (a *app) confirm(c consent, controller report.Controller, outcomes []report.Outcome, question string) (bool, error) {
	if len(outcomes) > 0 {
		if err := a.print(report.Plan{Controller: controller, ControlPlanes: outcomes}); err != nil {
			return false, err
		}
		if _, err := io.WriteString(a.streams.Out, "\n"); err != nil {
			return false, err
		}
	}
	if c.dryRun {
		return false, a.say("This was a dry run: nothing was changed.")
	}
	if c.yes {
		return true, nil
	}
	if _, err := io.WriteString(a.streams.ErrOut, report.Escape(question)+" [y/N] "); err != nil {
		return false, err
	}
	answer, err := bufio.NewReader(a.streams.In).ReadString('\n')
	switch answer = strings.ToLower(strings.TrimSpace(answer)); {
	case answer == "y", answer == "yes":
		return true, nil
	case answer == "" && err != nil:
		return false, errors.New("standard input gave no answer, so nothing was changed: add --yes")
	}
	a.tell("Nothing was changed.")
	return false, errNo
}

// patch sends what mutate changes, as a merge patch that touches no other field.
func (m *management) patch(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, mutate func(*controlplanev1.KubeadmControlPlane), options ...client.PatchOption) (*controlplanev1.KubeadmControlPlane, error) {
	changed := kcp.DeepCopy()
	mutate(changed)
	if err := m.client.Patch(ctx, changed, client.MergeFrom(kcp), append(options, fieldOwner)...); err != nil {
		return nil, refusedEdit(err, kcp, changed)
	}
	return changed, nil
}

// fieldOwner must not begin with kubectl: Flux removes whatever such a manager has written.
const fieldOwner = client.FieldOwner("keelson-plugin")

// ownAnnotation sets an annotation by server-side apply, which makes the plugin an owner even if the value is there already.
func (m *management) ownAnnotation(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, key, value string) error {
	return m.applyAnnotation(ctx, kcp, key, map[string]string{key: value})
}

// disownAnnotation leaves an annotation to its other owners, and removes it if it has none.
func (m *management) disownAnnotation(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, key string) error {
	return m.applyAnnotation(ctx, kcp, key, nil)
}

// annotationManager is an annotation's own field manager. Each has one, since an apply drops all else that its manager had.
func annotationManager(key string) string { return string(fieldOwner) + "-" + path.Base(key) }

func (m *management) applyAnnotation(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, key string, annotations map[string]string) error {
	intent := &unstructured.Unstructured{}
	intent.SetGroupVersionKind(controlPlaneKind)
	intent.SetNamespace(kcp.Namespace)
	intent.SetName(kcp.Name)
	// With a UID, an apply cannot create the object.
	intent.SetUID(kcp.UID)
	intent.SetAnnotations(annotations)
	if err := m.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(intent), client.FieldOwner(annotationManager(key)), client.ForceOwnership); err != nil {
		return refusedEdit(err, kcp, kcp)
	}
	return nil
}

// patchAsShown is patch for an edit that the user has agreed to. It refuses if the spec is no longer the one they saw.
func (m *management) patchAsShown(ctx context.Context, shown *controlplanev1.KubeadmControlPlane, mutate func(*controlplanev1.KubeadmControlPlane)) error {
	latest, changed := shown, shown
	// A busy controller writes the status often, and each write is a conflict.
	backoff := retry.DefaultRetry
	backoff.Steps = 20
	err := retry.RetryOnConflict(backoff, func() error {
		latest = &controlplanev1.KubeadmControlPlane{}
		if err := m.client.Get(ctx, client.ObjectKeyFromObject(shown), latest); err != nil {
			return err
		}
		if latest.UID != shown.UID || latest.Generation != shown.Generation {
			return errors.New("its spec has changed since it was shown: run the command again to see the new one")
		}
		changed = latest.DeepCopy()
		mutate(changed)
		return m.client.Patch(ctx, changed, client.MergeFromWithOptions(latest, client.MergeFromWithOptimisticLock{}), fieldOwner)
	})
	if err != nil {
		return refusedEdit(err, shown, changed)
	}
	return nil
}

// tryEdit has the API server judge an edit without storing it.
func (m *management) tryEdit(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane, mutate func(*controlplanev1.KubeadmControlPlane)) (e edit, err error) {
	e.before = kcp
	if e.after, err = m.patch(collectWarnings(ctx, &e.warnings), kcp, mutate, client.DryRunAll); err != nil {
		return e, err
	}
	for i, warning := range e.warnings {
		e.warnings[i] = redact.Message(warning, fieldsOf(e.before), fieldsOf(e.after))
	}
	return e, nil
}

func refusedEdit(err error, before, after *controlplanev1.KubeadmControlPlane) error {
	return fmt.Errorf("%s was not changed: %s", before.Name, refusal(err, fieldsOf(before), fieldsOf(after)))
}

func fieldsOf(object client.Object) map[string]any {
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object) // API types always convert.
	return fields
}

// toUnstructured takes an object whose kind is set.
func toUnstructured(object client.Object) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: fieldsOf(object)}
}
