package observe

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/upstream"
)

// nextMachine draws a name for a further Machine, and checks that the stored name has not gone to someone else's.
func (o *Observer) nextMachine(ctx context.Context, state *State) {
	s := &state.Observation
	if fresh, err := upstream.NewMachine(state.Effective, state.Cluster, ""); err != nil {
		s.Admitted.Unbuildable = cmp.Or(s.Admitted.Unbuildable, "no name can be made from spec.machineNaming.template: correct it")
	} else {
		s.UnusedName = fresh.Name
	}

	name := s.Record.NextMachine.Name
	if name == "" || slices.ContainsFunc(s.Machines, func(m plan.Machine) bool { return m.Name == name }) {
		return
	}
	machine := &clusterv1.Machine{}
	switch err := o.Live.Get(ctx, client.ObjectKey{Namespace: state.KCP.Namespace, Name: name}, machine); {
	case err == nil:
		// The control plane's own Machine may have appeared only after the Machines were listed.
		owner := metav1.GetControllerOf(machine)
		s.NextMachineNameTaken = owner == nil || !RefersTo(*owner, state.KCP)
	case client.IgnoreNotFound(err) != nil:
		s.Admitted.Unbuildable = cmp.Or(s.Admitted.Unbuildable, state.cannotRead(ctx, "Machine "+name, err))
	}
}
