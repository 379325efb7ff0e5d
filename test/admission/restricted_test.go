package admission_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/approval"
	"github.com/keelson/keelson/test/lab"
)

// guarded is a cluster under a restricted policy, with a tenant who may edit all of it.
type guarded struct {
	*fixture
	tenant  *lab.Management
	machine string
}

func newGuarded(t *testing.T) guarded {
	g := guarded{fixture: newFixture(t, v1beta2)}
	g.newCluster(label("stage", g.namespace)).store()
	g.newControlPlane(version(lab.NewVersion)).store()
	g.machine = g.join(lab.NewVersion)
	policy := &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: g.namespace}, Spec: v1alpha1.RolloutPolicySpec{
		ClusterSelector: metav1.LabelSelector{MatchLabels: map[string]string{"stage": g.namespace}}, Restricted: true,
	}}
	g.Expect(env.Client.Create(t.Context(), policy)).To(Succeed())
	var err error
	g.tenant, err = env.Tenant(t.Context(), g.namespace)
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
