package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/rules/versions"
	"github.com/keelson/keelson/internal/workload/kubeadmconfig"
	"github.com/keelson/keelson/internal/workload/workloadconfig"
)

// restores reads the Cluster's EtcdRestores.
func (o *Observer) restores(ctx context.Context, reader client.Reader, state *State) {
	if !o.TendsEtcd {
		return
	}
	var list v1alpha1.EtcdRestoreList
	recovery := &state.Observation.Recovery
	recovery.Unreadable = o.listEtcdKind(ctx, reader, "EtcdRestores", &list, state.Cluster.Namespace)
	state.Restores = slices.DeleteFunc(list.Items, func(r v1alpha1.EtcdRestore) bool { return r.Spec.ClusterName != state.Cluster.Name })
	slices.SortFunc(state.Restores, func(a, b v1alpha1.EtcdRestore) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for i := range state.Restores {
		r := &state.Restores[i]
		request := plan.RestoreRequest{Name: r.Name, UID: string(r.UID), Snapshot: r.Spec.Snapshot, Force: r.Spec.Force}
		request.Phase = cmp.Or(r.Status.Phase, v1alpha1.RestoreChecking)
		if IsOriginal(r) {
			request.Checked, request.Revision = r.Status.Checked.At.Time, r.Status.Checked.Revision
		} else if request.Phase != v1alpha1.RestoreChecking && !request.Phase.Final() {
			continue
		}
		recovery.Requests = append(recovery.Requests, request)
	}
}

// IsOriginal reports whether Keelson has marked an EtcdRestore or an EtcdSnapshot as this very object. A backup tool
// brings an old one back with another UID, and what was asked for once must not be done again.
func IsOriginal(request metav1.Object) bool {
	return request.GetAnnotations()[v1alpha1.OriginAnnotation] == string(request.GetUID())
}

// CurrentRestore returns the EtcdRestore that is on record, or nil.
func (s *State) CurrentRestore() *v1alpha1.EtcdRestore {
	for i := range s.Restores {
		if string(s.Restores[i].UID) == s.Observation.Record.Restore.UID {
			return &s.Restores[i]
		}
	}
	return nil
}

// answersAnew asks a cluster that a restore is about to destroy. A manager that has just started has no connection yet,
// and that is no sign of a lost quorum. Nor is the lack of Machines, on a management cluster that was built anew.
func (o *Observer) answersAnew(ctx context.Context, state *State) bool {
	s := &state.Observation
	threatened := slices.ContainsFunc(s.Recovery.Requests, func(r plan.RestoreRequest) bool {
		return !r.Checked.IsZero() && (r.Phase == v1alpha1.RestoreChecking || r.Phase == v1alpha1.RestoreFencing)
	})
	if !threatened || (len(s.Machines) > 0 && !slices.ContainsFunc(s.Machines, func(m plan.Machine) bool { return !m.Deleting })) {
		return false
	}
	config, err := workloadconfig.Read(ctx, o.Live, client.ObjectKeyFromObject(state.Cluster))
	if err != nil {
		return false
	}
	config.Timeout = answerWithin
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return false
	}
	_, err = core.ConfigMaps(kubeadmconfig.Key.Namespace).Get(ctx, kubeadmconfig.Key.Name, metav1.GetOptions{})
	// A server that turns the kubeconfig away is running all the same.
	return err == nil || apierrors.IsNotFound(err) || apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err)
}

// restoredData finds out whether a cluster that answers has the snapshot's data, and which of its Nodes no longer fit.
func (o *Observer) restoredData(ctx context.Context, state *State) error {
	s, restore := &state.Observation, state.CurrentRestore()
	if !s.Restoring() || restore == nil || s.Record.Restore.Machine == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	system, nodes, machines := &corev1.Namespace{}, &corev1.NodeList{}, &clusterv1.MachineList{}
	if err := state.Workload.Client.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, system); err != nil {
		return err
	}
	if err := state.Workload.Client.List(ctx, nodes); err != nil {
		return err
	}
	// After the Nodes, so that each Node that is seen to have a Machine has had it by then.
	if err := o.Live.List(ctx, machines, InCluster(state.Cluster)...); err != nil {
		return err
	}
	// A list's resourceVersion is etcd's revision.
	revision, _ := strconv.ParseInt(nodes.ResourceVersion, 10, 64)
	s.Recovery.ServesSnapshot = string(system.UID) == restore.Status.Checked.ClusterID && revision >= restore.Status.Checked.EtcdRevision
	s.Recovery.StaleNodes = staleNodes(nodes.Items, machines.Items, s.Machines, restore.Status.Checked.At.Time)
	state.RestoredWorkers = describeWorkers(nodes.Items, machines.Items, s.Admitted.Version)
	return nil
}

func staleNodes(nodes []corev1.Node, machines []clusterv1.Machine, controlPlane []plan.Machine, checked time.Time) []string {
	var seen []plan.RestoredNode
	for _, node := range nodes {
		named := node.Annotations[clusterv1.MachineAnnotation]
		owns := func(m clusterv1.Machine) bool { return m.Status.NodeRef.Name == node.Name || m.Name == named }
		isRecent := func(c corev1.NodeCondition) bool { return c.LastHeartbeatTime.After(checked) }
		seen = append(seen, plan.RestoredNode{
			Name: node.Name, ControlPlane: metav1.HasLabel(node.ObjectMeta, ControlPlaneLabel), HadMachine: named != "",
			HasMachine: slices.ContainsFunc(machines, owns), Reported: slices.ContainsFunc(node.Status.Conditions, isRecent),
		})
	}
	return plan.StaleNodes(seen, controlPlane)
}

func describeWorkers(nodes []corev1.Node, machines []clusterv1.Machine, running semver.Version) (lines []string) {
	for i := range machines {
		m := &machines[i]
		if util.IsControlPlaneMachine(m) || !m.Status.NodeRef.IsDefined() {
			continue
		}
		switch version, _ := semver.ParseTolerant(m.Spec.Version); {
		case versions.MinorOf(version).Compare(versions.MinorOf(running)) > 0:
			lines = append(lines, fmt.Sprintf("Replace Machine %s: at %s it is ahead of the API servers", m.Name, m.Spec.Version))
		case !slices.ContainsFunc(nodes, func(node corev1.Node) bool { return node.Name == m.Status.NodeRef.Name }):
			lines = append(lines, fmt.Sprintf("Restart the kubelet of Machine %s, or replace it: its Node is newer than the snapshot", m.Name))
		}
	}
	slices.Sort(lines)
	return lines
}
