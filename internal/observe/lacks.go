package observe

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/workload/nodehelper"
)

const (
	// ControlPlaneLabel is what kubeadm marks a control-plane Node with.
	ControlPlaneLabel = "node-role.kubernetes.io/control-plane"
	// A Pod with no readiness probe is Ready for a moment before each crash, so it must have been so for a while.
	steadyAfter, steadyAfterRestart = 10 * time.Second, time.Minute
)

// findLacks works out what each Machine's Node should have and has not. What cannot be read counts as lacking, which holds up
// a rollout and no repair.
func findLacks(ctx context.Context, state *State, nodes, live client.Reader, machines []plan.Machine) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin/2)
	defer cancel()
	// Most clusters are spared a list of each Node's Pods.
	addsPods := slices.ContainsFunc(state.Machines, func(m revision.Machine) bool { return len(manifestsOf(m.Config)) > 0 })
	added := map[int]addedPods{}
	for i := range machines {
		m, read, node := &machines[i], state.Machines[i], &corev1.Node{}
		if m.Node == "" {
			continue
		}
		var pods []corev1.Pod
		err := nodes.Get(ctx, client.ObjectKey{Name: m.Node}, node, client.UnsafeDisableDeepCopy)
		if err == nil && addsPods {
			pods, err = addedStaticPods(ctx, live, m.Node)
		}
		if err != nil {
			log.FromContext(ctx).V(2).Info("Cannot read a Node or its Pods", "node", m.Node, "err", err)
			m.Lacks = []string{"an answer about Node " + m.Node + " and its Pods, for which the manager's log has the cause"}
			continue
		}
		m.Lacks, m.Untainted = unsteadyPods(pods, state.Observation.Now), upstream.LacksKubeadmsTaint(read.Machine, read.Config, node)
		if _, labelled := node.Labels[ControlPlaneLabel]; !labelled {
			m.Lacks = append(m.Lacks, "the label "+ControlPlaneLabel)
		}
		added[i] = addedPods{pods, max(0, len(manifestsOf(read.Config))-len(pods))}
	}
	for i, own := range added {
		if slices.ContainsFunc(slices.Collect(maps.Values(added)), own.hasLost) {
			machines[i].Lacks = append(machines[i].Lacks, "a static Pod for each file in "+nodehelper.Manifests)
		}
	}
}

// addedPods are a Node's static Pods beside kubeadm's. Missing counts its manifests that have given no Pod.
type addedPods struct {
	pods    []corev1.Pod
	missing int
}

// hasLost reports whether a Node is without a Pod that another has, and not because its manifest was dropped or renamed.
func (a addedPods) hasLost(other addedPods) bool {
	return a.missing > other.missing && slices.ContainsFunc(other.pods, func(theirs corev1.Pod) bool {
		return !slices.ContainsFunc(a.pods, func(own corev1.Pod) bool { return manifestName(own) == manifestName(theirs) })
	})
}

// manifestPath finds the name of a file that the kubelet takes for a static Pod.
var manifestPath = regexp.MustCompile(nodehelper.Manifests + `/+([\w-][\w.-]*)(?:[^\w./-]|$)`)

// manifestsOf names the static Pods that a KubeadmConfig adds to kubeadm's. kube-vip's own guide has a command write its manifest.
func manifestsOf(config *bootstrapv1.KubeadmConfig) sets.Set[string] {
	names := sets.New[string]()
	if config == nil {
		return names
	}
	texts := slices.Concat(config.Spec.PreKubeadmCommands, config.Spec.PostKubeadmCommands)
	for _, file := range config.Spec.Files {
		texts = append(texts, file.Path)
	}
	for _, match := range manifestPath.FindAllStringSubmatch(strings.Join(texts, "\n"), -1) {
		names.Insert(strings.TrimSuffix(match[1], ".yaml"))
	}
	return names.Delete(order.Components...)
}

// addedStaticPods lists a Node's static Pods, without kubeadm's. Their manifests are not read for their names, since
// those may be encoded, templated or in a Secret.
func addedStaticPods(ctx context.Context, live client.Reader, node string) ([]corev1.Pod, error) {
	var pods corev1.PodList
	if err := live.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node}); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		_, isStatic := pod.Annotations[corev1.MirrorPodAnnotationKey]
		return !isStatic || slices.Contains(order.Components, manifestName(pod)) || manifestName(pod) == order.HelperPod
	}), nil
}

// manifestName is a static Pod's name without the Node's, which the kubelet adds.
func manifestName(pod corev1.Pod) string {
	return strings.TrimSuffix(pod.Name, "-"+pod.Spec.NodeName)
}

func unsteadyPods(pods []corev1.Pod, now time.Time) (lacks []string) {
	for _, pod := range pods {
		needs := steadyAfter
		if slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 }) {
			needs = steadyAfterRestart
		}
		steady := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return saysReady(c) && now.Sub(c.LastTransitionTime.Time) >= needs
		})
		if !steady && pod.Status.Phase != corev1.PodSucceeded {
			lacks = append(lacks, fmt.Sprintf("a static Pod %s/%s that stays Ready", pod.Namespace, manifestName(pod)))
		}
	}
	return lacks
}
