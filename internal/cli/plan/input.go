package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/convert"
	"github.com/keelson/keelson/internal/capi/topology"
	"github.com/keelson/keelson/internal/cli/manifest"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

var (
	clusterClassKind = clusterv1.GroupVersion.WithKind("ClusterClass").GroupKind()
	policyKind       = v1alpha1.GroupVersion.WithKind("RolloutPolicy").GroupKind()
	secretKind       = corev1.SchemeGroupVersion.WithKind("Secret").GroupKind()
)

// objectID names an object whatever its API version.
type objectID struct {
	kind schema.GroupKind
	key  client.ObjectKey
}

func idIn(namespace string, kind schema.GroupKind, name string) objectID {
	return objectID{kind, client.ObjectKey{Namespace: namespace, Name: name}}
}

func idOf(document manifest.Document) objectID {
	return objectID{document.GroupVersionKind().GroupKind(), client.ObjectKeyFromObject(document)}
}

// isClusterAPI reports whether a kind belongs to Cluster API, to one of its providers or to Keelson.
func isClusterAPI(kind schema.GroupKind) bool {
	return strings.HasSuffix("."+kind.Group, "."+plugin.ClusterKind.Group)
}

func (p *planner) planInput(ctx context.Context, documents []manifest.Document) error {
	clusters, others, err := p.sort(documents)
	if err != nil {
		return err
	}
	// A Cluster is judged against its class, so the classes are taken in first.
	if err := p.try(ctx, "objects", others); err != nil {
		return err
	}
	if err := p.try(ctx, "Clusters", clusters); err != nil {
		return err
	}
	subjects, err := p.affected(ctx)
	if err != nil {
		return err
	}
	if len(subjects) > plugin.MostAsked {
		p.SkipWorkloads = true
		p.note("With more than %d control planes, none is asked about its health: the order and the start take every Machine as healthy.",
			plugin.MostAsked)
	}
	err = p.planAll(ctx, subjects)
	if r := &p.result; len(r.ControlPlanes) == 0 && len(r.Unpredictable) == 0 && len(r.Refusals) == 0 {
		p.note("The input has %s, and none is or changes a KubeadmControlPlane.", plan.Count(len(documents), "object"))
	}
	return err
}

// sort gives each document its namespace, and returns those that the API server can be asked about.
func (p *planner) sort(documents []manifest.Document) (clusters, others []manifest.Document, err error) {
	defined := definedKinds(documents)
	var unserved []string
	for _, d := range documents {
		kind := d.GroupVersionKind().GroupKind()
		mapping, err := p.mappingOf(kind)
		switch {
		case err != nil:
			return nil, nil, err
		case strings.EqualFold(kind.Kind, plugin.ControlPlaneKind.Kind) && kind != plugin.ControlPlaneKind.GroupKind():
			p.refuse(fmt.Sprintf("%s: this is almost a control plane: set kind to %s and apiVersion to %s",
				d.Position, plugin.ControlPlaneKind.Kind, plugin.ControlPlaneKind.GroupVersion()))
			continue
		case mapping == nil && !defined[kind] && (isClusterAPI(kind) || kind.Kind == policyKind.Kind || kind.Kind == clusterClassKind.Kind):
			// A misspelt kind must not pass as an unrelated object, and so as no change.
			p.refuse(fmt.Sprintf("%s: the cluster has no kind %s in %s: correct kind and apiVersion, or install its provider",
				d.Position, kind.Kind, kind.Group))
			continue
		case mapping == nil:
			unserved = append(unserved, kind.String())
			continue
		case mapping.Scope.Name() == meta.RESTScopeNameRoot:
			d.SetNamespace("")
		case d.GetNamespace() == "":
			d.SetNamespace(p.Namespace)
		}
		if problem := p.misplaced(d); problem != "" {
			p.refuse(d.Position.String() + ": " + problem)
			continue
		}
		p.positions[idOf(d)] = d.Position
		if kind == plugin.ClusterKind {
			clusters = append(clusters, d)
		} else {
			others = append(others, d)
		}
	}
	if len(unserved) > 0 {
		slices.Sort(unserved)
		p.note("Not checked, as the cluster does not serve them: %s.", report.Abridge(slices.Compact(unserved)))
	}
	return clusters, others, nil
}

