package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/convert"
	"github.com/keelson/keelson/internal/capi/topology"
	"github.com/keelson/keelson/internal/cli/manifest"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
)

var (
	clusterKind      = clusterv1.GroupVersion.WithKind("Cluster").GroupKind()
	clusterClassKind = clusterv1.GroupVersion.WithKind("ClusterClass").GroupKind()
	policyKind       = v1alpha1.GroupVersion.WithKind("RolloutPolicy").GroupKind()
	secretKind       = corev1.SchemeGroupVersion.WithKind("Secret").GroupKind()
)

// objectID names an object whatever its API version.
type objectID struct {
	kind schema.GroupKind
	key  client.ObjectKey
}

func idOf(document manifest.Document) objectID {
	return objectID{document.GroupVersionKind().GroupKind(), client.ObjectKeyFromObject(document)}
}

// isClusterAPI reports whether a kind belongs to Cluster API, to one of its providers or to Keelson.
func isClusterAPI(kind schema.GroupKind) bool {
	return strings.HasSuffix("."+kind.Group, "."+clusterKind.Group)
}

// input is what applying some documents would come to, each by itself.
type input struct {
	*planner
	applier applier
	// accepted are the documents that would be stored, in order but for the Clusters, which come last.
	accepted []applied
	// changedClasses are those whose spec is new or changes. What changes in a template is added later.
	changedClasses map[client.ObjectKey]bool
}

func (p *planner) planInput(ctx context.Context, documents []manifest.Document, mode applyMode) error {
	in := &input{planner: p, applier: applier{mode, p.stored, p.merger}, changedClasses: map[client.ObjectKey]bool{}}
	clusters, others, err := in.sort(documents)
	if err != nil {
		return err
	}
	// A Cluster is judged against its class, so the classes are taken in first.
	if err := in.try(ctx, "objects", others, in.tryOther); err != nil {
		return err
	}
	if err := in.try(ctx, "Clusters", clusters, in.tryCluster); err != nil {
		return err
	}
	subjects, err := in.affected(ctx)
	if err != nil {
		return err
	}
	if p.skipWorkloads = len(subjects) > mostAsked; p.skipWorkloads {
		p.result.Notes = append(p.result.Notes, fmt.Sprintf(
			"With more than %d control planes, none is asked about its health: the order and the start take every Machine as healthy.", mostAsked))
	}
	if err := p.planAll(ctx, subjects); err != nil {
		return err
	}
	if r := &p.result; len(r.ControlPlanes) == 0 && len(r.Unpredictable) == 0 && len(r.Refusals) == 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("The input has %s, and none is or changes a KubeadmControlPlane.", plan.Count(len(documents), "object")))
	}
	return nil
}

// mostAsked is how many workload clusters a plan of some input asks. From a pipeline, each may cost a timeout.
const mostAsked = 10

// sort gives each document its namespace, and returns those that the API server can be asked about.
func (in *input) sort(documents []manifest.Document) (clusters, others []manifest.Document, err error) {
	defined := definedKinds(documents)
	var unserved []string
	for _, d := range documents {
		kind := d.GroupVersionKind().GroupKind()
		mapping, err := in.mappingOf(kind)
		switch {
		case err != nil:
			return nil, nil, err
		case almostControlPlane(kind):
			in.refuse(fmt.Sprintf("%s: this is almost a control plane: set kind to %s and apiVersion to %s", d.Position, controlPlaneKind.Kind, controlPlaneKind.GroupVersion()))
			continue
		case mapping == nil && !defined[kind] && (isClusterAPI(kind) || kind.Kind == policyKind.Kind || kind.Kind == clusterClassKind.Kind):
			// A misspelt kind must not pass as an unrelated object, and so as no change.
			in.refuse(fmt.Sprintf("%s: the cluster has no kind %s in %s: correct kind and apiVersion, or install its provider", d.Position, kind.Kind, kind.Group))
			continue
		case mapping == nil:
			unserved = append(unserved, kind.String())
			continue
		case mapping.Scope.Name() == meta.RESTScopeNameRoot:
			d.SetNamespace("")
		case d.GetNamespace() == "":
			d.SetNamespace(in.namespace)
		}
		if problem := in.misplaced(d); problem != "" {
			in.refuse(fmt.Sprintf("%s: %s", d.Position, problem))
			continue
		}
		in.positions[idOf(d)] = d.Position
		if kind == clusterKind {
			clusters = append(clusters, d)
		} else {
			others = append(others, d)
		}
	}
	if slices.Sort(unserved); len(unserved) > 0 {
		in.result.Notes = append(in.result.Notes, "Not checked, as the cluster does not serve them: "+report.Abridge(slices.Compact(unserved))+".")
	}
	return clusters, others, nil
}

