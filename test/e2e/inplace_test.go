package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/lab/guest"
)

const (
	auditDir = "/etc/audit-policies"
	// privateWord is in the audit policy, and must get nowhere else.
	privateWord = "confidential-namespace"
	badFlag     = "no-such-flag"
)

func TestInPlace(t *testing.T) {
	s, git := newOrdinaryCluster(t, "inplace")
	policy := s.updateInPlace(v1alpha1.InPlacePrefer)
	config := &git.class.ControlPlane.Spec.Template.Spec.KubeadmConfigSpec
	server, machines := &config.ClusterConfiguration.APIServer, s.machineNames()
	commits := 0
	commit := func(s story) {
		commits++
		git.class.ControlPlane.Name = fmt.Sprint("inplace-", commits)
		git.commit(s)
	}
	policyIn := func(namespace string) map[string][]byte {
		return map[string][]byte{"policy": []byte(strings.Replace(auditPolicy, "level: Metadata,", "level: Metadata, namespaces: ["+namespace+"],", 1))}
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.cluster.Namespace, Name: "audit"}, Data: policyIn(privateWord)}
	s.must(env.Client.Create(s.ctx, secret))

	s.chapter("an audit policy, with its flag and its volume", func(s story) {
		file := bootstrapv1.File{Path: auditDir + "/policy.yaml", Permissions: "0600"}
		file.ContentFrom.Secret = bootstrapv1.SecretFileSource{Name: secret.Name, Key: "policy"}
		config.Files = append(config.Files, file)
		server.ExtraVolumes = append(server.ExtraVolumes, bootstrapv1.HostPathMount{Name: "audit", HostPath: auditDir, MountPath: auditDir, ReadOnly: new(true)})
		setFlag(&server.ExtraArgs, "audit-policy-file", file.Path)
		s.expectUpdated(func() { commit(s) })
		s.Expect(s.commandsOf(order.APIServer)).To(gomega.HaveEach(gomega.ContainElement("--audit-policy-file=" + file.Path)))
		s.Expect(s.onEachNode(file.Path)).To(gomega.HaveEach(string(secret.Data["policy"])))
	})
	s.chapter("the content of its Secret", func(s story) {
		secret.Data = policyIn(privateWord + "-too")
		s.expectUpdated(func() {
			s.must(env.Client.Update(s.ctx, secret))
			// No Secret of the owner's is watched, so this stands in for the next look.
			s.patch(func(kcp *controlplanev1.KubeadmControlPlane) { kcp.Annotations["example.com/look"] = "now" })
		})
		s.Expect(s.onEachNode(auditDir + "/policy.yaml")).To(gomega.HaveEach(string(secret.Data["policy"])))
	})
	s.chapter("a static Pod's image", func(s story) {
		config.Files[0].Content = strings.Replace(config.Files[0].Content, guest.ToolsImage, guest.NewerToolsImage, 1)
		s.expectUpdated(func() { commit(s) })
		s.Expect(s.podsOf("added")).To(gomega.HaveEach(gomega.HaveField("Spec.Containers", gomega.ConsistOf(gomega.HaveField("Image", guest.NewerToolsImage)))))
	})
	s.chapter("a SAN", func(s story) {
		server.CertSANs = append(server.CertSANs, "api.example.com")
		s.expectUpdated(func() { commit(s) })
		s.Expect(s.servingCertificates()).To(gomega.HaveEach(gomega.HaveField("PeerCertificates", gomega.ContainElement(gomega.HaveField("DNSNames", gomega.ContainElement("api.example.com"))))))
	})
	s.chapter("an encryption key is rotated, and the one in use cannot be dropped", func(s story) {
		const newKey = "{name: new, secret: YW5vdGhlciBmb3IgdGhlIGxhYiwgbm8gc2VjcmV0ISE=}"
		file := &config.Files[slices.IndexFunc(config.Files, func(f bootstrapv1.File) bool { return f.Path == ownFiles+"/encryption.yaml" })]
		commitKeys := func(keys string) {
			file.Content = base64.StdEncoding.EncodeToString([]byte(strings.Replace(encryption, labKey, keys, 1)))
			commit(s)
		}
		secrets := s.workload().CoreV1().Secrets(metav1.NamespaceDefault)
		store := func(name string) {
			s.Expect(secrets.Create(s.ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})).Error().To(gomega.Succeed())
		}
		store("under-the-old-key")
		s.expectUpdated(func() { commitKeys(labKey + ", " + newKey) })
		s.expectUpdated(func() { commitKeys(newKey + ", " + labKey) })
		store("under-the-new-key")

		commitKeys(labKey)
		s.awaitCondition(v1alpha1.RolloutStalledCondition, "refuses its update: it drops a key")
		s.Expect(s.onEachNode(file.Path)).To(gomega.HaveEach(gomega.ContainSubstring(newKey + ", " + labKey)))
		commitKeys(newKey + ", " + labKey)
		s.Eventually(s.cluster.Settled).WithContext(s.ctx).Should(gomega.Succeed())
		for _, name := range []string{"under-the-old-key", "under-the-new-key"} {
			s.Expect(secrets.Get(s.ctx, name, metav1.GetOptions{})).To(gomega.HaveField("Name", name))
		}
	})
	s.chapter("a renewal", func(s story) {
		const expiry = clusterv1.MachineCertificatesExpiryDateAnnotation
		renewed := []string{order.Certificates + "/apiserver.crt", order.Certificates + "/etcd/peer.crt", order.KubernetesDir + "/scheduler.conf"}
		before := map[string][]string{}
		for _, file := range renewed {
			before[file] = s.onEachNode(file)
		}
		s.expectUpdated(func() {
			for _, m := range s.machines() {
				expiring := m.DeepCopy()
				expiring.Annotations[expiry] = time.Now().UTC().Format(time.RFC3339)
				s.must(env.Client.Patch(s.ctx, expiring, client.MergeFrom(&m)))
			}
		})
		for _, file := range renewed {
			s.Expect(s.onEachNode(file)).NotTo(gomega.ContainElement(gomega.BeElementOf(before[file])))
		}
		for i, connection := range s.servingCertificates() {
			s.Expect(s.machines()[i].Annotations).To(gomega.HaveKeyWithValue(expiry, connection.PeerCertificates[0].NotAfter.Format(time.RFC3339)))
		}
		s.expectEtcdMatchesMachines()
	})
	s.chapter("a flag that stops the API server is undone on the first node, and no other is touched", func(s story) {
		before, writer := s.onEachNode(order.ManifestOf(order.APIServer)), s.observe()
		git.cluster.Annotations = map[string]string{v1alpha1.AllowFlagsAnnotation: badFlag}
		git.commit(s)
		setFlag(&server.ExtraArgs, badFlag, "true")
		commit(s)
		s.awaitCondition(v1alpha1.RolloutStalledCondition, "unknown flag: --"+badFlag)
		s.t.Log(s.keelson(0, "status", s.cluster.Name))
		untouched := slices.DeleteFunc(s.onEachNode(order.ManifestOf(order.APIServer)), func(now string) bool { return !slices.Contains(before, now) })
		s.Expect(untouched).To(gomega.HaveLen(2))
		s.Expect(fmt.Sprint(s.cluster.KubeadmConfig(s.ctx))).NotTo(gomega.ContainSubstring(badFlag))
		s.Expect(s.commandsOf(order.APIServer)).NotTo(gomega.ContainElement(gomega.ContainElement(gomega.ContainSubstring(badFlag))))

		server.ExtraArgs = server.ExtraArgs[:len(server.ExtraArgs)-1]
		commit(s)
		s.Eventually(s.cluster.Settled).WithContext(s.ctx).Should(gomega.Succeed())
		s.Expect(writer.finish().Events).To(gomega.BeEmpty())
	})
	s.Expect(s.machineNames()).To(gomega.Equal(machines))
	s.expectWordNowhere(privateWord)

	s.chapter("a node that a person has changed waits for approval under Require, and its successor joins with all of that", func(s story) {
		policy.Spec.InPlace = v1alpha1.InPlaceRequire
		_, err := env.Kustomization("policies").Apply(s.ctx, policy)
		s.must(err)
		s.must(s.cluster.MoveEtcdLeader(s.ctx, machines[2]))
		manifest := s.node(machines[0]).Path(order.ManifestOf(order.Scheduler))
		text, err := os.ReadFile(manifest)
		s.must(err)
		s.must(os.WriteFile(manifest, []byte(strings.Replace(string(text), "- kube-scheduler\n", "- kube-scheduler\n    - --v=1\n", 1)), 0o600))
		setFlag(&config.ClusterConfiguration.ControllerManager.ExtraArgs, "terminated-pod-gc-threshold", "99")
		commit(s)
		s.awaitCondition(v1alpha1.RolloutHeldCondition, "kube-scheduler.yaml is not what the Machine's revision gives")

		o := s.observe()
		kcp, err := s.cluster.KCP(s.ctx)
		s.must(err)
		s.keelson(0, "approve", s.cluster.Name, "--revision="+kcp.Annotations[v1alpha1.AdmittedRevisionAnnotation])
		o.awaitCreated(1)
		s.settle()
		s.Expect(o.finish().Deleted).To(gomega.Equal(machines[:1]))
		s.Expect(s.commandsOf(order.ControllerManager)).To(gomega.HaveEach(gomega.ContainElement("--terminated-pod-gc-threshold=99")))
		s.Expect(s.commandsOf(order.APIServer)).To(gomega.HaveEach(gomega.ContainElement("--audit-policy-file=" + auditDir + "/policy.yaml")))
		s.expectStillOrdinary(machines...)
	})
	s.chapter("upstream takes over, and replaces nothing", story.expectUpstreamReplacesNothing)
}

