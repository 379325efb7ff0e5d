package observe

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

// bootedNode has a command for each manifest, and the static Pods that run and that crash.
type bootedNode struct{ manifests, running, crashing []string }

func lacksOf(t *testing.T, listErr error, old, replacement bootedNode) [2][]string {
	state, builder := &State{Observation: plan.Observation{Now: time.Now()}}, fake.NewClientBuilder()
	machines := []plan.Machine{{Node: "0"}, {Node: "1"}}
	for i, booted := range []bootedNode{old, replacement} {
		node, config := machines[i].Node, &bootstrapv1.KubeadmConfig{}
		for _, name := range booted.manifests {
			config.Spec.PreKubeadmCommands = append(config.Spec.PreKubeadmCommands, "render > /etc/kubernetes/manifests/"+name+".yaml; true")
		}
		state.Machines = append(state.Machines, revision.Machine{Machine: &clusterv1.Machine{}, Config: config})
		builder.WithObjects(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node, Labels: map[string]string{ControlPlaneLabel: ""}}})
		for ready, names := range map[corev1.ConditionStatus][]string{corev1.ConditionTrue: booted.running, corev1.ConditionFalse: booted.crashing} {
			for _, name := range names {
				pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: node}}
				pod.Namespace, pod.Name, pod.Annotations = "kube-system", name+"-"+node, map[string]string{corev1.MirrorPodAnnotationKey: ""}
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
				builder.WithObjects(pod)
			}
		}
	}
	builder.WithIndex(&corev1.Pod{}, "spec.nodeName", func(pod client.Object) []string { return []string{pod.(*corev1.Pod).Spec.NodeName} })
	if listErr != nil {
		builder.WithInterceptorFuncs(interceptor.Funcs{
			List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return listErr },
		})
	}
	cluster := builder.Build()
	findLacks(t.Context(), state, cluster, cluster, machines)
	return [2][]string{machines[0].Lacks, machines[1].Lacks}
}

func TestWhatANodeLacks(t *testing.T) {
	vip, both := []string{"vip"}, []string{"vip", "other"}
	sound := bootedNode{manifests: vip, running: vip}
	noPod := []string{"a static Pod for each file in /etc/kubernetes/manifests"}
	crashes := []string{"a static Pod kube-system/vip that stays Ready"}
	for name, c := range map[string]struct {
		old, replacement bootedNode
		want             [2][]string
	}{
		"nothing":                         {sound, sound, [2][]string{}},
		"a command writes an empty file":  {sound, bootedNode{manifests: vip}, [2][]string{nil, noPod}},
		"one is broken, another is added": {sound, bootedNode{manifests: both, running: both[1:]}, [2][]string{nil, noPod}},
		"a new file is no Pod":            {sound, bootedNode{manifests: both, running: vip}, [2][]string{}},
		"the owner drops one":             {sound, bootedNode{}, [2][]string{}},
		"a file is no Pod on either":      {bootedNode{manifests: vip}, bootedNode{manifests: vip}, [2][]string{}},
		"a command edits one of kubeadm":  {sound, bootedNode{manifests: []string{"vip", "etcd"}, running: vip}, [2][]string{}},
		"it crashes on both":              {bootedNode{manifests: vip, crashing: vip}, bootedNode{manifests: vip, crashing: vip}, [2][]string{crashes, crashes}},
	} {
		NewWithT(t).Expect(lacksOf(t, nil, c.old, c.replacement)).To(Equal(c.want), name)
	}
}

func TestPodsThatCannotBeListedPassForNoOthers(t *testing.T) {
	sound := bootedNode{manifests: []string{"vip"}, running: []string{"vip"}}
	lacks := lacksOf(t, errors.New("too many requests"), sound, sound)
	NewWithT(t).Expect(lacks[1]).To(And(HaveLen(1), Not(Equal(lacks[0]))))
}
