package integration_test

import (
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// user returns the flag that acts as a new user with some of the shipped roles, in the cluster's namespace where a role has one.
func (s story) user(name string, roles ...string) (flag string) {
	s.t.Helper()
	name = s.cluster.Namespace + "-" + name
	// On the server side, since several tests may get here at once.
	s.kubectlApply(filepath.Join(env.RepoDir(), "config/rbac/users.yaml"), "--server-side")
	for _, role := range roles {
		binding, granted := "rolebinding", map[string][]string{"viewer": {"list", "machines"}, "operator": {"patch", "clusters"}, "policy-viewer": {"list", "rolloutpolicies"}}[role]
		if role == "policy-viewer" {
			binding = "clusterrolebinding"
		}
		_, err := env.Kubectl(s.ctx, "create", binding, name+"-"+role, "--clusterrole=system-"+role, "--user="+name, "-n", s.cluster.Namespace)
		s.must(err)
		s.Eventually(func() (string, error) {
			return env.Kubectl(s.ctx, "auth", "can-i", granted[0], granted[1], "--as="+name, "-n", s.cluster.Namespace)
		}).Should(HaveSuffix("yes\n"))
	}
	return "--as=" + name
}

// A tenant keeps a class in Git, and an administrator's policy holds its rollouts.
//
//keelson:core
func TestPluginAsATenant(t *testing.T) {
	t.Parallel()
	const namespace, name = "plugin-tenant", "prod"
	tenant, err := env.Tenant(t.Context(), namespace)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	r := newFleetRepo(t, tenant, namespace, []string{lab.NewVersion}, name)
	viewer, operator, insider := r.user("viewer", "viewer"), r.user("operator", "viewer", "operator"), r.user("insider", "viewer", "policy-viewer")
	kcpName := r.kcp().Name

	r.setVariable(name, "motd", jsonOf("unheld"))
	r.commit("an edit that rolls at once is not called held", fates{name: replaced}, "cannot tell, so it may start at once: you may not read RolloutPolicies")

	policy := r.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
	r.Eventually(func() int64 { return get(r.story, policy.Name, &v1alpha1.RolloutPolicy{}).Status.ObservedGeneration }).ShouldNot(BeZero())
	r.setVariable(name, "motd", jsonOf("held"))
	r.Expect(r.plan("--kubeconfig="+env.Kubeconfig, insider)).To(exits(1, "files[/etc/motd]", "held (AwaitingApproval)", "approved-revision=REVISION", "you may not write it"))
	old, history := r.names(), r.record()
	r.reconcile()
	r.awaitHeld(v1alpha1.AwaitingApprovalReason)
	pending, spy := r.annotation(v1alpha1.PendingRevisionAnnotation)(), newRequestSpy(r.story)
	as := func(user string, args ...string) pluginRun {
		t.Helper()
		return r.keelson(append(args, user, spy.flag)...)
	}

	r.Expect(as(viewer, "status")).To(exits(0, kcpName+" "+name+" ? "+lab.NewVersion))
	r.Expect(as(insider, "status")).To(exits(0, kcpName+" "+name+" "+policy.Name+" "+lab.NewVersion))
	r.Expect(as(viewer, "plan", name)).To(exits(1, "files[/etc/motd]", "held (AwaitingApproval)", "Revision: "+pending))
	r.Expect(as(viewer, "history", name)).To(exits(0, pending+" "+lab.NewVersion+", pending", "files[/etc/motd]", "started 2", "you may not read Secrets"))
	r.Expect(as(viewer, "doctor", name)).To(exits(1, "HeldRollout", "you may not read Secrets"))
	r.Expect(as(viewer, "doctor", name, "--for=health")).To(exits(0, "note HeldRollout"))
	r.Expect(as(viewer, "hold", name)).To(exits(2, "forbidden"))

	r.Expect(as(operator, "hold", name)).To(exits(0, "is on hold"))
	r.awaitHeld(v1alpha1.ManualHoldReason)
	r.Expect(as(viewer, "status", name)).To(And(
		exits(0, "$ kubectl keelson resume "+kcpName+" -n "+namespace, "approval of revision "+pending+" $ kubectl keelson approve "+kcpName, "Cannot tell which RolloutPolicies"),
		HaveField("Text", Not(ContainSubstring("annotation")))))
	r.Expect(as(operator, "undo", name, "--yes")).To(exits(2, "revert what sets files[/etc/motd]"))
	r.Expect(as(operator, "restart", name, "--yes")).To(exits(0, "held (ManualHold)"))
	r.Expect(as(operator, "approve", name, "--revision="+pending)).To(exits(0, "Approved"))
	r.Expect(as(operator, "resume", name)).To(exits(0, "no longer on hold"))
	r.Expect(as(viewer, "status", name, "--wait", "--timeout=4m")).To(exits(0, "State: current"))
	r.Expect(history().Deleted).To(Equal(old))
	r.Expect(spy.requests()).NotTo(ContainElement(ContainSubstring("/secrets")))
}

func TestPluginUndoesAStallWithAndWithoutSecrets(t *testing.T) {
	t.Parallel()
	const name = "plugin-undo"
	s := newCluster(t, lab.ClusterSpec{Name: name, Mutate: withFile("first")})
	operator := s.user("operator", "viewer", "operator")
	s.settle()
	admitted := s.annotation(v1alpha1.AdmittedRevisionAnnotation)
	first, old := admitted(), s.names()

	s.annotate(v1alpha1.HoldAnnotation, "review")
	s.patch(withFile("mistake"))
	s.awaitHeld(v1alpha1.ManualHoldReason)
	s.Expect(s.keelson("undo", name, "--yes", operator)).To(exits(0, "no Machine would change", "back at revision "+first))
	s.Expect(s.keelson("undo", name, "--yes", operator)).To(exits(2, "cannot tell", "may not read Secrets"))

	policy := s.addPolicy(v1alpha1.RolloutPolicySpec{ProgressDeadline: "2s"})
	s.Eventually(func() int64 { return get(s, policy.Name, &v1alpha1.RolloutPolicy{}).Status.ObservedGeneration }).ShouldNot(BeZero())
	s.block(old...)
	s.patch(withFile("stalls"))
	s.annotate(v1alpha1.HoldAnnotation, "")
	s.awaitDeleting()
	stalls := admitted()
	s.Eventually(func() string { return s.keelson("history", name).Text }, "1m", "2s").
		Should(MatchRegexp(stalls + ` .* started 2\S+ stalled 2\S+ .* ` + first + ` .* started 2\S+ completed 2\S+`))
	s.annotate(v1alpha1.HoldAnnotation, "review")
	s.patch(withFile("third"))
	s.Expect(s.keelson("undo", name, "--dry-run", "--to-revision="+stalls)).To(exits(0, "Warning: revision "+stalls+" stalled"))
	s.unblock(old...)
}
