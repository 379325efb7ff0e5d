package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/plugin/manifest"
	"github.com/keelson/keelson/internal/plugin/report"
)

var (
	clusterKind      = clusterv1.GroupVersion.WithKind("Cluster").GroupKind()
	clusterClassKind = clusterv1.GroupVersion.WithKind("ClusterClass").GroupKind()
	policyKind       = v1alpha1.GroupVersion.WithKind("RolloutPolicy").GroupKind()
)

// edit is everything that an input changes about one control plane.
type edit struct {
	// before is nil for a creation.
	before, after *controlplanev1.KubeadmControlPlane
	// cluster is nil unless the input has the Cluster.
	cluster *clusterv1.Cluster
	// templates are infrastructure templates that do not exist yet.
	templates []*unstructured.Unstructured

	unpredictable, warnings, notes []string
}

// input works out the edits that some documents make.
type input struct {
	*management
	mode      applyMode
	documents []manifest.Document
	edits     []*edit
	result    *report.Plan
}

func (m *management) planInput(ctx context.Context, documents []manifest.Document, mode applyMode, result *report.Plan) error {
	in := &input{management: m, mode: mode, documents: documents, result: result}
	if err := in.checkKinds(); err != nil {
		return err
	}
	// A Cluster adds to its control plane's edit, so control planes come first.
	for _, pass := range []struct {
		kind schema.GroupKind
		add  func(context.Context, manifest.Document, applied) error
	}{{controlPlaneKind.GroupKind(), in.addControlPlane}, {clusterKind, in.addCluster}, {clusterClassKind, in.addClusterClass}} {
		documents, err := in.ofKind(pass.kind)
		if err != nil {
			return err
		}
		for _, document := range documents {
			change, err := mode.dryRun(ctx, m.client, document)
			if err != nil {
				return err
			}
			if err := pass.add(ctx, document, change); err != nil {
				return fmt.Errorf("%s: %w", document.Position, err)
			}
		}
	}
	for _, e := range in.edits {
		if err := in.addTemplate(ctx, e); err != nil {
			return err
		}
	}
	outcomes, err := inParallel(in.edits, func(e *edit) (report.Outcome, error) { return m.planEdit(ctx, *e) })
	result.ControlPlanes = append(result.ControlPlanes, outcomes...)

	if len(result.ControlPlanes) == 0 && len(result.Unpredictable) == 0 {
		result.Notes = append(result.Notes, fmt.Sprintf("The input has %s, and none is or changes a KubeadmControlPlane.", plan.Count(len(documents), "object")))
	}
	if slices.ContainsFunc(documents, func(d manifest.Document) bool { return d.GroupVersionKind().GroupKind() == policyKind }) {
		result.Notes = append(result.Notes, "The input has a RolloutPolicy. This plan goes by the policies that are stored now: apply that one first.")
	}
	return err
}

// checkKinds keeps a misspelt control plane from passing as an unrelated object, and so as no change.
func (in *input) checkKinds() error {
	for _, d := range in.documents {
		kind := d.GroupVersionKind().GroupKind()
		if strings.EqualFold(kind.Kind, controlPlaneKind.Kind) && kind != controlPlaneKind.GroupKind() {
			return fmt.Errorf("%s: this is almost a control plane: set kind to %s and apiVersion to %s", d.Position, controlPlaneKind.Kind, controlPlaneKind.GroupVersion())
		}
		if kind.Group != controlPlaneKind.Group && kind.Group != clusterKind.Group {
			continue
		}
		// Discovery also answers to a kind in lower case, which the API server would refuse.
		if _, err := in.client.RESTMapper().RESTMapping(kind); meta.IsNoMatchError(err) || kind.Kind == strings.ToLower(kind.Kind) {
			return fmt.Errorf("%s: the cluster has no kind %s in %s: correct kind, or install its provider", d.Position, kind.Kind, kind.Group)
		}
	}
	return nil
}

