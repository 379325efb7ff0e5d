package observe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/secret"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/etcd"
	"github.com/keelson/keelson/internal/kubeadmconfig"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

// answerWithin bounds the reads of a workload cluster's API, so that one which hangs delays only its own status.
const answerWithin = 10 * time.Second

// Clusters connects to workload clusters. Cluster API's ClusterCache is one.
type Clusters interface {
	GetClient(ctx context.Context, cluster client.ObjectKey) (client.Client, error)
	GetUncachedClient(ctx context.Context, cluster client.ObjectKey) (client.Client, error)
	GetRESTConfig(ctx context.Context, cluster client.ObjectKey) (*rest.Config, error)
}

// Workload is a workload cluster that has just answered.
type Workload struct {
	// Cached is for Nodes and static Pods only: it would start a watch for any other kind.
	Cached client.Client
	Client client.Client
	Config *rest.Config
	// Etcd is nil when etcd is external. EtcdProblem says why its members are not known, if they are not.
	Etcd        *etcd.Cluster
	EtcdProblem error

	// KubeadmConfig is the ConfigMap as it should be, and Drift the fields in which it is not.
	KubeadmConfig *corev1.ConfigMap
	Drift         []string
	ConfigProblem error
}

// Workload adds what the workload cluster says. One that does not answer leaves all health unknown.
func (o *Observer) Workload(ctx context.Context, state *State) {
	o.workload(ctx, state, nil)
}

// workload reads past the caches if there is an earlier reading to confirm.
func (o *Observer) workload(ctx context.Context, state, earlier *State) {
	s := &state.Snapshot
	if s.Unready != "" || len(s.Machines) == 0 {
		return
	}
	w, machines, err := o.connect(ctx, state, earlier != nil)
	if err != nil {
		log.FromContext(ctx).V(3).Info("The workload cluster does not answer", "err", err)
		return
	}
	// If kubeadm init finishes while its Machine is being replaced, the next Machine must still run init.
	doomed := !s.Initialized && len(machines) == 1 && (machines[0].Deleting || machines[0].NeedsRemediation)
	state.Initialized = state.Initialized || (!doomed && !errors.Is(w.ConfigProblem, errNoKubeadmConfig))
	s.Initialized = s.Initialized || state.Initialized
	state.Workload, s.Reachable, s.Machines = w, true, machines
	switch {
	case w.ConfigProblem != nil:
		s.KubeadmConfig = plan.ConfigUnreadable
	case len(w.Drift) > 0:
		s.KubeadmConfig = plan.ConfigDrifted
	default:
		s.KubeadmConfig = plan.ConfigSynced
	}
	if !s.ExternalEtcd && s.Initialized {
		s.Etcd, w.EtcdProblem = o.probe(ctx, state, earlier)
	}
	for i := range s.Machines {
		dateHealth(state, i)
	}
}

var errNoKubeadmConfig = errors.New("it does not exist: restore it, for example with kubeadm init phase upload-config kubeadm")

func (o *Observer) connect(ctx context.Context, state *State, uncached bool) (w *Workload, machines []plan.Machine, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	key := client.ObjectKeyFromObject(state.Cluster)
	w = &Workload{}
	if w.Config, err = o.Clusters.GetRESTConfig(ctx, key); err != nil {
		return nil, nil, err
	}
	if w.Cached, err = o.Clusters.GetClient(ctx, key); err != nil {
		return nil, nil, err
	}
	if w.Client, err = o.Clusters.GetUncachedClient(ctx, key); err != nil {
		return nil, nil, err
	}

	// This read is also the proof that the cluster answers now: a cache would go on answering without it.
	configMap := &corev1.ConfigMap{}
	switch err := w.Client.Get(ctx, kubeadmconfig.Key, configMap); {
	case apierrors.IsNotFound(err):
		w.ConfigProblem = errNoKubeadmConfig
	case err != nil:
		return nil, nil, err
	default:
		w.KubeadmConfig, w.Drift, w.ConfigProblem = kubeadmconfig.Align(configMap, state.Effective)
	}

	reader := w.Cached
	if uncached {
		reader = w.Client
	}
	var pods corev1.PodList
	if err := reader.List(ctx, &pods, client.InNamespace(metav1.NamespaceSystem), client.MatchingLabels{"tier": "control-plane"}); err != nil {
		return nil, nil, err
	}
	machines = slices.Clone(state.Snapshot.Machines)
	for i := range machines {
		m := &machines[i]
		if m.Node == "" {
			if m.Node, err = nodeByProviderID(ctx, w.Cached, state.Machines[i]); err != nil {
				return nil, nil, err
			}
		}
		if m.Components, m.NodeReady, err = nodeHealth(ctx, reader, m.Node, pods.Items, state.Snapshot.ExternalEtcd); err != nil {
			return nil, nil, err
		}
	}
	return w, machines, nil
}

