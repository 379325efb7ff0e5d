package observe

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// leftovers looks for what an earlier life of the cluster has left. That happens only in a control plane's first
// passes, and a miss would run kubeadm init again, so the lists go past the cache.
func (o *Observer) leftovers(ctx context.Context, state *State) {
	if !state.Observation.LooksForLeftovers() {
		return
	}
	var configs bootstrapv1.KubeadmConfigList
	var machines clusterv1.MachineList
	own := InCluster(state.Cluster)
	if err := errors.Join(o.Live.List(ctx, &configs, own...), o.Live.List(ctx, &machines, own...)); err != nil {
		cause := state.cannotRead(ctx, "The Cluster's KubeadmConfigs and Machines", err)
		state.Observation.Unmanageable, state.Observation.Past.Leftovers = cause, []string{"any of the Cluster's KubeadmConfigs and Machines"}
		return
	}
	state.Observation.Past.Leftovers = leftoversAmong(state, configs.Items, machines.Items)
}

func leftoversAmong(state *State, configs []bootstrapv1.KubeadmConfig, machines []clusterv1.Machine) (names []string) {
	for i := range configs {
		if config := &configs[i]; metav1.HasLabel(config.ObjectMeta, clusterv1.MachineControlPlaneLabel) && showsInit(config) {
			names = append(names, "KubeadmConfig "+config.Name)
		}
	}
	for i := range machines {
		// A worker gets its bootstrap data only once the control plane is initialized.
		m, bootstrap := &machines[i], machines[i].Spec.Bootstrap
		if !util.IsControlPlaneMachine(m) && bootstrap.ConfigRef.Kind == "KubeadmConfig" && bootstrap.DataSecretName != nil {
			names = append(names, "Machine "+m.Name)
		}
	}
	for _, stored := range state.History {
		if !metav1.IsControlledBy(stored.Secret, state.KCP) {
			names = append(names, "Secret "+stored.Secret.Name)
		}
	}
	for _, certificate := range state.Certificates {
		// A certificate authority with no controller may be one that the owner supplies for a new cluster.
		if secret := certificate.Secret; secret != nil && ControlPlaneOf(secret) != nil && !metav1.IsControlledBy(secret, state.KCP) {
			names = append(names, "Secret "+secret.Name)
		}
	}
	slices.Sort(names)
	return names
}

// InCluster selects the objects that are labelled as a Cluster's.
func InCluster(cluster *clusterv1.Cluster) []client.ListOption {
	return []client.ListOption{client.InNamespace(cluster.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: cluster.Name}}
}
