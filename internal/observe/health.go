package observe

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/internal/plan"
)

// nodeHealth judges a Machine by its Node and its static Pods.
func nodeHealth(ctx context.Context, reader client.Reader, m *plan.Machine, pods []corev1.Pod, externalEtcd bool) error {
	m.Components, m.NodeReady = plan.Unhealthy, plan.Unhealthy
	if m.Node == "" {
		return nil
	}
	node := &corev1.Node{}
	if err := reader.Get(ctx, client.ObjectKey{Name: m.Node}, node, client.UnsafeDisableDeepCopy); err != nil {
		return client.IgnoreNotFound(err)
	}
	var ready corev1.NodeCondition
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); i >= 0 {
		ready = node.Status.Conditions[i]
	}
	// A silent kubelet leaves its Pods looking Ready.
	if ready.Status == corev1.ConditionUnknown {
		unhealthyBy(m, ready.LastTransitionTime)
		return nil
	}
	if slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnreachable }) {
		return nil
	}
	m.Components, m.NodeReady = health(componentsRun(pods, m.Node, externalEtcd)), health(ready.Status == corev1.ConditionTrue)
	return nil
}

func staticPods(ctx context.Context, reader client.Reader) ([]corev1.Pod, error) {
	var pods corev1.PodList
	tier := client.MatchingLabels{"tier": "control-plane"}
	err := reader.List(ctx, &pods, client.InNamespace(metav1.NamespaceSystem), tier, client.UnsafeDisableDeepCopy)
	return pods.Items, err
}

func componentsRun(pods []corev1.Pod, node string, externalEtcd bool) bool {
	running := func(component string) bool {
		return slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Name == component+"-"+node && podRuns(&pod) })
	}
	return running("kube-apiserver") && running("kube-controller-manager") && running("kube-scheduler") && (externalEtcd || running("etcd"))
}

// PodChange judges an update of a static Pod, which cache has already. Before is nil for a create, and after for a delete.
func PodChange(ctx context.Context, cache client.Reader, before, after *corev1.Pod, externalEtcd bool) Bearing {
	pods, err := staticPods(ctx, cache)
	if err != nil {
		return Decisive
	}
	return podChange(pods, before, after, externalEtcd)
}

func podChange(pods []corev1.Pod, before, after *corev1.Pod, externalEtcd bool) Bearing {
	// The planner knows only whether all of a Node's Pods run.
	if podRuns(before) == podRuns(after) || (podRuns(after) && !componentsRun(pods, NodeOfPod(after), externalEtcd)) {
		return Noted
	}
	return Decisive
}

// NodeOfPod goes by a static Pod's name, since the cache keeps little else of its spec.
func NodeOfPod(pod *corev1.Pod) string {
	for _, component := range order.Components {
		if node, found := strings.CutPrefix(pod.Name, component+"-"); found {
			return node
		}
	}
	return ""
}

// podRuns reports whether a Pod, which may be nil, is running and Ready.
func podRuns(pod *corev1.Pod) bool {
	return pod != nil && pod.Status.Phase == corev1.PodRunning && slices.ContainsFunc(pod.Status.Conditions, saysReady)
}

func saysReady(c corev1.PodCondition) bool {
	return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
}

// unhealthyBy notes that a Machine was already seen unhealthy at a time.
func unhealthyBy(m *plan.Machine, at metav1.Time) {
	if !at.IsZero() && at.Time.Before(m.UnhealthySince) {
		m.UnhealthySince = at.Time
	}
}

func health(healthy bool) plan.Health {
	if healthy {
		return plan.Healthy
	}
	return plan.Unhealthy
}

// HealthConditions are those of a Machine that Cluster API makes its readiness of, and that date a soak or a failure.
func HealthConditions(externalEtcd bool) []string {
	types := []string{
		controlplanev1.KubeadmControlPlaneMachineAPIServerPodHealthyCondition,
		controlplanev1.KubeadmControlPlaneMachineControllerManagerPodHealthyCondition,
		controlplanev1.KubeadmControlPlaneMachineSchedulerPodHealthyCondition,
	}
	if externalEtcd {
		return types
	}
	return append(types, controlplanev1.KubeadmControlPlaneMachineEtcdPodHealthyCondition,
		controlplanev1.KubeadmControlPlaneMachineEtcdMemberHealthyCondition)
}

// dateHealth reads from a Machine's stored conditions how long it has been as it is now. They outlast a restart of the manager.
func dateHealth(state *State, i int) {
	m, machine := &state.Observation.Machines[i], state.Machines[i].Machine
	types := HealthConditions(state.Observation.ExternalEtcd)
	failing := false
	for _, conditionType := range types {
		c := conditions.Get(machine, conditionType)
		failing = failing || c == nil || c.Status != metav1.ConditionTrue
		// Unknown may date from an outage, in which nothing was seen.
		if c != nil && c.Status == metav1.ConditionFalse {
			unhealthyBy(m, c.LastTransitionTime)
		}
	}
	if c := conditions.Get(machine, clusterv1.MachineNodeReadyCondition); c != nil && c.Reason == clusterv1.MachineNodeDeletedReason {
		unhealthyBy(m, c.LastTransitionTime)
	}
	if failing || (m.NodeReady == plan.Healthy && !conditions.IsTrue(machine, clusterv1.MachineNodeReadyCondition)) {
		return
	}
	types = append(types, clusterv1.MachineNodeReadyCondition)
	for _, gate := range state.KCP.Spec.MachineTemplate.Spec.ReadinessGates {
		types = append(types, gate.ConditionType)
	}
	var last time.Time
	for _, conditionType := range types {
		if changed := conditions.GetLastTransitionTime(machine, conditionType); changed != nil && changed.After(last) {
			last = changed.Time
		}
	}
	// Stored times are rounded down to the second.
	m.HealthySince = last.Add(time.Second)
}