// nodeByProviderID finds a Node that Cluster API has yet to link, or never will because the Machine is deleting.
func nodeByProviderID(ctx context.Context, reader client.Reader, m revision.Machine) (string, error) {
	providerID := m.Spec.ProviderID
	if providerID == "" && m.Infra != nil {
		providerID, _, _ = unstructured.NestedString(m.Infra.Object, "spec", "providerID")
	}
	if providerID == "" {
		return "", nil
	}
	var nodes corev1.NodeList
	if err := reader.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return "", err
	}
	for i := range nodes.Items {
		if nodes.Items[i].Spec.ProviderID == providerID {
			return nodes.Items[i].Name, nil
		}
	}
	return "", nil
}

func nodeHealth(ctx context.Context, reader client.Reader, name string, pods []corev1.Pod, externalEtcd bool) (components, ready plan.Health, err error) {
	if name == "" {
		return plan.Unhealthy, plan.Unhealthy, nil
	}
	node := &corev1.Node{}
	if err := reader.Get(ctx, client.ObjectKey{Name: name}, node); err != nil {
		return plan.Unhealthy, plan.Unhealthy, client.IgnoreNotFound(err)
	}
	hasReady := func(status corev1.ConditionStatus) bool {
		return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady && c.Status == status })
	}
	// A silent kubelet leaves its Pods looking Ready.
	if hasReady(corev1.ConditionUnknown) || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnreachable }) {
		return plan.Unhealthy, plan.Unhealthy, nil
	}
	running := func(component string) bool {
		return slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return pod.Name == component+"-"+name && pod.Status.Phase == corev1.PodRunning &&
				slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
		})
	}
	all := running("kube-apiserver") && running("kube-controller-manager") && running("kube-scheduler") && (externalEtcd || running("etcd"))
	return health(all), health(hasReady(corev1.ConditionTrue)), nil
}

func health(healthy bool) plan.Health {
	if healthy {
		return plan.Healthy
	}
	return plan.Unhealthy
}

func (o *Observer) probe(ctx context.Context, state, earlier *State) (_ plan.Etcd, err error) {
	ca := state.Certificates.GetByPurpose(secret.EtcdCA)
	if ca.KeyPair == nil {
		return plan.Etcd{}, fmt.Errorf("the Secret %s is missing: restore it", secret.Name(state.Cluster.Name, secret.EtcdCA))
	}
	w := state.Workload
	if w.Etcd, err = o.Etcd.Cluster(state.Cluster.UID, w.Config, ca.KeyPair); err != nil {
		return plan.Etcd{}, err
	}
	var nodes, dead []string
	for _, m := range state.Snapshot.Machines {
		// A Machine that has been let go would only cost a timeout. If it is still listed, it is asked after all.
		if m.Node != "" && (m.Hooked || !m.Deleting) {
			nodes = append(nodes, m.Node)
		}
	}
	// Waiting out a dead member's timeout again would age the other members' answers.
	if earlier != nil && earlier.Snapshot.Etcd.Known {
		for _, m := range earlier.Snapshot.Machines {
			if member, _ := earlier.Snapshot.Etcd.MemberOn(m.Node); !member.Alive {
				dead = append(dead, m.Node)
			}
		}
	}
	members, err := w.Etcd.Probe(ctx, nodes, dead)
	if err != nil {
		log.FromContext(ctx).V(2).Info("etcd does not answer", "err", err)
		return members, errors.New("no quorum of its members answers through the API server's port-forward")
	}
	return members, nil
}

// dateHealth reads from a Machine's stored conditions how long it has been as it is now. They outlast a restart of the manager.
func dateHealth(state *State, i int) {
	m, machine := &state.Snapshot.Machines[i], state.Machines[i].Machine
	types := []string{
		controlplanev1.KubeadmControlPlaneMachineAPIServerPodHealthyCondition,
		controlplanev1.KubeadmControlPlaneMachineControllerManagerPodHealthyCondition,
		controlplanev1.KubeadmControlPlaneMachineSchedulerPodHealthyCondition,
	}
	if !state.Snapshot.ExternalEtcd {
		types = append(types, controlplanev1.KubeadmControlPlaneMachineEtcdPodHealthyCondition, controlplanev1.KubeadmControlPlaneMachineEtcdMemberHealthyCondition)
	}
	failing := false
	for _, conditionType := range types {
		c := conditions.Get(machine, conditionType)
		failing = failing || c == nil || c.Status != metav1.ConditionTrue
		if c != nil && c.Status != metav1.ConditionTrue && c.LastTransitionTime.Time.Before(m.UnhealthySince) {
			m.UnhealthySince = c.LastTransitionTime.Time
		}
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
