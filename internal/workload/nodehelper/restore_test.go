package nodehelper_test

import (
	"encoding/base64"
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/store/mailbox"
	"github.com/keelson/keelson/internal/workload/nodehelper"
)

const endpoint = "prod.example.com:6443"

var ticket = mailbox.Ticket{WordURL: "https://store.example.com/signed", Restore: "this"}

func TestEtcdAndTheAPIServerWaitForTheRestoreWhoseTicketIsInNoPod(t *testing.T) {
	g, spec := NewWithT(t), &bootstrapv1.KubeadmConfigSpec{}
	g.Expect(nodehelper.AddRestore(spec, "keelson", endpoint, ticket)).To(Succeed())
	g.Expect(spec.Files).To(And(HaveLen(3), HaveEach(HaveField("Permissions", "0600"))))
	g.Expect(base64.StdEncoding.DecodeString(spec.Files[0].Content)).To(ContainSubstring(ticket.WordURL))

	for i, command := range []string{"restore", "await-restore"} {
		patch, err := base64.StdEncoding.DecodeString(spec.Files[1+i].Content)
		g.Expect(err).NotTo(HaveOccurred())
		kubeadms := `{"spec": {"containers": [{"name": "component"}], "volumes": [{"name": "etcd-data"}, {"name": "etcd-certs"}]}}`
		patched, err := strategicpatch.StrategicMergePatch([]byte(kubeadms), patch, corev1.Pod{})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(patched).NotTo(ContainSubstring(ticket.WordURL))
		var pod corev1.Pod
		g.Expect(json.Unmarshal(patched, &pod)).To(Succeed())
		g.Expect(pod.Spec.Containers).To(ConsistOf(HaveField("Name", "component")))
		g.Expect(pod.Spec.InitContainers).To(ConsistOf(HaveField("Command", ContainElement(command))))
		for _, mount := range pod.Spec.InitContainers[0].VolumeMounts {
			g.Expect(pod.Spec.Volumes).To(ContainElement(HaveField("Name", mount.Name)))
		}
	}
}

func TestAStagedNodeIsCutOffAndKeepsTheOwnersSettings(t *testing.T) {
	g, spec := NewWithT(t), &bootstrapv1.KubeadmConfigSpec{PreKubeadmCommands: []string{"before"}, PostKubeadmCommands: []string{"after"}}
	spec.ClusterConfiguration.ControlPlaneEndpoint = "[2001:db8::1]:443"
	first := &spec.InitConfiguration
	first.Patches.Directory, first.SkipPhases = "/owner's", []string{"preflight"}
	first.NodeRegistration.KubeletExtraArgs = []bootstrapv1.Arg{{Name: "register-with-taints", Value: new("own=1:NoExecute")}}
	g.Expect(nodehelper.AddRestore(spec, "keelson", endpoint, ticket)).To(Succeed())

	g.Expect(spec.ClusterConfiguration.ControlPlaneEndpoint).To(BeEmpty())
	g.Expect(spec.ClusterConfiguration.APIServer.CertSANs).To(ConsistOf("2001:db8::1"))
	g.Expect(first.SkipPhases).To(ContainElements("preflight", "upload-config", "addon"))
	g.Expect(first.NodeRegistration.KubeletExtraArgs).To(ConsistOf(
		HaveField("Value", HaveValue(Equal("node-role.kubernetes.io/control-plane:NoSchedule,own=1:NoExecute")))))
	g.Expect(spec.PreKubeadmCommands).To(HaveExactElements("before", `test -s '/owner'\''s/etcdzzz-keelson-restore+strategic.json' || exit 1`,
		ContainSubstring("kube-apiserverzzz"), ContainSubstring("/held/")))
	g.Expect(spec.PostKubeadmCommands).To(HaveExactElements(HavePrefix("until "), "after"))
}

func TestNoRestoreWhereEtcdWouldStartEmpty(t *testing.T) {
	specs := map[string]*bootstrapv1.KubeadmConfigSpec{"skipPhases": {}, "data-dir": {}, "wal-dir": {}}
	specs["skipPhases"].InitConfiguration.SkipPhases = []string{"etcd/local"}
	for _, flag := range []string{"data-dir", "wal-dir"} {
		specs[flag].ClusterConfiguration.Etcd.Local.ExtraArgs = []bootstrapv1.Arg{{Name: flag}}
	}
	for cause, spec := range specs {
		NewWithT(t).Expect(nodehelper.AddRestore(spec, "keelson", endpoint, ticket)).To(MatchError(ContainSubstring(cause)))
	}
}