// ofKind returns the documents of a namespaced kind, each with its namespace set.
func (in *input) ofKind(kind schema.GroupKind) (documents []manifest.Document, err error) {
	seen := map[client.ObjectKey]manifest.Position{}
	for _, d := range in.documents {
		if d.GroupVersionKind().GroupKind() != kind {
			continue
		}
		if d.GetNamespace() == "" {
			d.SetNamespace(in.namespace)
		}
		key := client.ObjectKeyFromObject(d)
		switch earlier, repeated := seen[key]; {
		case key.Name == "":
			return nil, fmt.Errorf("%s: a %s has no metadata.name: set it, in quotes if it looks like a number", d.Position, kind.Kind)
		case in.namespaceGiven && key.Namespace != in.namespace:
			return nil, fmt.Errorf("%s: %s %s is in namespace %s, not %s: drop -n", d.Position, kind.Kind, key.Name, key.Namespace, in.namespace)
		case repeated:
			return nil, fmt.Errorf("%s: %s %s is also at %s: keep one of the two", d.Position, kind.Kind, key, earlier)
		}
		seen[key] = d.Position
		documents = append(documents, d)
	}
	return documents, nil
}

func (in *input) addControlPlane(ctx context.Context, _ manifest.Document, change applied) (err error) {
	e := &edit{warnings: change.warnings}
	if e.after, err = toControlPlane(ctx, in.client.Scheme(), change.after); err != nil {
		return err
	}
	if change.before != nil {
		if e.before, err = toControlPlane(ctx, in.client.Scheme(), change.before); err != nil {
			return err
		}
	}
	if _, owned := e.after.Labels[clusterv1.ClusterTopologyOwnedLabel]; owned {
		e.warnings = append(e.warnings, "a ClusterClass writes this spec and would take the edit back: make it in the Cluster's spec.topology, or in the class")
	}
	in.edits = append(in.edits, e)
	return nil
}

// addTemplate takes in the infrastructure template that a control plane names, if the input has it.
func (in *input) addTemplate(ctx context.Context, e *edit) error {
	ref := e.after.Spec.MachineTemplate.Spec.InfrastructureRef
	templates, err := in.ofKind(ref.GroupKind())
	i := slices.IndexFunc(templates, func(d manifest.Document) bool {
		return d.GetName() == ref.Name && d.GetNamespace() == e.after.Namespace
	})
	if err != nil || i < 0 {
		return err
	}
	change, err := in.mode.dryRun(ctx, in.client, templates[i])
	switch {
	case err != nil:
		return err
	case change.before == nil:
		e.templates = append(e.templates, change.after)
	case specChanged(change):
		e.notes = append(e.notes, fmt.Sprintf("%s %s is edited in place, which replaces no Machine: to roll it out, give it a new name.", ref.Kind, ref.Name))
	}
	return nil
}

func specChanged(change applied) bool {
	return !equality.Semantic.DeepEqual(change.before.Object["spec"], change.after.Object["spec"])
}

func (m *management) planEdit(ctx context.Context, e edit) (outcome report.Outcome, err error) {
	if e.before != nil && e.cluster == nil {
		if e.cluster, err = m.owner(ctx, e.before); err != nil {
			return outcome, err
		}
	}
	outcome = report.Outcome{Namespace: e.after.Namespace, Name: e.after.Name}
	switch {
	case e.before == nil:
		outcome.New, outcome.Creates = true, int(replicas(e.after))
	case e.cluster == nil:
		outcome.Notes = []string{noOwner + "."}
	default:
		state, err := m.observe(ctx, e.after, e.cluster, e.templates...)
		if err != nil {
			return outcome, err
		}
		if outcome, err = m.forecast(ctx, state, e.before); err != nil {
			return outcome, err
		}
	}
	outcome.Unpredictable, outcome.Warnings, outcome.Notes = e.unpredictable, e.warnings, slices.Concat(e.notes, outcome.Notes)
	return outcome, nil
}

func replicas(kcp *controlplanev1.KubeadmControlPlane) int32 {
	return ptr.Deref(kcp.Spec.Replicas, 1)
}
