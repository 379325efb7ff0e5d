package integration_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

func TestPluginStatus(t *testing.T) {
	t.Parallel()
	const name = "plugin-status"
	s := newCluster(t, lab.ClusterSpec{Name: name, Mutate: withFile("old")})
	step := s.steps()
	s.Expect(s.keelson("status", name, "--wait", "--timeout=4m")).To(exits(0, "State: current"))
	s.Expect(s.cluster.Settled(s.ctx)).To(Succeed())

	step("one control plane", func(s story) {
		admitted := s.annotation(v1alpha1.AdmittedRevisionAnnotation)()
		s.Expect(s.keelson("status", name)).To(exits(0, s.names()[0], fmt.Sprintf("%s %s yes leader healthy", lab.NewVersion, admitted)))
		s.Expect(s.keelson("status", name, "-o", "yaml")).To(exits(0, "state: current", "etcd: leader"))
	})
	step("the fleet reads no workload cluster's credentials", func(s story) {
		spy := newRequestSpy(s)
		s.Expect(s.keelson("status", "-A", "-l", "test="+name, spy.flag)).To(exits(0, "STATE "+name+" "+name+" "+name+" - "+lab.NewVersion+" 1/1 1/1 current"))
		s.Expect(spy.requests()).To(And(ContainElement(ContainSubstring("kubeadmcontrolplanes")), Not(ContainElement(ContainSubstring("secrets")))))
		s.Expect(s.keelson("status", "-l", "test=other")).To(exits(0, "No control plane was found"))
	})
	step("completion", func(s story) {
		cmd := s.pluginCommand("__complete", "status")
		cmd.Args = append(cmd.Args, "")
		s.Expect(cmd.Output()).To(HavePrefix(name + "\n"))
	})
	step("bad input", func(s story) {
		s.Expect(s.keelson("status", "missing")).To(exits(2, `no control plane "missing"`, "status -A"))
		s.Expect(s.keelson("status", name, "-A")).To(exits(2, "cannot be combined"))
		s.Expect(s.keelson("status", "-l", "a in")).To(exits(2, "-l:"))
		s.Expect(s.keelson("status", "--wait", "-l", "test=other")).To(exits(2, "nothing to wait for"))
	})
	step("a user who may only list control planes", func(s story) {
		for _, create := range [][]string{{"role", "--verb=list", "--resource=kubeadmcontrolplanes"}, {"rolebinding", "--role=viewer", "--user=viewer"}} {
			_, err := env.Kubectl(s.ctx, append([]string{"create", create[0], "viewer", "-n", name}, create[1:]...)...)
			s.must(err)
		}
		s.Eventually(func() pluginRun { return s.keelson("status", "--as=viewer") }).Should(exits(0, "1/1 current"))
	})
	step("watch and wait follow a rollout", func(s story) {
		old, history := s.names(), s.record()
		s.block(old...)
		s.patch(withFile("new"))
		cmd, _, out := s.startKeelson("status", name, "--watch", "--wait", "--timeout=4m")
		for line := ""; !strings.HasSuffix(line, "deleting\n"); {
			var err error
			line, err = out.ReadString('\n')
			s.must(err)
		}
		s.Expect(s.keelson("status", name)).To(exits(0, "State: rolling", old[0]))
		s.Expect(s.keelson("doctor")).To(exits(1, "NotSettled", "clusterctl move"))
		s.Expect(s.keelson("status", "--wait", "--timeout=3s")).To(exits(1, "Gave up after 3s"))
		s.unblock(old...)
		s.Expect(io.ReadAll(out)).To(MatchRegexp(`State: +current`))
		s.must(cmd.Wait())
		s.Expect(history().Deleted).To(Equal(old))
		s.Expect(s.files()).To(Equal([]string{"new"}))
	})
}

