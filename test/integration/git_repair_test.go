package integration_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
)

// The names that the release does not have are spelled out, so that these tests can be run against it.
const (
	secretsCurrent = "ReferencedSecretsCurrent"
	lentSkip       = "keelson.cluster.x-k8s.io/lent-skip"
)

const versionTemplate = "{{ .controlPlane.version }}"

func fileFrom(path, secret string) bootstrapv1.File {
	return bootstrapv1.File{Path: path, ContentFrom: bootstrapv1.FileSource{Secret: bootstrapv1.SecretFileSource{Name: secret, Key: "value"}}}
}

// setSecret writes a Secret as a provider or an administrator would. The tenant has no right to.
func (s story) setSecret(name, value string) {
	s.t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.cluster.Namespace, Name: name}, Data: map[string][]byte{"value": []byte(value)}}
	_, err := env.Kustomization("secrets").Apply(s.ctx, secret)
	s.must(err)
}

func (s story) deleteSecret(name string) {
	s.t.Helper()
	s.must(env.Client.Delete(s.ctx, get(s, name, &corev1.Secret{})))
}

func (s story) hasSecret(name string) func() bool {
	return func() bool {
		err := env.Client.Get(s.ctx, client.ObjectKey{Namespace: s.cluster.Namespace, Name: name}, &corev1.Secret{})
		s.must(client.IgnoreNotFound(err))
		return !apierrors.IsNotFound(err)
	}
}

// bootstrapData returns what the bootstrap provider made for a Machine.
func (s story) bootstrapData(machine string) string {
	return string(get(s, *s.machine(machine).Spec.Bootstrap.DataSecretName, &corev1.Secret{}).Data["value"])
}

// editConfig edits the kubeadmConfigSpec in Git. A class's template is immutable, so it takes the name.
func (r *repository) editConfig(name string, edit func(*bootstrapv1.KubeadmConfigSpec)) {
	if r.class == nil {
		edit(&r.controlPlane.Spec.KubeadmConfigSpec)
		return
	}
	r.class.ControlPlane.Name = name
	edit(&r.class.ControlPlane.Spec.Template.Spec.KubeadmConfigSpec)
}

// withInputs gives the control plane a templated file, one whose template is in a Secret, a file from a Secret and a password.
func (r *repository) withInputs() {
	r.setSecret("cloud-1", "cloud=one")
	r.setSecret("template", "from-secret="+versionTemplate)
	r.setSecret("password", "first-password")
	r.editConfig("first", func(config *bootstrapv1.KubeadmConfigSpec) {
		config.Files = []bootstrapv1.File{fileFrom("/z-cloud", "cloud-1"), fileFrom("/from-secret", "template"), {Path: "/inline", Content: "inline=" + versionTemplate}}
		config.Files[1].ContentFormat, config.Files[2].ContentFormat = bootstrapv1.FileContentFormatTemplate, bootstrapv1.FileContentFormatTemplate
		config.Users = []bootstrapv1.User{{Name: "ops", PasswdFrom: bootstrapv1.PasswdSource{Secret: bootstrapv1.SecretPasswdSource{Name: "password", Key: "value"}}}}
	})
}

// replaceOnlyMachine deletes the Machine by hand, and returns its successor.
func (s story) replaceOnlyMachine() string {
	s.t.Helper()
	old, history := s.names()[0], s.record()
	s.must(env.Client.Delete(s.ctx, s.machine(old)))
	return s.awaitReplaced(history, old).Created[0]
}

func TestRepairUnderAHoldGetsItsOwnFilesAndSecrets(t *testing.T) {
	fromGit(t, "git-inputs", func(r *repository) {
		first := r.names()[0]
		files := r.config(first).Spec.Files

		r.t.Log("a held commit raises the version and names a new Secret, and the old one is pruned")
		r.manifest.Annotations = onHold("until Saturday")
		// Flux applies a class before its Clusters, so the hold needs a commit of its own.
		r.reconcile()
		r.setSecret("cloud-2", "cloud=two")
		r.editConfig("second", func(config *bootstrapv1.KubeadmConfigSpec) { config.Files[0] = fileFrom("/z-cloud", "cloud-2") })
		r.setVersion(lab.NewVersion)
		r.reconcile()
		r.Eventually(r.condition("RolloutHeld")).Should(saying("True/ManualHold", "version", "/z-cloud"))
		r.deleteSecret("cloud-1")

		r.t.Log("a Secret that changes is reported, and replaces nothing")
		r.Expect(r.condition(secretsCurrent)()).To(HavePrefix("True"))
		history := r.record()
		r.setSecret("password", "second-password")
		changed := "Secret password has changed since Machine " + first + " booted"
		r.Expect(r.keelson("status", r.name)).To(exits(0, changed))
		r.annotate("test/wake", "up")
		r.Eventually(r.condition(secretsCurrent)).Should(And(saying("False/ContentChanged", changed), Not(ContainSubstring("-password"))))
		r.expectUntouched(history)
		r.Expect(r.hasSecret("cloud-1")()).To(BeFalse(), "no Machine needs it yet")

		r.t.Log("the repair boots with the running version's files, the pruned Secret and the new password")
		repaired := r.replaceOnlyMachine()
		r.Expect(r.bootstrapData(repaired)).To(And(
			saying("inline="+lab.OldVersion, "from-secret="+lab.OldVersion, "cloud=one", "second-password"), Not(ContainSubstring(lab.NewVersion))))
		r.Eventually(func() []bootstrapv1.File { return r.config(repaired).Spec.Files }).Should(Equal(files))
		r.Eventually(r.hasSecret(repaired + "-rendered-files")).Should(BeFalse())
		r.Eventually(r.condition(secretsCurrent)).Should(HavePrefix("True"))

		r.t.Log("the upgrade gets the new ones, and the pruned Secret goes again")
		history = r.record()
		r.manifest.Annotations = nil
		r.reconcile()
		upgraded := r.awaitReplaced(history, repaired).Created[0]
		r.Expect(r.bootstrapData(upgraded)).To(saying("inline="+lab.NewVersion, "from-secret="+lab.NewVersion, "cloud=two"))
		r.Eventually(r.hasSecret("cloud-1")).Should(BeFalse())
	}, (*repository).withInputs)
}

