package observe

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/upstream"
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

// kubeadmsPods are the static Pods that kubeadm writes itself.
var kubeadmsPods = []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd"}

// findLacks works out what each Machine's Node should have and has not.
func findLacks(ctx context.Context, state *State, nodes, live client.Reader, machines []plan.Machine) (err error) {
	pods, mostPods := make([][]corev1.Pod, len(machines)), 0
	writesPods := slices.ContainsFunc(state.Machines, mayWriteStaticPods)
	for i, m := range machines {
		if writesPods && m.Node != "" {
			pods[i], err = addedStaticPods(ctx, live, m.Node)
		}
		if err != nil {
			return err
		}
		mostPods = max(mostPods, len(pods[i]))
	}
	for i := range machines {
		m, read, node := &machines[i], state.Machines[i], &corev1.Node{}
		if m.Components != plan.Healthy {
			continue
		}
		if err := nodes.Get(ctx, client.ObjectKey{Name: m.Node}, node, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		m.Lacks, m.Untainted = unsteadyPods(pods[i], state.Observation.Now), upstream.LacksKubeadmsTaint(read.Machine, read.Config, node)
		// A file may be no Pod at all, so one counts as missing only if another Node has more.
		if len(pods[i]) < min(mostPods, countManifests(read.Config)) {
			m.Lacks = append(m.Lacks, "a static Pod for each file in "+nodehelper.Manifests)
		}
		if _, labelled := node.Labels[ControlPlaneLabel]; !labelled {
			m.Lacks = append(m.Lacks, "the label "+ControlPlaneLabel)
		}
	}
	return nil
}

// mayWriteStaticPods spares most clusters a list of each Node's Pods. kube-vip's own guide has a command write its manifest.
func mayWriteStaticPods(m revision.Machine) bool {
	if m.Config == nil {
		return false
	}
	commands := slices.Concat(m.Config.Spec.PreKubeadmCommands, m.Config.Spec.PostKubeadmCommands)
	return countManifests(m.Config) > 0 || strings.Contains(strings.Join(commands, "\n"), nodehelper.Manifests)
}

// countManifests counts the files that the kubelet takes for static Pods, beside kubeadm's.
func countManifests(config *bootstrapv1.KubeadmConfig) int {
	if config == nil {
		return 0
	}
	names := map[string]bool{}
	for _, file := range config.Spec.Files {
		directory, name := path.Split(path.Clean(file.Path))
		isKubeadms := slices.Contains(kubeadmsPods, strings.TrimSuffix(name, ".yaml"))
		if directory == nodehelper.Manifests+"/" && !strings.HasPrefix(name, ".") && !isKubeadms {
			names[name] = true
		}
	}
	return len(names)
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
		return !isStatic || slices.Contains(kubeadmsPods, manifestName(pod))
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
