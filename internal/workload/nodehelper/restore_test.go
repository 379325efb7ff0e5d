package nodehelper_test

import (
	"encoding/base64"
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/store/archive"
	"github.com/keelson/keelson/internal/workload/nodehelper"
)

var ticket = archive.Ticket{URL: "https://store.example.com/signed", Restore: "this"}

func TestARestoreRunsBeforeEtcdAndKeepsItsTicketOutOfThePod(t *testing.T) {
	g, spec := NewWithT(t), &bootstrapv1.KubeadmConfigSpec{}
	g.Expect(nodehelper.AddRestore(spec, "keelson", ticket)).To(Succeed())
	g.Expect(spec.Files).To(And(HaveLen(2), HaveEach(HaveField("Permissions", "0600"))))
	g.Expect(base64.StdEncoding.DecodeString(spec.Files[0].Content)).To(ContainSubstring(ticket.URL))

	patch, err := base64.StdEncoding.DecodeString(spec.Files[1].Content)
	g.Expect(err).NotTo(HaveOccurred())
	kubeadms := `{"spec": {"containers": [{"name": "etcd"}], "volumes": [{"name": "etcd-data"}]}}`
	patched, err := strategicpatch.StrategicMergePatch([]byte(kubeadms), patch, corev1.Pod{})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(patched).NotTo(ContainSubstring(ticket.URL))
	var pod corev1.Pod
	g.Expect(json.Unmarshal(patched, &pod)).To(Succeed())
	g.Expect(pod.Spec.Containers).To(ConsistOf(HaveField("Name", "etcd")))
	g.Expect(pod.Spec.InitContainers).To(ConsistOf(HaveField("Command", ContainElement("restore"))))
	for _, mount := range pod.Spec.InitContainers[0].VolumeMounts {
		g.Expect(pod.Spec.Volumes).To(ContainElement(HaveField("Name", mount.Name)))
	}
}

func TestARestoreKeepsTheOwnersSettingsAndChecksItsPatchLast(t *testing.T) {
	g, spec := NewWithT(t), &bootstrapv1.KubeadmConfigSpec{PreKubeadmCommands: []string{"own"}}
	spec.InitConfiguration.Patches.Directory = "/owner's"
	spec.InitConfiguration.Timeouts.ControlPlaneComponentHealthCheckSeconds = new(int32(3600))
	g.Expect(nodehelper.AddRestore(spec, "keelson", ticket)).To(Succeed())
	g.Expect(spec.Files[1].Path).To(HavePrefix("/owner's/etcd"))
	g.Expect(spec.PreKubeadmCommands).To(HaveExactElements("own", `test -s '/owner'\''s/etcdzzz-keelson-restore+strategic.json' || exit 1`))
	g.Expect(spec.InitConfiguration.Timeouts.ControlPlaneComponentHealthCheckSeconds).To(HaveValue(BeEquivalentTo(3600)))
}

func TestNoRestoreWhereEtcdWouldStartEmpty(t *testing.T) {
	specs := map[string]*bootstrapv1.KubeadmConfigSpec{"skipPhases": {}, "data-dir": {}, "wal-dir": {}}
	specs["skipPhases"].InitConfiguration.SkipPhases = []string{"etcd/local"}
	for _, flag := range []string{"data-dir", "wal-dir"} {
		specs[flag].ClusterConfiguration.Etcd.Local.ExtraArgs = []bootstrapv1.Arg{{Name: flag}}
	}
	for cause, spec := range specs {
		NewWithT(t).Expect(nodehelper.AddRestore(spec, "keelson", ticket)).To(MatchError(ContainSubstring(cause)))
	}
}