func TestNoSurgeDeletesNothingUntilTheSuccessorsSecretExists(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "git-no-surge", false, func(r *repository) {
		r.controlPlane.Spec.Replicas = new(int32(3))
		lab.SetMaxSurge(r.controlPlane, 0)
	})
	r.settle()
	old, history := r.names(), r.record()
	r.controlPlane.Spec.KubeadmConfigSpec.Files = []bootstrapv1.File{fileFrom("/cloud", "cloud")}
	r.reconcile()
	r.Eventually(r.condition("RolloutHeld"), "30s").Should(saying("True/RevisionUnavailable", "Secret cloud does not exist"))
	r.Expect(r.keelson("doctor", r.name)).To(exits(1, "CannotBuild", "Secret cloud does not exist"))
	r.expectUntouched(history)

	r.t.Log("once the revision is admitted, a key that goes stops the next delete")
	r.block(old...)
	r.setSecret("cloud", "there")
	first := r.awaitDeleting()
	r.annotate("keelson.cluster.x-k8s.io/hold", "between two")
	r.unblock(old...)
	r.awaitReplaced(history, first)
	secret := get(r.story, "cloud", &corev1.Secret{})
	r.change(secret, func() { secret.Data = map[string][]byte{"renamed": []byte("there")} })
	since := r.record()
	r.annotate("keelson.cluster.x-k8s.io/hold", "")
	r.Eventually(r.condition("Waiting")).Should(saying("True", `Secret cloud has no key "value"`))
	r.expectUntouched(since)

	r.setSecret("cloud", "there")
	r.Expect(r.awaitReplaced(history, old...).Min).To(Equal(2))
}

const (
	skipChecks = clusterv1.MachineSetSkipPreflightChecksAnnotation
	ownSkip    = "KubernetesVersionSkew"
)

// addDeployment adds one worker, with a templated file, to a plain cluster's repository.
func (r *repository) addDeployment(name, version string) *clusterv1.MachineDeployment {
	bootstrap := env.NewClass(r.name, name).WorkerBootstrap
	bootstrap.Spec.Template.Spec.Files = templatedFiles()
	deployment := &clusterv1.MachineDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: r.name, Name: name}}
	deployment.Spec.ClusterName, deployment.Spec.Replicas = r.name, new(int32(1))
	deployment.Spec.Selector.MatchLabels = map[string]string{"workers": name}
	deployment.Spec.Template.Labels = deployment.Spec.Selector.MatchLabels
	deployment.Spec.Template.Spec = clusterv1.MachineSpec{ClusterName: r.name, Version: version, InfrastructureRef: r.controlPlane.Spec.MachineTemplate.Spec.InfrastructureRef}
	deployment.Spec.Template.Spec.Bootstrap.ConfigRef = clusterv1.ContractVersionedObjectReference{APIGroup: bootstrapv1.GroupVersion.Group, Kind: bootstrap.Kind, Name: bootstrap.Name}
	r.others = append(r.others, bootstrap, deployment)
	return deployment
}

func templatedFiles() []bootstrapv1.File {
	return []bootstrapv1.File{{Path: "/version", Content: versionTemplate, ContentFormat: bootstrapv1.FileContentFormatTemplate}}
}

// withWorker adds a worker whose owner skips a preflight check too.
func (r *repository) withWorker() {
	if r.class == nil {
		r.addDeployment("old", lab.OldVersion)
	} else {
		r.class.WorkerBootstrap.Spec.Template.Spec.Files = templatedFiles()
		r.manifest.Spec.Topology.Workers = r.class.NewCluster(lab.TopologySpec{Workers: 1}).Spec.Topology.Workers
	}
	r.setOwnSkip(ownSkip)
}

// setOwnSkip sets the annotation that Cluster API hands down to the first worker's MachineSets. An empty value removes it.
func (r *repository) setOwnSkip(value string) {
	var annotations map[string]string
	if value != "" {
		annotations = map[string]string{skipChecks: value}
	}
	if r.class != nil {
		r.manifest.Spec.Topology.Workers.MachineDeployments[0].Metadata.Annotations = annotations
		return
	}
	r.others[slices.IndexFunc(r.others, func(o client.Object) bool { return o.GetName() == "old" })].SetAnnotations(annotations)
}

