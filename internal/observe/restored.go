package observe

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/rules/versions"
)

// SparedByRestore is the value of the skip-remediation annotation that tells Keelson's from an owner's.
const SparedByRestore = "keelson-restore"

func (s *State) readRestoredWorkers(ctx context.Context, reader client.Reader) {
	recovery := &s.Observation.Recovery
	var machines clusterv1.MachineList
	if err := reader.List(ctx, &machines, InCluster(s.Cluster)...); err != nil {
		recovery.WorkersUnread = s.cannotRead(ctx, "The Cluster's workers", err)
	}
	for i := range machines.Items {
		m := &machines.Items[i]
		if util.IsControlPlaneMachine(m) || !m.Status.NodeRef.IsDefined() || !m.DeletionTimestamp.IsZero() {
			continue
		}
		by, spared := m.Annotations[clusterv1.MachineSkipRemediationAnnotation]
		recovery.Workers = append(recovery.Workers, plan.RestoredWorker{Name: m.Name, Spared: spared, ByKeelson: by == SparedByRestore})
		s.workers = append(s.workers, m)
	}
}

// restoredData finds out whether a cluster that answers has the restored data, and which Nodes it has.
func (o *Observer) restoredData(ctx context.Context, state *State) error {
	s := &state.Observation
	restore := state.Restore(s.Record.Restore.UID)
	if !s.Restoring() || restore == nil {
		return state.findWorkersNodes(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	nodes, machines := &corev1.NodeList{}, &clusterv1.MachineList{}
	if err := state.Workload.Client.List(ctx, nodes); err != nil {
		return err
	}
	// A list's resourceVersion is etcd's revision.
	if revision, _ := strconv.ParseInt(nodes.ResourceVersion, 10, 64); revision < restore.Status.Checked.EtcdRevision {
		return nil
	}
	// After the Nodes, so that each Node that is seen to have a Machine has had it by then.
	if err := o.Live.List(ctx, machines, InCluster(state.Cluster)...); err != nil {
		return err
	}
	s.Recovery.ServesSnapshot, s.Recovery.Nodes = true, restoredNodes(nodes.Items, machines.Items)
	state.RestoredWorkers = describeWorkers(nodes.Items, machines.Items, s.Admitted.Version)
	return nil
}

func (s *State) findWorkersNodes(ctx context.Context) error {
	recovery := &s.Observation.Recovery
	recovery.Workers = slices.Clone(recovery.Workers)
	for i, m := range s.workers {
		if !recovery.Workers[i].ByKeelson {
			continue
		}
		// The cache may be from before the restore.
		node := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}}
		err := s.Workload.Client.Get(ctx, client.ObjectKey{Name: m.Status.NodeRef.Name}, node)
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		recovery.Workers[i].HasNode = err == nil
	}
	return nil
}

func restoredNodes(nodes []corev1.Node, machines []clusterv1.Machine) (seen []plan.RestoredNode) {
	machineNames, nodeNames := map[string]bool{}, map[string]bool{}
	for i := range machines {
		machineNames[machines[i].Name], nodeNames[machines[i].Status.NodeRef.Name] = true, true
	}
	for _, node := range nodes {
		named := node.Annotations[clusterv1.MachineAnnotation]
		seen = append(seen, plan.RestoredNode{
			Name: node.Name, ControlPlane: metav1.HasLabel(node.ObjectMeta, ControlPlaneLabel),
			HadMachine: named != "", HasMachine: machineNames[named] || nodeNames[node.Name],
		})
	}
	return seen
}

func describeWorkers(nodes []corev1.Node, machines []clusterv1.Machine, running semver.Version) (lines []string) {
	registered := map[string]bool{}
	for i := range nodes {
		registered[nodes[i].Name] = true
	}
	for i := range machines {
		m := &machines[i]
		if util.IsControlPlaneMachine(m) || !m.Status.NodeRef.IsDefined() {
			continue
		}
		switch version, _ := semver.ParseTolerant(m.Spec.Version); {
		case versions.MinorOf(version).Compare(versions.MinorOf(running)) > 0:
			lines = append(lines, fmt.Sprintf("Replace Machine %s: at %s it is ahead of the API servers", m.Name, m.Spec.Version))
		case !registered[m.Status.NodeRef.Name]:
			lines = append(lines, "Restart the kubelet of Machine "+m.Name+", or delete that Machine: its Node is newer than the restored data. "+
				"No health check replaces it until then")
		}
	}
	slices.Sort(lines)
	return lines
}