func TestAnOnlyNodeUndoesABadFlagByItself(t *testing.T) {
	s := newCluster(t, lab.ClusterSpec{Name: "alone", Namespace: "alone", Images: []string{env.NodeHelperArchive()}})
	s.updateInPlace(v1alpha1.InPlacePrefer)
	s.settle()
	machines := s.machineNames()
	manifest := func() string { return s.onEachNode(order.ManifestOf(order.APIServer))[0] }
	s.patch(func(kcp *controlplanev1.KubeadmControlPlane) {
		kcp.Annotations[v1alpha1.AllowFlagsAnnotation] = badFlag
		setFlag(&kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer.ExtraArgs, badFlag, "true")
	})
	s.Eventually(manifest).WithPolling(50 * time.Millisecond).Should(gomega.ContainSubstring(badFlag))
	s.must(env.StopController())
	stopped := time.Now()
	s.Eventually(s.letters).Should(gomega.HaveField("Report.Phase", order.Undone))
	t.Logf("undone %s after the manager stopped", time.Since(stopped).Round(time.Second))
	s.Expect(manifest()).NotTo(gomega.ContainSubstring(badFlag))

	s.must(env.StartController(s.ctx, lab.Keelson))
	s.awaitCondition(v1alpha1.RolloutStalledCondition, "unknown flag: --"+badFlag)
	s.Expect(s.eventReasons()).To(gomega.ContainElement("APIWillPause"))

	s.patch(func(kcp *controlplanev1.KubeadmControlPlane) {
		args := &kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer.ExtraArgs
		*args = append((*args)[:len(*args)-1], lab.Arg("event-ttl", "2h"))
	})
	s.settle()
	s.Expect(s.commandsOf(order.APIServer)).To(gomega.HaveEach(gomega.ContainElement("--event-ttl=2h")))
	s.Expect(s.machineNames()).To(gomega.Equal(machines))
}

