package observe

import (
	"cmp"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/limit/confine"
	"github.com/keelson/keelson/internal/plan"
)

// nextMachine draws a name for a further Machine, and checks that the stored name has not gone to someone else's.
func (o *Observer) nextMachine(ctx context.Context, state *State) {
	s := &state.Observation
	var problem string
	var err error
	s.UnusedName, err = upstream.MachineName(ctx, state.Effective, state.Cluster)
	switch _, invalid := errors.AsType[*confine.WorkError](err); {
	case invalid:
		problem = "no name can be made from spec.machineNaming.template: correct it"
	case confine.IsLimit(err):
		problem = "spec.machineNaming.template " + err.Error() + ": take out the loop or the growing value"
	case err != nil:
		problem = state.cannotRead(ctx, "The output of spec.machineNaming.template", err)
	}
	s.Admitted.Unbuildable = cmp.Or(s.Admitted.Unbuildable, problem)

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