func TestPluginSteersARollout(t *testing.T) {
	t.Parallel()
	const name = "plugin-steer"
	s := newCluster(t, lab.ClusterSpec{Name: name, Mutate: withFile("first")})
	step := s.steps()
	s.settle()
	policy := s.addPolicy(v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval})
	s.Eventually(func() int64 { return get(s, policy.Name, &v1alpha1.RolloutPolicy{}).Status.ObservedGeneration }).ShouldNot(BeZero())
	admitted, pending := s.annotation(v1alpha1.AdmittedRevisionAnnotation), s.annotation(v1alpha1.PendingRevisionAnnotation)
	first := admitted()
	rolledOut := func(s story) {
		s.t.Helper()
		s.Expect(s.keelson("status", name, "--wait", "--timeout=4m")).To(exits(0))
	}

	step("undo takes back a pending change", func(s story) {
		s.Expect(s.keelson("undo", name, "--yes")).To(exits(2, "nothing to undo"))
		s.Expect(s.keelson("approve", name)).To(exits(0, "nothing to approve"))
		old := s.names()
		s.patch(withFile("mistake"))
		s.awaitHeld(v1alpha1.AwaitingApprovalReason)
		s.Expect(s.keelson("status", name)).To(exits(0, "held (AwaitingApproval)", "with "+pending()+" pending", "Policies: "+name))
		s.Expect(s.keelson("plan", name)).To(exits(1, "1 Machine would be replaced", "held (AwaitingApproval)"))
		s.Expect(s.keelson("doctor", name)).To(exits(1, "HeldRollout (swap to upstream)"))
		s.Expect(s.keelson("undo", name, "--yes")).To(exits(0, "no Machine would change", "back at revision "+first))
		rolledOut(s)
		s.Expect(s.names()).To(Equal(old))
	})
	step("approve binds to the revision that it showed", func(s story) {
		s.patch(withFile("shown"))
		s.awaitHeld(v1alpha1.AwaitingApprovalReason)
		shown := pending()
		s.Expect(s.keelson("approve", name)).To(exits(2, "add --yes"))
		s.Expect(s.keelsonWith("n\n", "approve", name)).To(exits(1, "Nothing was changed"))
		s.Expect(s.keelson("approve", name, "--dry-run")).To(exits(0, "files["+vipPath+"]", "starts now"))

		cmd, in, out := s.startKeelson("approve", name)
		s.Expect(out.ReadString('?')).To(HaveSuffix("Approve revision " + shown + "?"))
		s.patch(withFile("second"))
		s.Expect(io.WriteString(in, "y\n")).Error().NotTo(HaveOccurred())
		s.Expect(io.ReadAll(out)).To(ContainSubstring("changed since it was shown"))
		s.Expect(cmd.Wait()).To(MatchError("exit status 2"))
		s.Expect(s.keelson("approve", name, "--revision", shown)).To(exits(2, "--revision is "+shown))
		s.Expect(s.kcp().Annotations).NotTo(HaveKey(v1alpha1.ApprovedRevisionAnnotation))

		template := env.NewMachineTemplate(name, "second")
		s.must(env.Client.Create(s.ctx, template))
		s.patch(func(k *kcp) { k.Spec.MachineTemplate.Spec.InfrastructureRef.Name = template.GetName() })
		s.Expect(s.keelsonWith("y\n", "approve", name)).To(exits(0, "Approved revision"))
		rolledOut(s)
		s.Expect(s.files()).To(Equal([]string{"second"}))
	})
	step("history and undo, with the old template gone", func(s story) {
		s.Expect(s.keelson("history", name)).To(exits(0, admitted()+" "+lab.NewVersion+", admitted, 1 Machine started",
			fmt.Sprintf("- infrastructureRef %s to second - files[%s] %s %s, 0 Machines", name, vipPath, first, lab.NewVersion)))
		s.must(env.Client.Delete(s.ctx, env.NewMachineTemplate(name, name)))
		s.Expect(s.keelson("undo", name, "--to-revision=nothing")).To(exits(2, "no stored revision"))
		s.Expect(s.keelson("undo", name, "--yes")).To(exits(0, "created again", "held (AwaitingApproval)"))
		s.Expect(s.keelson("approve", name, "--revision", first)).To(exits(0))
		rolledOut(s)
		s.Expect(s.files()).To(Equal([]string{"first"}))
	})
	step("hold, restart and resume", func(s story) {
		old, history := s.names(), s.record()
		s.Expect(s.keelson("hold", name, "--reason=freeze\x1b[2J")).To(exits(0, "is on hold"))
		s.Expect(s.keelson("restart", name, "--yes")).To(exits(0, "rollout.after", old[0]+" "+lab.NewVersion+" restart", "held (ManualHold)"))
		s.awaitHeld(v1alpha1.ManualHoldReason)
		s.Expect(s.keelson("status", name)).To(And(exits(0, `freeze\x1b[2J`), HaveField("Text", Not(ContainSubstring("\x1b")))))
		s.Expect(s.names()).To(Equal(old))
		s.Expect(s.keelson("resume", name)).To(exits(0, "starts now", "no longer on hold"))
		rolledOut(s)
		s.Expect(history().Deleted).To(Equal(old))
		s.Expect(s.keelson("resume", name)).To(exits(0, "is not on hold"))
	})
}