// updateInPlace gives the Clusters of the story's namespace a policy.
func (s story) updateInPlace(mode v1alpha1.InPlace) *v1alpha1.RolloutPolicy {
	s.t.Helper()
	policy := &v1alpha1.RolloutPolicy{ObjectMeta: metav1.ObjectMeta{Name: s.cluster.Name}}
	policy.Spec.InPlace = mode
	policy.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.cluster.Namespace}}
	s.applyPolicy(policy)
	return policy
}

func setFlag(args *[]bootstrapv1.Arg, name, value string) {
	*args = append(slices.DeleteFunc(*args, func(arg bootstrapv1.Arg) bool { return arg.Name == name }), lab.Arg(name, value))
}

func (s story) updates() (all []plan.Update) {
	for _, m := range s.machines() {
		all = append(all, record.ParseUpdate(m.Annotations[v1alpha1.UpdateAnnotation]))
	}
	return all
}

// awaitUpdated waits until every Machine has kept an update that it had not before.
func (s story) awaitUpdated(before []plan.Update) {
	s.t.Helper()
	s.Eventually(func() []plan.Update {
		kcp, err := s.cluster.KCP(s.ctx)
		s.must(err)
		s.Expect(conditions.IsTrue(kcp, v1alpha1.RolloutStalledCondition)).To(gomega.BeFalse(), conditions.GetMessage(kcp, v1alpha1.RolloutStalledCondition))
		updates := s.updates()
		s.Expect(updates).NotTo(gomega.ContainElement(gomega.HaveField("State", gomega.BeElementOf(plan.UpdateUnfit, plan.UpdateLost))))
		return updates
	}).WithTimeout(10 * time.Minute).Should(gomega.HaveEach(gomega.And(gomega.HaveField("State", plan.UpdateKept), gomega.Not(gomega.BeElementOf(before)))))
	s.settle()
}

