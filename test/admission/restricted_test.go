package admission_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/record/approval"
	"github.com/keelson/keelson/test/lab"
)

// guarded is a cluster under a restricted policy, with a tenant who may edit all of it.
type guarded struct {
	*fixture
	tenant  *lab.Management
	machine string
}

func newGuarded(t *testing.T, extra ...rbacv1.PolicyRule) guarded {
	g := guarded{fixture: newFixture(t, v1beta2)}
	g.newCluster(label("stage", g.namespace)).store()
	g.newControlPlane(version(lab.NewVersion)).store()
	g.machine = g.join(lab.NewVersion)
	policy := &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: g.namespace}, Spec: v1alpha1.RolloutPolicySpec{
		ClusterSelector: metav1.LabelSelector{MatchLabels: map[string]string{"stage": g.namespace}}, Restricted: true,
	}}
	g.Expect(env.Client.Create(t.Context(), policy)).To(Succeed())
	var err error
	g.tenant, err = env.Tenant(t.Context(), g.namespace, extra...)
	g.Expect(err).NotTo(HaveOccurred())
	return g
}

func (g guarded) asTenant(args ...string) error {
	_, err := g.tenant.Kubectl(g.t.Context(), args...)
	return err
}

// grantApprove lets the tenant approve on one policy.
func (g guarded) grantApprove(policy string) {
	g.t.Helper()
	named := metav1.ObjectMeta{Name: g.namespace + "-" + policy}
	for _, object := range []client.Object{
		&rbacv1.ClusterRole{ObjectMeta: named, Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{v1alpha1.GroupVersion.Group}, Resources: []string{"rolloutpolicies"}, ResourceNames: []string{policy}, Verbs: []string{v1alpha1.ApproveVerb},
		}}},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: named.Name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "tenant-" + g.namespace}},
		},
	} {
		g.Expect(env.Client.Create(g.t.Context(), object)).To(Succeed())
	}
}

func (g guarded) approvals() approval.Log {
	kcp := &controlplanev1.KubeadmControlPlane{}
	g.Expect(env.Client.Get(g.t.Context(), client.ObjectKey{Namespace: g.namespace, Name: name}, kcp)).To(Succeed())
	return approval.Read(kcp.Annotations)
}

func TestARestrictedPolicyLeavesSomeEditsToItsApprovers(t *testing.T) {
	t.Parallel()
	g := newGuarded(t)
	annotate := func(kind, object string, changes ...string) []string {
		return append([]string{"annotate", "--overwrite", kind, object}, changes...)
	}
	_, err := env.Kubectl(t.Context(), append(annotate("kcp", name, v1alpha1.AdmittedRevisionAnnotation+"=a", v1alpha1.ApprovedRevisionAnnotation+"=a"), "-n", g.namespace)...)
	g.Expect(err).NotTo(HaveOccurred())
	edits := [][]string{
		annotate("kcp", name, v1alpha1.ApprovedRevisionAnnotation+"=b"),
		annotate("kubeadmcontrolplanes.v1beta1.controlplane.cluster.x-k8s.io", name, v1alpha1.ExpeditedRevisionAnnotation+"=b"),
		annotate("kcp", name, v1alpha1.AdmittedRevisionAnnotation+"-"),
		annotate("kcp", name, v1alpha1.ArrivedAnnotation+"={}"),
		annotate("machine", g.machine, v1alpha1.RevisionAnnotation+"=b"),
		{"label", "cluster", name, "stage-"},
	}
	g.grantApprove("another")
	for _, edit := range edits {
		g.Expect(g.asTenant(edit...)).To(MatchError(And(ContainSubstring("RolloutPolicy "+g.namespace+" is restricted"), ContainSubstring("Forbidden"))), "%q", edit)
	}
	for _, edit := range [][]string{
		annotate("kcp", name, v1alpha1.HoldAnnotation+"=mine"),
		annotate("cluster", name, v1alpha1.HoldAnnotation+"=mine"),
		annotate("kcp", name, v1alpha1.ApprovedRevisionAnnotation+"-"),
		{"label", "cluster", name, "team=blue"},
	} {
		g.Expect(g.asTenant(edit...)).To(Succeed(), "%q", edit)
	}

	g.grantApprove(g.namespace)
	for _, edit := range edits {
		g.Eventually(func() error { return g.asTenant(edit...) }).Should(Succeed(), "%q", edit)
	}
}

// try sends a manifest as the tenant, in a dry run.
func (g guarded) try(manifest object) error {
	created := &unstructured.Unstructured{Object: merged(manifest, at("metadata.namespace", g.namespace))}
	return g.tenant.Client.Create(g.t.Context(), created, client.DryRunAll)
}