// definedKinds returns the kinds that the documents' own CRDs would add.
func definedKinds(documents []manifest.Document) map[schema.GroupKind]bool {
	kinds := map[schema.GroupKind]bool{}
	for _, d := range documents {
		if d.GetKind() == "CustomResourceDefinition" {
			group, _, _ := unstructured.NestedString(d.Object, "spec", "group")
			kind, _, _ := unstructured.NestedString(d.Object, "spec", "names", "kind")
			kinds[schema.GroupKind{Group: group, Kind: kind}] = true
		}
	}
	return kinds
}

// mappingOf returns nil for a kind that the cluster does not serve.
func (p *planner) mappingOf(kind schema.GroupKind) (*meta.RESTMapping, error) {
	mapping, err := p.Client.RESTMapper().RESTMapping(kind)
	// Discovery also answers to a kind in lower case, which the API server would refuse.
	if meta.IsNoMatchError(err) || kind.Kind == strings.ToLower(kind.Kind) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("looking up the kind %s: %w", kind, err)
	}
	return mapping, nil
}

// misplaced says what is wrong with a document's name or namespace, if anything.
func (p *planner) misplaced(d manifest.Document) string {
	id := idOf(d)
	switch earlier, repeated := p.positions[id]; {
	case id.key.Name == "":
		return fmt.Sprintf("a %s has no metadata.name: set it, in quotes if it looks like a number", id.kind.Kind)
	case !isClusterAPI(id.kind):
	case p.NamespaceGiven && id.key.Namespace != "" && id.key.Namespace != p.Namespace:
		return fmt.Sprintf("%s %s is in namespace %s, not %s: drop -n", id.kind.Kind, id.key.Name, id.key.Namespace, p.Namespace)
	case repeated:
		return fmt.Sprintf("%s %s is also at %s: keep one of the two", id.kind.Kind, id.key.Name, earlier)
	}
	return ""
}

// try dry-runs documents, and has later reads see those that would be stored.
func (p *planner) try(ctx context.Context, noun string, documents []manifest.Document) error {
	done := p.progress("Tried", noun, len(documents))
	results := make([]applied, len(documents))
	if err := plugin.InParallel(documents, func(i int, d manifest.Document) (err error) {
		defer done()
		results[i], err = p.tryOne(ctx, d)
		return err
	}); err != nil {
		return err
	}
	var unstored []*unstructured.Unstructured
	for _, change := range results {
		object, err := p.takeIn(ctx, change)
		if err != nil {
			change.refuse(err)
		}
		if change.refusal != "" {
			p.refused[idOf(change.Document)] = true
			p.refuse(change.refusal)
			continue
		}
		p.noteUnchecked(change)
		if change.after != nil {
			p.accepted = append(p.accepted, change)
		}
		if object != nil {
			unstored = append(unstored, object)
		}
	}
	p.Client = plugin.Overlay{WithWatch: p.Client, Unstored: unstored}
	return nil
}

// takeIn returns a document's object in the form that later reads want, or nil if they are to see the stored one.
func (p *planner) takeIn(ctx context.Context, change applied) (*unstructured.Unstructured, error) {
	if !change.changes() && !change.relabels() {
		return nil, nil
	}
	switch id := idOf(change.Document); id.kind {
	case plugin.ClusterKind:
		cluster, err := convert.Cluster(ctx, change.after)
		if err != nil {
			return nil, err
		}
		return plugin.ToUnstructured(cluster), nil
	case clusterClassKind:
		class, err := convert.ClusterClass(ctx, change.after)
		if err != nil {
			return nil, err
		}
		topology.MarkReconciled(class)
		if change.changes() {
			p.changedClasses[id.key] = true
		}
		return plugin.ToUnstructured(class), nil
	case deploymentKind:
		d, err := convert.MachineDeployment(ctx, change.after)
		if err != nil {
			return nil, err
		}
		// Without a dry run, a new one lacks the label that Cluster API's defaulting adds.
		metav1.SetMetaDataLabel(&d.ObjectMeta, clusterv1.ClusterNameLabel, d.Spec.ClusterName)
		return plugin.ToUnstructured(d), nil
	case policyKind:
		_, err := toPolicy(change.after)
		return change.after, err
	case secretKind:
		// Only the API server turns stringData into data. And a file under review must not choose which host is dialled.
		if change.unchecked != "" || strings.HasSuffix(id.key.Name, "-"+string(secret.Kubeconfig)) {
			return nil, nil
		}
	case plugin.ControlPlaneKind.GroupKind():
		_, err := convert.ControlPlane(ctx, change.after)
		return nil, err
	}
	return change.after, nil
}

