package admission_test

import (
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/lab/manifests"
)

func (f *fixture) stopManager() {
	f.t.Helper()
	restoreManager(f.t)
	f.Expect(env.StopController()).To(Succeed())
}

func (f *fixture) tenant(extra ...rbacv1.PolicyRule) guarded {
	f.t.Helper()
	tenant, err := env.Tenant(f.t.Context(), f.namespace, extra...)
	f.Expect(err).NotTo(HaveOccurred())
	return guarded{fixture: f, tenant: tenant}
}

// tries sends a merge patch as the tenant, in a dry run.
func (g guarded) tries(kind string, patch object) error {
	return g.asTenant("patch", kind, name, "--dry-run=server", "--type=merge", "--patch", g.json(patch))
}

func TestNoMoreThanTwelveWebhooksFailClosed(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	var closed []string
	files := filepath.Join(env.RepoDir(), "config/webhook/*.yaml")
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		// The two kinds have the fields that matter here in common.
		configurations, err := manifests.Read[admissionv1.ValidatingWebhookConfiguration](files, kind)
		g.Expect(err).NotTo(HaveOccurred())
		for _, configuration := range configurations {
			for _, webhook := range configuration.Webhooks {
				// Nothing has this label until a policy asks for its workers to be held.
				isAskedFor := strings.Contains(metav1.FormatLabelSelector(webhook.ObjectSelector), v1alpha1.GatedLabel)
				if !isAskedFor && (webhook.FailurePolicy == nil || *webhook.FailurePolicy != admissionv1.Ignore) {
					closed = append(closed, webhook.Name)
				}
			}
		}
	}
	g.Expect(closed).To(ContainElement(HavePrefix("validation.kubeadmcontrolplane.")))
	g.Expect(len(closed)).To(BeNumerically("<=", 12), "each of these stops something while Keelson is down: %q", closed)
	g.Expect(closed).NotTo(ContainElement(HavePrefix("advice.")))
}

func TestLabelsHoldsAndFreezesNeedNoManager(t *testing.T) {
	f := newFixture(t, v1beta2)
	f.runningFromClass(lab.OldVersion, nil)
	f.edit(annotation(v1alpha1.ApprovedRevisionAnnotation, "a")).store()
	stored, g := f.addPolicy(v1alpha1.RolloutPolicySpec{}), f.tenant()
	f.stopManager()

	freeze := []v1alpha1.Freeze{{From: "2027-12-20T00:00:00Z", Until: "2028-01-03T00:00:00Z"}}
	frozen := stored.DeepCopy()
	frozen.Spec.Freezes = freeze
	f.Expect(map[string]error{
		"a label":                     g.tries("cluster", label("team", "a")),
		"a hold on the Cluster":       g.tries("cluster", held),
		"a hold in the topology":      g.tries("cluster", inTopology(held)),
		"a hold on the control plane": g.tries("kcp", held),
		"an approval taken back":      g.tries("kcp", at("metadata.annotations", object{v1alpha1.ApprovedRevisionAnnotation: nil})),
		"a freeze":                    env.Client.Patch(t.Context(), frozen, client.MergeFrom(stored)),
	}).To(HaveEach(Succeed()))
	f.addPolicy(v1alpha1.RolloutPolicySpec{Freezes: freeze})

	f.t.Log("What Keelson must judge still waits for it")
	f.Expect([]error{
		g.tries("kcp", replicas(5)),
		g.tries("kcp", annotation(v1alpha1.ApprovedRevisionAnnotation, "b")),
		g.tries("cluster", inTopology(annotation(v1alpha1.ExpeditedRevisionAnnotation, "b"))),
		g.asTenant("delete", "kcp", name, "--dry-run=server"),
	}).To(HaveEach(MatchError(ContainSubstring("failed calling webhook"))))
	for _, key := range record.Keys(record.OnControlPlane) {
		f.Expect(g.tries("kcp", annotation(key, "forged"))).To(MatchError(ContainSubstring("failed calling webhook")), key)
	}
}

// The admission policy reads selectors in CEL. Package policy, which the webhook and the planner use, says what is right.
func TestStoppingKeelsonIsNoWayOutOfARestrictedPolicy(t *testing.T) {
	f := newFixture(t, v1beta2)
	was := map[string]string{"env": "production", "tier": "gold"}
	f.newCluster(at("metadata.labels", was)).store()
	g := f.tenant()
	f.stopManager()

	term := func(key string, operator metav1.LabelSelectorOperator, values ...string) metav1.LabelSelector {
		return metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: operator, Values: values}}}
	}
	production := metav1.LabelSelector{MatchLabels: map[string]string{"env": "production"}}
	stored := f.addPolicy(v1alpha1.RolloutPolicySpec{ClusterSelector: production, Restricted: true})
	refused := MatchError(And(ContainSubstring("RolloutPolicy "+stored.Name+" is restricted"), MatchRegexp("[Ff]orbidden")))
	// The API server looks for a new kind of parameter only twice a minute.
	f.Eventually(g.tries, "70s").WithArguments("cluster", label("env", "dev")).Should(refused)
	f.Expect(g.tries("cluster", at("spec.controlPlaneRef.kind", "AnotherControlPlane"))).To(refused)

	here, elsewhere := *stored.Spec.NamespaceSelector, term(corev1.LabelMetadataName, metav1.LabelSelectorOpNotIn, f.namespace)
	subject := func(labels map[string]string) policy.Subject {
		return policy.Subject{ClusterLabels: labels, NamespaceLabels: here.MatchLabels}
	}
	for _, spec := range []v1alpha1.RolloutPolicySpec{
		{Restricted: true, ClusterSelector: term("env", metav1.LabelSelectorOpIn, "production", "staging")},
		{Restricted: true, ClusterSelector: term("env", metav1.LabelSelectorOpNotIn, "dev")},
		{Restricted: true, ClusterSelector: term("tier", metav1.LabelSelectorOpExists)},
		{Restricted: true, ClusterSelector: term("exempt", metav1.LabelSelectorOpDoesNotExist)},
		{Restricted: true, ClusterSelector: production, NamespaceSelector: &elsewhere},
		{Restricted: true, ClusterSelector: production, NamespaceSelector: &here},
		{Restricted: false, ClusterSelector: production},
		{Restricted: true},
	} {
		edited := stored.DeepCopy()
		edited.Spec = spec
		f.Expect(env.Client.Patch(t.Context(), edited, client.MergeFrom(stored))).To(Succeed())
		stored = edited
		p, _ := policy.Parse(stored)
		for _, labels := range []map[string]string{
			nil, {"env": "staging", "tier": "gold"}, {"env": "dev", "tier": "gold"}, {"env": "production", "exempt": ""},
		} {
			want := Succeed()
			if p.Restricted && p.Selects(subject(was)) && !p.Selects(subject(labels)) {
				want = refused
			}
			operation := f.json(object{"op": "add", "path": "/metadata/labels", "value": labels})
			relabel := client.RawPatch(types.JSONPatchType, []byte("["+operation+"]"))
			cluster := &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace, Name: name}}
			f.Eventually(func() error { return g.tenant.Client.Patch(t.Context(), cluster, relabel, client.DryRunAll) }).
				Should(want, "%+v, to %v", spec, labels)
		}
	}

	f.Expect(g.tries("cluster", at("spec.controlPlaneRef.name", "another"))).To(refused)
	g.grantApprove(stored.Name)
	f.Eventually(g.tries).WithArguments("cluster", at("spec.controlPlaneRef.name", "another")).Should(Succeed())
}
