package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/apply"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/inplace"
	"github.com/keelson/keelson/internal/inplace/order"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/record"
	"github.com/keelson/keelson/internal/repair/keptsecret"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/workload/nodehelper"
)

// observed returns a Machine with its two objects, and as the planner saw it.
func (r *actor) observed(name string) (revision.Machine, plan.Machine) {
	i := slices.IndexFunc(r.state.Machines, func(m revision.Machine) bool { return m.Name == name })
	return r.state.Machines[i], r.state.Observation.Machines[i]
}

// annotate changes a Machine's annotations, provided that the Machine has not changed since it was read.
func (r *actor) annotate(ctx context.Context, name string, change func(*clusterv1.Machine)) error {
	read := r.machine(name)
	changed := read.DeepCopy()
	change(changed)
	return r.wrote(changed, r.client.Patch(ctx, changed, client.MergeFromWithOptions(read, client.MergeFromWithOptimisticLock{})))
}

func noteUpdate(update plan.Update) func(*clusterv1.Machine) {
	return func(machine *clusterv1.Machine) {
		metav1.SetMetaDataAnnotation(&machine.ObjectMeta, v1alpha1.UpdateAnnotation, record.FormatUpdate(update))
	}
}

func (r *actor) placeOrder(ctx context.Context, name string) error {
	state, workload := r.state, r.state.Workload
	m, planned := r.observed(name)
	if workload.StoredKubeadmConfig == nil {
		return errors.New("the cluster has no kube-system/kubeadm-config")
	}
	place := inplace.Place{KCP: state.KCP, Cluster: state.Cluster, Machine: m, KubeadmConfig: workload.StoredKubeadmConfig}
	change := state.ChangeOf(m, state.Admitted, planned.MatchesAdmitted)
	o, err := change.Order(ctx, place)
	if err != nil {
		return err
	}
	o.ID, o.Node, o.Renew = planned.Update.ID, planned.Node, planned.Update.Renews
	o.Alone = len(state.Machines) == 1
	o.OthersDiffer = state.Observation.OthersRunAnotherRevision(planned) ||
		state.Secrets.OthersGotOtherContent(m, state.Machines, change.Delivered())
	o.FullGrace = policy.RemovalOf(state.Observation.Fleet.Policies).StopAPIServer
	return nodehelper.PlaceOrder(ctx, workload.Client, r.observer.NodeHelperImage, o, state.ServiceAccountKey())
}

func (r *actor) beginUpdate(ctx context.Context, begin plan.BeginUpdate) error {
	if err := r.annotate(ctx, begin.Machine, noteUpdate(begin.Update)); err != nil {
		return err
	}
	return nodehelper.Tell(ctx, r.state.Workload.Client, r.state.Workload.Order, order.Go)
}

// endUpdate deletes the Order last, since that is the only place with the node's report.
func (r *actor) endUpdate(ctx context.Context, end plan.EndUpdate, also func(*clusterv1.Machine)) error {
	err := r.annotate(ctx, end.Machine, func(machine *clusterv1.Machine) {
		noteUpdate(end.Update)(machine)
		also(machine)
	})
	if err != nil || r.state.Observation.Order.ID != end.Update.ID {
		return err
	}
	return nodehelper.WithdrawOrder(ctx, r.state.Workload.Client, r.state.Workload.Order)
}

// recordUpdate makes a Machine's objects say what its node has kept. The Machine comes last, so a try that is cut off is made again.
func (r *actor) recordUpdate(ctx context.Context, kept plan.RecordUpdate) error {
	state := r.state
	m, planned := r.observed(kept.Machine)
	runs, err := state.StoredRevision(kept.Update.Revision)
	if err != nil || m.Config == nil {
		return errors.Join(err, fmt.Errorf("the revision or the KubeadmConfig of Machine %s cannot be read", m.Name))
	}
	// The Secrets may have changed once more since the Order was placed.
	isCurrent := runs.Name == state.Admitted.Name && kept.Update.Inputs == state.Observation.Admitted.Inputs
	change := state.ChangeOf(m, runs, planned.Revision == runs.Name)
	if !isCurrent {
		// A Secret that has been changed back is not stale by the record, though the node has just taken its other content.
		change.Stale = keptsecret.References(&runs.KubeadmConfigSpec)
	}
	if err := r.keeper.Secrets(state).NoteDelivered(ctx, m.Name, change.Delivered(), isCurrent); err != nil {
		return err
	}
	config, err := upstream.UpdatedKubeadmConfig(runs.Into(state.KCP), state.Cluster, m.Config)
	if err != nil {
		return err
	}
	config.Annotations = nil
	if err := r.applyConfig(ctx, config); err != nil {
		return err
	}
	return r.endUpdate(ctx, plan.EndUpdate(kept), func(machine *clusterv1.Machine) {
		revision.Stamp(machine, runs.Name, runs.MachineDigest)
		if expires := state.Observation.Order.Report.Expires; expires > 0 {
			// On a Machine, this outweighs the date on its KubeadmConfig, for Cluster API too.
			machine.Annotations[clusterv1.MachineCertificatesExpiryDateAnnotation] = time.Unix(expires, 0).UTC().Format(time.RFC3339)
		}
	})
}

// applyConfig gives a KubeadmConfig the spec for a join. Its labels are another field manager's.
func (r *actor) applyConfig(ctx context.Context, config *bootstrapv1.KubeadmConfig) error {
	config.Labels = nil
	applied, err := apply.Object(ctx, r.client, config)
	if err != nil {
		return err
	}
	if spec, _ := applied.Object["spec"].(map[string]any); spec["initConfiguration"] == nil {
		return nil
	}
	// Cluster API before 1.12 made first Machines in which nobody owns that field.
	const withoutInit = `{"spec": {"initConfiguration": null}}`
	return apply.WithoutValues(r.client.Patch(ctx, applied, client.RawPatch(types.MergePatchType, []byte(withoutInit))))
}