// toPolicy returns a usable selector even with an error.
func toPolicy(object *unstructured.Unstructured) (policy.Policy, error) {
	typed := &v1alpha1.RolloutPolicy{}
	err := plugin.Fill(typed, object)
	parsed, errs := policy.Parse(typed)
	if err == nil && len(errs) > 0 {
		err = errs.ToAggregate()
	}
	return parsed, err
}

// noteUnchecked keeps a change that could reach a control plane, and that nobody has judged, from passing as harmless.
func (p *planner) noteUnchecked(change applied) {
	switch {
	case change.unchecked == "", change.after != nil && !change.changes() && !change.relabels():
	case isClusterAPI(change.GroupVersionKind().GroupKind()):
		p.cannotTell("Cannot tell whether the API server accepts a %s in the input: %s.", change.GetKind(), change.unchecked)
	default:
		note := fmt.Sprintf("A %s in the input is not checked: %s.", change.GetKind(), change.unchecked)
		p.result.Notes = plugin.AppendNew(p.result.Notes, note)
	}
}

// tryOne judges a Cluster by the class in the input. The API server would take the variables' schemas and
// defaults, and the list of versions, from the stored one.
func (p *planner) tryOne(ctx context.Context, d manifest.Document) (applied, error) {
	// SOPS leaves this key in a file that it has encrypted.
	if _, encrypted := d.Object["sops"]; encrypted {
		return applied{Document: d, unchecked: "it is encrypted"}, nil
	}
	if !p.isClusterOfChangedClass(ctx, d) {
		return p.applier.dryRun(ctx, d, func(error) bool { return false })
	}
	change, err := p.applier.dryRun(ctx, d, topology.IsCoreRefusal)
	if err != nil || change.after == nil {
		return change, err
	}
	// Core's warning is about the stored class.
	aboutClass := func(warning string) bool { return strings.HasPrefix(warning, "Cluster refers to ClusterClass") }
	change.warnings = slices.DeleteFunc(change.warnings, aboutClass)
	if change.before, change.after, err = p.acceptHere(ctx, change); err != nil {
		change.refuse(err)
	}
	return change, nil
}

func (p *planner) isClusterOfChangedClass(ctx context.Context, d manifest.Document) bool {
	if idOf(d).kind != plugin.ClusterKind {
		return false
	}
	written, err := convert.Cluster(ctx, d.Unstructured)
	return err == nil && written.Spec.Topology.IsDefined() && p.changedClasses[written.GetClassKey()]
}

// acceptHere returns a Cluster before and after its document, in the newest API version and with its class's defaults.
func (p *planner) acceptHere(ctx context.Context, change applied) (before, after *unstructured.Unstructured, _ error) {
	merged, err := p.applier.merge(change.before, change.Unstructured)
	if err != nil {
		return nil, nil, err
	}
	was, wasErr := convert.Cluster(ctx, change.before)
	is, isErr := convert.Cluster(ctx, change.after)
	undefaulted, mergedErr := convert.Cluster(ctx, merged)
	if err := cmp.Or(wasErr, isErr, mergedErr); err != nil {
		return nil, nil, err
	}
	is.Spec.Topology = undefaulted.Spec.Topology
	if err := topology.Accept(ctx, &p.guard, p.Client, p.Management, was, is); err != nil {
		return nil, nil, err
	}
	if was != nil {
		before = plugin.ToUnstructured(was)
	}
	return before, plugin.ToUnstructured(is), nil
}