// expectUpdated checks that a change reaches every node with no new Machine and no failed write, and leaves nothing behind.
func (s story) expectUpdated(change func()) {
	s.t.Helper()
	before, o, began := s.updates(), s.observe(), time.Now()
	change()
	s.awaitUpdated(before)
	took := time.Since(began).Round(time.Second)
	writes, err := o.writer.Stop(s.ctx)
	s.t.Logf("in place in %s: %d writes acknowledged and %d failed, longest gap %s", took, writes.Acknowledged, len(writes.Failed), writes.LongestGap.Round(time.Millisecond))
	s.Expect(writes, err).To(gomega.And(gomega.HaveField("Failed", gomega.BeEmpty()), gomega.HaveField("Lost", gomega.BeEmpty())))
	s.Expect(o.history().Events).To(gomega.BeEmpty())
	s.expectNothingLeftOfUpdates()
}

func (s story) expectNothingLeftOfUpdates() {
	s.t.Helper()
	s.Eventually(func() (*corev1.PodList, error) {
		return s.workload().CoreV1().Pods(metav1.NamespaceAll).List(s.ctx, metav1.ListOptions{LabelSelector: helperPods})
	}).Should(gomega.HaveField("Items", gomega.BeEmpty()))
	s.Expect(s.letters()).To(gomega.BeZero())
	for _, name := range s.machineNames() {
		s.Expect(s.node(name).Path(order.KubernetesDir + "/keelson-update")).NotTo(gomega.BeAnExistingFile())
	}
}

func (s story) letters() (order.Letters, error) {
	secret, err := s.workload().CoreV1().Secrets(metav1.NamespaceSystem).Get(s.ctx, order.SecretName, metav1.GetOptions{})
	return order.Read(secret.Data), client.IgnoreNotFound(err)
}

// onEachNode gives an empty content where a file is missing, as the API server's manifest is while that is replaced.
func (s story) onEachNode(file string) (contents []string) {
	s.t.Helper()
	for _, name := range s.machineNames() {
		text, err := os.ReadFile(s.node(name).Path(file))
		if !errors.Is(err, fs.ErrNotExist) {
			s.must(err)
		}
		contents = append(contents, string(text))
	}
	return contents
}

func (s story) podsOf(staticPod string) (pods []*corev1.Pod) {
	s.t.Helper()
	for _, name := range s.machineNames() {
		pod, err := s.workload().CoreV1().Pods(metav1.NamespaceSystem).Get(s.ctx, staticPod+"-"+name, metav1.GetOptions{})
		s.must(err)
		pods = append(pods, pod)
	}
	return pods
}

func (s story) commandsOf(component string) (commands [][]string) {
	s.t.Helper()
	for _, pod := range s.podsOf(component) {
		commands = append(commands, pod.Spec.Containers[0].Command)
	}
	return commands
}

func (s story) servingCertificates() (connections []tls.ConnectionState) {
	s.t.Helper()
	for _, name := range s.machineNames() {
		// Only the certificate is read, and nothing is sent.
		connection, err := tls.Dial("tcp", s.node(name).Address.String()+":6443", &tls.Config{InsecureSkipVerify: true})
		s.must(err)
		connections = append(connections, connection.ConnectionState())
		s.must(connection.Close())
	}
	return connections
}

// expectWordNowhere looks in the manager's log, its events, and what the kubelets have logged, which includes the helper's Pods.
func (s story) expectWordNowhere(word string) {
	s.t.Helper()
	var events corev1.EventList
	s.must(env.Client.List(s.ctx, &events, client.InNamespace(s.cluster.Namespace)))
	text, err := json.Marshal(events)
	s.Expect(string(text), err).NotTo(gomega.ContainSubstring(word))
	logs := []string{env.LogFile(string(lab.Keelson))}
	for _, name := range s.machineNames() {
		s.must(filepath.WalkDir(s.node(name).LogDir, func(file string, entry fs.DirEntry, err error) error {
			if strings.HasSuffix(file, "/kubelet.log") || (strings.Contains(file, "_keelson-") && entry.Type().IsRegular()) {
				logs = append(logs, file)
			}
			return nil
		}))
	}
	for _, log := range logs {
		text, _ := os.ReadFile(log) // The kubelet removes the logs of a Pod that is gone.
		s.Expect(strings.Contains(string(text), word)).To(gomega.BeFalse(), log)
	}
}