func TestPluginWithAClusterClass(t *testing.T) {
	t.Parallel()
	const name, next = "plugin-class", "v1.34.4"
	c := newClass(t, name, []string{lab.NewVersion, next}, 1)
	s := c.clusters[0]
	step := s.steps()
	written := func(edit func(*clusterv1.Cluster)) string {
		stored := get(s, s.cluster.Name, &clusterv1.Cluster{})
		cluster := &clusterv1.Cluster{Spec: clusterv1.ClusterSpec{Topology: stored.Spec.Topology}}
		cluster.Namespace, cluster.Name, cluster.Labels = stored.Namespace, stored.Name, map[string]string{"test": name}
		cluster.SetGroupVersionKind(clusterv1.GroupVersion.WithKind("Cluster"))
		edit(cluster)
		return s.writeManifest(cluster)
	}

	step("plan says what it can", func(s story) {
		s.Expect(s.keelson("plan", "-f", written(func(*clusterv1.Cluster) {}))).To(exits(0, "no Machine would change"))
		s.Expect(s.keelson("plan", "-f", written(func(c *clusterv1.Cluster) { c.Name = "another" }))).To(exits(1, "would be created, with 1 Machine"))
		s.Expect(s.keelson("plan", "-f", written(func(c *clusterv1.Cluster) { c.Spec.Topology.ControlPlane.Replicas = new(int32(3)) }))).
			To(exits(1, "2 Machines would be added"))

		edited := &clusterv1.ClusterClass{Spec: get(s, name, &clusterv1.ClusterClass{}).Spec}
		c.setTemplates("new", "100ms")
		s.must(env.Client.Create(s.ctx, c.definition.ControlPlane.DeepCopy()))
		edited.Namespace, edited.Name, edited.Spec.ControlPlane.TemplateRef = name, name, lab.TemplateRef(c.definition.ControlPlane)
		edited.SetGroupVersionKind(clusterv1.GroupVersion.WithKind("ClusterClass"))
		s.Expect(s.keelson("plan", "-f", s.writeManifest(edited))).To(exits(1, "1 Machine would be replaced", "files["+vipPath+"]"))
		edited.Name = "other"
		s.must(env.Client.Create(s.ctx, edited))
		rebased := written(func(c *clusterv1.Cluster) { c.Spec.Topology.ClassRef.Name = edited.Name })
		s.Eventually(func() pluginRun { return s.keelson("plan", "-f", rebased) }).Should(exits(1, "1 Machine would be replaced", "files["+vipPath+"]"))
	})
	step("an upgrade is predicted, and wait sees it through", func(s story) {
		old, history := s.names(), s.record()
		path := written(func(c *clusterv1.Cluster) { c.Spec.Topology.Version = next })
		s.Expect(s.keelson("plan", "-f", path)).To(exits(1, "version "+lab.NewVersion+" to "+next, old[0]))
		s.kubectlApply(path)
		s.Expect(s.keelson("status", s.cluster.Name, "--wait", "--timeout=4m")).To(exits(0, "Version: "+next))
		s.Expect(history().Deleted).To(Equal(old))
	})
	step("undo says where the edit belongs", func(s story) {
		s.Expect(s.keelson("undo", s.cluster.Name, "--yes")).To(exits(2, "no way back to an earlier version: fix the cause at "+next))
		s.Expect(s.kcp().Spec.Version).To(Equal(next))
	})
}