func almostControlPlane(kind schema.GroupKind) bool {
	return strings.EqualFold(kind.Kind, controlPlaneKind.Kind) && kind != controlPlaneKind.GroupKind()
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
func (in *input) mappingOf(kind schema.GroupKind) (*meta.RESTMapping, error) {
	mapping, err := in.client.RESTMapper().RESTMapping(kind)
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
func (in *input) misplaced(d manifest.Document) string {
	id := idOf(d)
	switch earlier, repeated := in.positions[id]; {
	case id.key.Name == "":
		return fmt.Sprintf("a %s has no metadata.name: set it, in quotes if it looks like a number", id.kind.Kind)
	case !isClusterAPI(id.kind):
	case in.namespaceGiven && id.key.Namespace != "" && id.key.Namespace != in.namespace:
		return fmt.Sprintf("%s %s is in namespace %s, not %s: drop -n", id.kind.Kind, id.key.Name, id.key.Namespace, in.namespace)
	case repeated:
		return fmt.Sprintf("%s %s is also at %s: keep one of the two", id.kind.Kind, id.key.Name, earlier)
	}
	return ""
}

// try dry-runs documents, and has later reads see those that would be stored.
func (in *input) try(ctx context.Context, noun string, documents []manifest.Document, tryOne func(context.Context, manifest.Document) (applied, error)) error {
	done := in.progress("Tried", noun, len(documents))
	results, err := inParallel(documents, func(d manifest.Document) (applied, error) {
		defer done()
		// SOPS leaves this key in a file that it has encrypted.
		if _, encrypted := d.Object["sops"]; encrypted {
			return applied{Document: d, unchecked: "it is encrypted"}, nil
		}
		return tryOne(ctx, d)
	})
	if err != nil {
		return err
	}
	var unstored []*unstructured.Unstructured
	for _, change := range results {
		object, err := in.takeIn(ctx, change)
		if err != nil {
			change.refusal = fmt.Sprintf("%s would be refused: %s", change.what(), refusal(err, change.secrets()...))
		}
		if change.refusal != "" {
			in.refused[idOf(change.Document)] = true
			in.refuse(change.refusal)
			continue
		}
		in.noteUnchecked(change)
		if change.after != nil {
			in.accepted = append(in.accepted, change)
		}
		if object != nil {
			unstored = append(unstored, object)
		}
	}
	in.client = overlay{in.client, unstored}
	return nil
}

// takeIn returns a document's object in the form that later reads want, or nil if they are to see the stored one.
func (in *input) takeIn(ctx context.Context, change applied) (*unstructured.Unstructured, error) {
	if !change.changes() && !change.relabels() {
		return nil, nil
	}
	switch id := idOf(change.Document); id.kind {
	case clusterKind:
		cluster, err := convert.Cluster(ctx, change.after)
		if err != nil {
			return nil, err
		}
		return toUnstructured(cluster), nil
	case clusterClassKind:
		class, err := convert.ClusterClass(ctx, change.after)
		if err != nil {
			return nil, err
		}
		topology.MarkReconciled(class)
		if change.changes() {
			in.changedClasses[id.key] = true
		}
		return toUnstructured(class), nil
	case policyKind:
		_, err := toPolicy(change.after)
		return change.after, err
	case secretKind:
		// Only the API server turns stringData into data. And a file under review must not choose which host is dialled.
		if change.unchecked != "" || strings.HasSuffix(id.key.Name, "-"+string(secret.Kubeconfig)) {
			return nil, nil
		}
	case controlPlaneKind.GroupKind():
		_, err := convert.ControlPlane(ctx, change.after)
		return nil, err
	}
	return change.after, nil
}

// toPolicy returns a usable selector even with an error.
func toPolicy(object *unstructured.Unstructured) (policy.Policy, error) {
	typed := &v1alpha1.RolloutPolicy{}
	err := fill(typed, object)
	parsed, errs := policy.Parse(typed)
	if err == nil && len(errs) > 0 {
		err = errs.ToAggregate()
	}
	return parsed, err
}

// noteUnchecked keeps a change that could reach a control plane, and that nobody has judged, from passing as harmless.
func (in *input) noteUnchecked(change applied) {
	switch {
	case change.unchecked == "", change.after != nil && !change.changes() && !change.relabels():
	case isClusterAPI(change.GroupVersionKind().GroupKind()):
		in.cannotTell(fmt.Sprintf("Cannot tell whether the API server accepts a %s in the input: %s.", change.GetKind(), change.unchecked))
	default:
		in.result.Notes = appendNew(in.result.Notes, fmt.Sprintf("A %s in the input is not checked: %s.", change.GetKind(), change.unchecked))
	}
}

func (in *input) tryOther(ctx context.Context, d manifest.Document) (applied, error) {
	return in.applier.dryRun(ctx, d, func(error) bool { return false })
}

// tryCluster judges a Cluster by the class in the input. The API server would take the variables' schemas and
// defaults, and the list of versions, from the stored one.
func (in *input) tryCluster(ctx context.Context, d manifest.Document) (applied, error) {
	written, err := convert.Cluster(ctx, d.Unstructured)
	if err != nil || !written.Spec.Topology.IsDefined() || !in.changedClasses[written.GetClassKey()] {
		return in.tryOther(ctx, d)
	}
	change, err := in.applier.dryRun(ctx, d, topology.IsCoreRefusal)
	if err != nil || change.after == nil {
		return change, err
	}
	// Core's warning is about the stored class.
	change.warnings = slices.DeleteFunc(change.warnings, func(w string) bool { return strings.HasPrefix(w, "Cluster refers to ClusterClass") })
	if change.before, change.after, err = in.acceptHere(ctx, change); err != nil {
		change.refusal = fmt.Sprintf("%s would be refused: %s", change.what(), refusal(err, change.secrets()...))
	}
	return change, nil
}

// acceptHere returns a Cluster before and after its document, in the newest API version and with its class's defaults.
func (in *input) acceptHere(ctx context.Context, change applied) (before, after *unstructured.Unstructured, _ error) {
	merged, err := in.applier.merge(change.before, change.Unstructured)
	if err != nil {
		return nil, nil, err
	}
	var was, is, undefaulted *clusterv1.Cluster
	for into, object := range map[**clusterv1.Cluster]*unstructured.Unstructured{&was: change.before, &is: change.after, &undefaulted: merged} {
		if *into, err = convert.Cluster(ctx, object); err != nil {
			return nil, nil, err
		}
	}
	is.Spec.Topology = undefaulted.Spec.Topology
	if err := topology.Accept(ctx, &in.guard, in.client, workloadReaders{in.management}, was, is); err != nil {
		return nil, nil, err
	}
	if was != nil {
		before = toUnstructured(was)
	}
	return before, toUnstructured(is), nil
}

// workloadReaders gives core's admission its way to the workload clusters.
type workloadReaders struct{ *management }

// GetReader returns a client of one workload cluster.
func (w workloadReaders) GetReader(ctx context.Context, cluster client.ObjectKey) (client.Reader, error) {
	workload, err := w.dialWorkload(ctx, cluster)
	return workload.client, err
}