func TestARestrictedPolicyGuardsWhatWitnessesAnAdmission(t *testing.T) {
	t.Parallel()
	g := newGuarded(t, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{rbacv1.VerbAll}})
	secret := func(secretName string, patches ...object) object {
		return merged(object{"apiVersion": "v1", "kind": "Secret"}, at("metadata.name", secretName), merged(patches...))
	}
	machine := func(patches ...object) object {
		return merged(object{"apiVersion": machines.group + "/" + v1beta2, "kind": machines.kind}, at("metadata.name", "by-hand"),
			at("spec", g.machineSpec(lab.NewVersion, "DevMachine")), merged(patches...))
	}
	asRevision := merged(label(v1alpha1.RevisionAnnotation, "a"), label(clusterv1.MachineControlPlaneNameLabel, name))
	asControlPlane := label(clusterv1.MachineControlPlaneLabel, "")
	owned := at("metadata.ownerReferences", []object{{
		"apiVersion": controlPlanes.group + "/" + v1beta2, "kind": controlPlanes.kind, "name": name, "uid": g.storedControlPlane().UID, "controller": true,
	}})
	creates := []object{
		secret("forged", asRevision),
		machine(asControlPlane),
		machine(owned, at("spec.clusterName", "another")),
		machine(annotation(v1alpha1.RevisionAnnotation, "a")),
	}

	t.Log("While a control plane is being moved or restored, anyone may bring its objects")
	g.edit(originOf("another")).store()
	for _, manifest := range creates {
		g.Eventually(g.try).WithArguments(manifest).Should(Succeed())
	}

	g.establish()
	for _, manifest := range []object{secret("stored", asRevision), secret("plain")} {
		stored := &unstructured.Unstructured{Object: merged(manifest, at("metadata.namespace", g.namespace))}
		g.Expect(env.Client.Create(t.Context(), stored)).To(Succeed())
	}
	g.newMachine("worker", lab.NewVersion).store()
	g.patch(machines, g.machine, annotation(v1alpha1.RevisionAnnotation, "a")).store()
	patch := func(kind, objectName string, change object) error {
		return g.asTenant("patch", kind, objectName, "--type=merge", "--patch", g.json(change))
	}
	attempts := map[string]error{
		"a revision's content":     patch("secret", "stored", at("stringData.sequence", "9")),
		"a revision's label":       patch("secret", "stored", at("metadata.labels", nil)),
		"a Secret made a revision": patch("secret", "plain", asRevision),
		"a worker promoted":        patch("machine", "worker", asControlPlane),
		"a worker handed over":     patch("machine", "worker", owned),
		"another control plane":    patch("cluster", name, at("spec.controlPlaneRef.kind", "AnotherControlPlane")),
	}
	for i, manifest := range creates {
		attempts[fmt.Sprint("create ", i)] = g.try(manifest)
	}
	g.Expect(attempts).To(HaveEach(MatchError(ContainSubstring("RolloutPolicy " + g.namespace + " is restricted"))))

	g.Expect([]error{
		g.try(secret("own")),
		g.try(machine()),
		patch("secret", "stored", label("backup", "nightly")),
		patch("machine", g.machine, at("metadata.labels", object{clusterv1.MachineControlPlaneLabel: nil})),
		patch("machine", g.machine, asControlPlane),
	}).To(HaveEach(Succeed()))
}

func TestAnApprovalIsSignedByWhoeverGaveIt(t *testing.T) {
	t.Parallel()
	g := newGuarded(t)
	g.grantApprove(g.namespace)
	g.Eventually(g.asTenant).WithArguments("annotate", "kcp", name, v1alpha1.ApprovedRevisionAnnotation+"=a", v1alpha1.ApprovalReasonAnnotation+"=change 4711").Should(Succeed())
	g.Expect(g.asTenant("annotate", "kcp", name, v1alpha1.ExpeditedRevisionAnnotation+"=b", v1alpha1.ApprovalsAnnotation+`=[{"revision":"b","by":"someone else"}]`, "--overwrite")).To(Succeed())
	signed := HaveExactElements(
		And(HaveField("Revision", "b"), HaveField("Expedited", true), HaveField("Reason", ""), HaveField("By", "tenant-"+g.namespace)),
		And(HaveField("Revision", "a"), HaveField("Expedited", false), HaveField("Reason", "change 4711"), HaveField("At", BeTemporally("~", time.Now(), 10*time.Minute))),
	)
	g.Expect(g.approvals()).To(signed)
	g.Expect(g.asTenant("annotate", "kcp", name, v1alpha1.ApprovalsAnnotation+"-")).To(Succeed())
	g.Expect(g.approvals()).To(signed)
}

func TestACycleOfStagesIsRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t, v1beta2)
	stage := func(own, earlier string) *v1alpha1.RolloutPolicy {
		return &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: f.namespace + own}, Spec: v1alpha1.RolloutPolicySpec{
			ClusterSelector: metav1.LabelSelector{MatchLabels: map[string]string{"stage": f.namespace}}, After: &v1alpha1.Promotion{Policy: f.namespace + earlier},
		}}
	}
	warnings, err := env.Kustomization("policies").Apply(t.Context(), stage("-b", "-a"))
	f.Expect(warnings, err).To(ConsistOf(ContainSubstring("does not exist"), ContainSubstring("spec.after.bake")))
	f.Expect(env.Client.Create(t.Context(), stage("-a", "-b"))).To(And(Satisfy(apierrors.IsForbidden), MatchError(ContainSubstring("makes a cycle"))))
}