func TestPluginAndManagerNeverShowAFilesContent(t *testing.T) {
	t.Parallel()
	const name, marker = "plugin-secret", "k33ls0n-m4rker"
	secrets := func(suffix string) func(*kcp) {
		return func(k *kcp) {
			withFile("password: " + marker + suffix + "\n")(k)
			k.Spec.KubeadmConfigSpec.PreKubeadmCommands = []string{"login " + marker + suffix}
			k.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer.ExtraArgs = []bootstrapv1.Arg{lab.Arg("external-hostname", marker+suffix)}
		}
	}
	spec := lab.ClusterSpec{Name: name, Mutate: secrets("-old")}
	s := newCluster(t, spec)
	s.settle()
	var said []string
	expect := func(run pluginRun, matcher OmegaMatcher) {
		t.Helper()
		said = append(said, run.Text)
		t.Run(fmt.Sprint("output ", len(said)), func(t *testing.T) { NewWithT(t).Expect(run).To(matcher) })
	}
	statuses := func() {
		out, err := env.Kubectl(s.ctx, "get", "kubeadmcontrolplanes,machines,clusters", "-n", name, "-o", "jsonpath={.items[*].status}")
		s.must(err)
		said = append(said, out)
	}

	text, err := os.ReadFile(s.writeManifest(manifestOf(spec)))
	s.must(err)
	for _, broken := range []struct{ from, to, cause string }{
		{"path: " + vipPath, "path: " + vipPath + "\n      contentFrom: {secret: {name: a, key: b}}", "content"},
		{"path: " + vipPath, "path: " + vipPath + "\n      typo: " + marker, "typo"},
		{"path: " + vipPath, "path: " + vipPath + "\n      encoding: " + marker, "encoding"},
		{"value: " + marker + "-old", "value: [" + marker + "]", "value"},
		{"- name: external-hostname", "- {name: external-hostname, value: " + marker + "-old}\n        - name: external-hostname", "extraArgs"},
		{"value: " + marker, "value: *" + marker, "standard input:"},
	} {
		s.Expect(string(text)).To(ContainSubstring(broken.from))
		input := strings.Replace(string(text), broken.from, broken.to, 1)
		expect(s.keelsonWith(input, "plan", "-f", "-"), exits(2, broken.cause))
		expect(s.keelsonWith(input, "plan", "-f", "-", "--server-side", "--force-conflicts"), exits(2, broken.cause))
	}
	path := s.writeManifest(manifestOf(spec, secrets("-new")))
	expect(s.keelson("plan", "-f", path, "--server-side"), exits(2, "conflict", "--force-conflicts"))
	expect(s.keelson("plan", "-f", path), exits(1, "files["+vipPath+"]", "extraArgs[external-hostname]", "preKubeadmCommands"))

	s.annotate(v1alpha1.HoldAnnotation, "review")
	old, history := s.names(), s.record()
	said = append(said, s.kubectlApply(path))
	s.Expect(said[len(said)-1]).To(ContainSubstring("files[" + vipPath + "]"))
	s.awaitHeld(v1alpha1.ManualHoldReason)
	statuses()
	for _, command := range []string{"status", "plan", "history", "doctor"} {
		expect(s.keelson(command, name), HaveField("Text", ContainSubstring(vipPath)))
		expect(s.keelson(command, name, "-o", "json"), HaveField("Text", ContainSubstring(vipPath)))
	}
	expect(s.keelson("approve", name, "--dry-run"), exits(0, vipPath))
	expect(s.keelson("undo", name, "--dry-run"), exits(0, vipPath))
	expect(s.keelson("resume", name), exits(0, vipPath))
	expect(s.keelson("status", name, "--watch", "--wait", "--timeout=4m"), exits(0))
	s.awaitReplaced(history, old...)
	s.Expect(s.files()).To(ConsistOf(ContainSubstring(marker + "-new")))
	statuses()

	log, err := os.ReadFile(env.LogFile("keelson"))
	s.must(err)
	s.Expect(strings.Contains(string(log), name)).To(BeTrue(), "the manager's log covers this cluster")
	s.Expect(s.events()).To(ContainElement(ContainSubstring(vipPath)))
	for line := range strings.Lines(strings.Join(append(append(said, s.events()...), string(log)), "\n")) {
		s.Expect(line).NotTo(ContainSubstring(marker))
	}
}