// machineSet returns the cluster's MachineSet at a version.
func (s story) machineSet(version string) (found *clusterv1.MachineSet) {
	s.t.Helper()
	s.Eventually(func() *clusterv1.MachineSet {
		var list clusterv1.MachineSetList
		s.must(env.Client.List(s.ctx, &list, client.InNamespace(s.cluster.Namespace)))
		if i := slices.IndexFunc(list.Items, func(set clusterv1.MachineSet) bool { return set.Spec.Template.Spec.Version == version }); i >= 0 {
			found = &list.Items[i]
		}
		return found
	}).ShouldNot(BeNil())
	return found
}

// awaitOnlyWorker waits until the one worker runs, and is not the one named.
func (s story) awaitOnlyWorker(not string) (worker clusterv1.Machine) {
	s.t.Helper()
	s.Eventually(func(g Gomega) {
		workers, err := s.cluster.Workers(s.ctx)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(lab.Names(workers)).To(ConsistOf(Not(Equal(not))))
		g.Expect(workers[0].Status.Phase).To(Equal("Running"))
		worker = workers[0]
	}).Should(Succeed())
	return worker
}

//keelson:core
func TestWorkersAreRepairedWhileAVersionIsHeld(t *testing.T) {
	fromGit(t, "git-workers", func(r *repository) {
		worker, old, history := r.awaitOnlyWorker(""), r.names(), r.record()
		annotations := func() map[string]string { return r.machineSet(lab.OldVersion).Annotations }
		r.manifest.Annotations = onHold("until Saturday")
		r.setVersion(lab.NewVersion)
		templated := saying("MachineSet "+r.machineSet(lab.OldVersion).Name, "renders for "+lab.NewVersion)
		r.Expect(r.reconcile()).To(ContainElement(templated))
		r.Eventually(r.condition("RolloutHeld")).Should(templated)
		if r.class == nil {
			r.addDeployment("new", lab.NewVersion)
			r.reconcile()
			r.Eventually(r.condition("RolloutHeld")).Should(ContainSubstring("keeps MachineSet " + r.machineSet(lab.NewVersion).Name + " from scaling up"))
		}

		r.t.Log("a deleted worker is replaced at the running version, and no newer one is made")
		r.must(env.Client.Delete(r.ctx, &worker))
		r.Expect(r.awaitOnlyWorker(worker.Name).Spec.Version).To(Equal(lab.OldVersion))
		r.Expect(annotations()).To(HaveKeyWithValue(skipChecks, ownSkip+",ControlPlaneIsStable,KubeadmVersionSkew,ControlPlaneVersionSkew"))
		r.Expect(r.keelson("doctor", r.name)).To(exits(1, "LentSkip", r.machineSet(lab.OldVersion).Name))
		raise := `{"spec":{"template":{"spec":{"version":"` + lab.NewVersion + `"}}}}`
		r.Expect(r.kubectl("patch", "machineset", r.machineSet(lab.OldVersion).Name, "--dry-run=server", "--type=merge", "-p", raise, "-o=jsonpath={.metadata.annotations}")).
			To(And(ContainSubstring(ownSkip), Not(ContainSubstring("ControlPlaneIsStable"))), "a new version ends the loan in the same write")

		r.t.Log("Keelson and Cluster API do not fight over the owner's value")
		events := func() []string {
			return slices.DeleteFunc(r.events(), func(event string) bool { return !strings.HasPrefix(event, "LentSkip") })
		}
		r.reconcile()
		r.Consistently(events).Should(HaveLen(1))

		r.t.Log("the skip is taken back before the version is admitted, and the workers follow the control plane")
		r.block(old...)
		r.manifest.Annotations = nil
		r.reconcile()
		r.awaitDeleting()
		r.Expect(annotations()).To(And(HaveKeyWithValue(skipChecks, ownSkip), Not(HaveKey(lentSkip))))
		log, err := os.ReadFile(env.LogFile("keelson"))
		r.must(err)
		ofThisCluster := `.* namespace="` + r.cluster.Namespace + `"`
		takenBackFirst := regexp.MustCompile(ofThisCluster + `.*"TookBackSkip"(?s:.*)"Machines are now built from` + ofThisCluster)
		r.Expect(takenBackFirst.Match(log)).To(BeTrue(), "the manager's log has the skip's end, and then the admission")
		if r.class == nil {
			r.setOwnSkip("")
			r.reconcile()
			r.Eventually(annotations).ShouldNot(HaveKey(skipChecks), "the owner can still remove the value")
		}
		isNewWorker := func(e lab.Event) bool { return !e.ControlPlane && e.Version == lab.NewVersion }
		r.Expect(history().Events).NotTo(ContainElement(Satisfy(isNewWorker)))
		r.unblock(old...)
		r.Eventually(func() []lab.Event { return history().Events }).Should(ContainElement(Satisfy(isNewWorker)))
	}, (*repository).withWorker)
}
