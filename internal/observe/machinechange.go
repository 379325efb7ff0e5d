package observe

import (
	"maps"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

// Bearing is what a change in a watched object means for the next pass. It says when to look, and never what to do.
type Bearing uint8

const (
	// Unread is a change that no pass would notice.
	Unread Bearing = iota
	// Noted is a change that a pass reads, but that ends no wait.
	Noted
	// Decisive is a change that may end a wait or call for a step.
	Decisive
)

// MachineChange judges an update of a Machine by what the planner and upkeep read, and by the version that Cluster API
// waits for. Before is nil for a create, and after for a delete.
func MachineChange(kcp *controlplanev1.KubeadmControlPlane, before, after *clusterv1.Machine) Bearing {
	if before == nil || after == nil || !maps.Equal(before.Labels, after.Labels) || !maps.Equal(before.Annotations, after.Annotations) ||
		!reflect.DeepEqual(before.OwnerReferences, after.OwnerReferences) {
		return Decisive
	}
	type facts struct {
		planned            plan.Machine
		nodeReady, kubelet string
	}
	read := func(machine *clusterv1.Machine) facts {
		planned := planMachine(kcp, revision.Machine{Machine: machine}, time.Time{})
		// These follow the Machine's spec and initialization, which are judged below.
		planned.Provisioned, planned.AwaitsBootstrap = time.Time{}, false
		if planned.Node == "" {
			return facts{planned: planned}
		}
		node := ptr.Deref(machine.Status.NodeInfo, corev1.NodeSystemInfo{})
		return facts{planned, conditions.GetReason(machine, clusterv1.MachineNodeReadyCondition), node.KubeletVersion}
	}
	was, is := read(before), read(after)
	edited := before.Generation != after.Generation || !reflect.DeepEqual(before.Status.Initialization, after.Status.Initialization)
	switch {
	case isLetGo(was.planned) && !edited:
		return Unread
	case !reflect.DeepEqual(was, is), edited && is.planned.Node != "":
		return Decisive
	case edited:
		// A boot goes through several such stages, and the wait for it ends only with the Node.
		return Noted
	}
	return Unread
}

// isLetGo reports whether all that is left to wait for is the Machine's end.
func isLetGo(m plan.Machine) bool { return m.Deleting && !m.Hooked }

// DepartedNodes names the Nodes of the Machines that have been let go and have no etcd member. What becomes of those ends no wait.
func (s *State) DepartedNodes() (names []string) {
	etcd := s.Observation.Etcd
	staying := map[string]bool{}
	for _, m := range s.Observation.Machines {
		_, isMember := etcd.MemberOn(m.Node)
		staying[m.Node] = staying[m.Node] || !isLetGo(m) || isMember || (!etcd.Known && !s.Observation.ExternalEtcd)
	}
	// A Machine that has no Node yet may get an old name.
	if staying[""] {
		return nil
	}
	for name, stays := range staying {
		if !stays {
			names = append(names, name)
		}
	}
	return names
}
