package admission_test

import (
	"context"
	"regexp"
	"strings"

	ssaerrors "github.com/fluxcd/pkg/ssa/errors"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// resource is a kind of object in no particular API version.
type resource struct{ group, kind string }

var (
	controlPlanes = resource{"controlplane.cluster.x-k8s.io", "KubeadmControlPlane"}
	templates     = resource{"controlplane.cluster.x-k8s.io", "KubeadmControlPlaneTemplate"}
	clusters      = resource{"cluster.x-k8s.io", "Cluster"}
	classes       = resource{"cluster.x-k8s.io", "ClusterClass"}
	machines      = resource{"cluster.x-k8s.io", "Machine"}
	pools         = resource{"cluster.x-k8s.io", "MachinePool"}
	deployments   = resource{"cluster.x-k8s.io", "MachineDeployment"}
)

// request is a write that has not been sent yet. Its checks send it as a dry run, again if need be: core's webhooks
// read from caches, and a busy machine can make a cluster look unreachable.
type request struct {
	f        *fixture
	resource resource
	write    func(ctx context.Context, api dynamic.ResourceInterface, dryRun []string) (*unstructured.Unstructured, error)
}

// answer is what the API server said.
type answer struct {
	object   *unstructured.Unstructured
	warnings []string
	err      error
}

// HandleWarningHeader keeps the warnings of Keelson's rules, and drops previews, deprecations and core's warnings.
func (a *answer) HandleWarningHeader(_ int, _, text string) {
	for _, prefix := range []string{"spec.", "metadata.annotations", "accepted only"} {
		if strings.HasPrefix(text, prefix) {
			a.warnings = append(a.warnings, text)
		}
	}
}

func (f *fixture) create(of resource, name string, patches ...object) request {
	body := merged(append([]object{{
		"apiVersion": of.group + "/" + f.api, "kind": of.kind,
		"metadata": object{"name": name, "annotations": object{"cluster.x-k8s.io/paused": ""}},
	}}, patches...)...)
	return request{f, of, func(ctx context.Context, api dynamic.ResourceInterface, dryRun []string) (*unstructured.Unstructured, error) {
		options := metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict}
		return api.Create(ctx, &unstructured.Unstructured{Object: body}, options)
	}}
}

func (f *fixture) patch(of resource, name string, patch object, subresources ...string) request {
	return request{f, of, func(ctx context.Context, api dynamic.ResourceInterface, dryRun []string) (*unstructured.Unstructured, error) {
		options := metav1.PatchOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict}
		return api.Patch(ctx, name, types.MergePatchType, []byte(f.json(patch)), options, subresources...)
	}}
}

func (f *fixture) delete(of resource, name string) request {
	return request{f, of, func(ctx context.Context, api dynamic.ResourceInterface, dryRun []string) (*unstructured.Unstructured, error) {
		return nil, api.Delete(ctx, name, metav1.DeleteOptions{DryRun: dryRun})
	}}
}

// edit patches the fixture's control plane.
func (f *fixture) edit(patches ...object) request {
	return f.patch(controlPlanes, name, merged(patches...))
}

func (r request) send(dryRun ...string) answer {
	var a answer
	config := rest.CopyConfig(env.RESTConfig)
	config.WarningHandler, config.WarningHandlerWithContext = &a, nil
	api, err := dynamic.NewForConfig(config)
	if err != nil {
		return answer{err: err}
	}
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Group: r.resource.group, Version: r.f.api, Kind: r.resource.kind})
	a.object, a.err = r.write(r.f.t.Context(), api.Resource(plural).Namespace(r.f.namespace), dryRun)
	return a
}

func (r request) check(expect func(Gomega, answer)) answer {
	r.f.t.Helper()
	var last answer
	r.f.Eventually(func(g Gomega) {
		last = r.send(metav1.DryRunAll)
		expect(g, last)
	}).Should(Succeed())
	return last
}

// accepted expects the write to pass with no warning from Keelson's rules.
func (r request) accepted() *unstructured.Unstructured {
	r.f.t.Helper()
	return r.check(func(g Gomega, a answer) {
		g.Expect(a.err).NotTo(HaveOccurred())
		g.Expect(a.warnings).To(BeEmpty())
	}).object
}

// warned expects the write to pass with warnings that hold all these parts.
func (r request) warned(parts ...string) {
	r.f.t.Helper()
	r.check(func(g Gomega, a answer) {
		g.Expect(a.err).NotTo(HaveOccurred())
		for _, part := range parts {
			g.Expect(a.warnings).To(ContainElement(ContainSubstring(part)))
		}
	})
}

var byKeelson = regexp.MustCompile(`\.keelson\.cluster\.x-k8s\.io" denied|ValidatingAdmissionPolicy 'keelson-`)

// refused expects a refusal that names the field and holds the other parts: the cause and the way out.
func (r request) refused(field string, parts ...string) string {
	r.f.t.Helper()
	return r.check(func(g Gomega, a answer) {
		for _, part := range append(parts, field+":") {
			g.Expect(a.err).To(MatchError(ContainSubstring(part)))
		}
		// Flux and Argo CD, when told to force, answer a 422 by deleting the object. Only a template may be replaced so.
		if byKeelson.MatchString(a.err.Error()) && !strings.Contains(a.err.Error(), "create a new KubeadmControlPlaneTemplate") {
			g.Expect(a.err).To(Satisfy(apierrors.IsForbidden))
			g.Expect(ssaerrors.IsImmutableError(a.err)).To(BeFalse(), "Flux would delete the object")
			g.Expect(a.err).To(HaveField("ErrStatus.Details.Causes", Not(BeEmpty())))
		}
	}).err.Error()
}

// store makes the write for real.
func (r request) store() *unstructured.Unstructured {
	r.f.t.Helper()
	var stored answer
	r.f.Eventually(func() error {
		stored = r.send()
		return stored.err
	}).Should(Succeed())
	return stored.object
}
