package controlplane

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/apply"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/repair/filetemplate"
	"github.com/keelson/keelson/internal/revision"
)

// createMachine builds the Machine that the record names, from the admitted revision. Every write is an apply under
// that name, so a try that failed or got no reply is simply made again, and what it left is used rather than undone.
func (r *actor) createMachine(ctx context.Context, join bool, create plan.CreateMachine) error {
	state, kcp := r.state, r.state.Effective
	if join && slices.ContainsFunc(state.Machines, func(m revision.Machine) bool { return m.Spec.Version != kcp.Spec.Version }) {
		if err := upstream.EnsureKubeadmRBAC(ctx, state.Workload.Client, state.Observation.Admitted.Version); err != nil {
			return fmt.Errorf("creating the RBAC that kubeadm %s needs: %w", kcp.Spec.Version, err)
		}
	}

	machine, _, err := r.applyParts(ctx, r.client, state, join, create)
	if err == nil {
		_, err = apply.Object(ctx, r.client, machine)
	}
	return err
}

// applyParts creates what a Machine refers to. It returns the Machine, which it leaves to be created, and its KubeadmConfig.
func (r *reconciler) applyParts(
	ctx context.Context, c client.Client, state *observe.State, join bool, create plan.CreateMachine,
) (*clusterv1.Machine, *bootstrapv1.KubeadmConfig, error) {
	kcp, cluster := state.Effective, state.Cluster
	machine, err := upstream.NewMachine(kcp, cluster, create.FailureDomain)
	if err != nil {
		return nil, nil, err
	}
	machine.Name = create.Machine
	revision.Stamp(machine, state.Admitted.Name, state.Admitted.MachineDigest)
	machine.Annotations[v1alpha1.CreatedAnnotation] = r.clock.Now().UTC().Format(time.RFC3339)
	made, err := r.applyDependents(ctx, c, state, join, machine.Name)
	if err != nil {
		return nil, nil, err
	}
	labels, annotations := upstream.Metadata(kcp, cluster)
	for _, dependent := range made {
		if err := apply.HandOver(ctx, c, dependent, labels, annotations); err != nil {
			log.FromContext(ctx).V(3).Info("Field ownership is left to the next pass", "err", err)
		}
	}
	machine.Spec.InfrastructureRef, machine.Spec.Bootstrap.ConfigRef = referenceTo(made[0]), referenceTo(made[1])
	config := &bootstrapv1.KubeadmConfig{}
	return machine, config, runtime.DefaultUnstructuredConverter.FromUnstructured(made[1].Object, config)
}

// applyDependents creates a Machine's InfraMachine and KubeadmConfig, and returns them in that order.
func (r *reconciler) applyDependents(
	ctx context.Context, c client.Client, state *observe.State, join bool, name string,
) (made []*unstructured.Unstructured, err error) {
	infra, err := upstream.NewInfraMachine(state.Effective, state.Cluster, state.Admitted.Template, name)
	if err != nil {
		return nil, err
	}
	config, err := upstream.NewKubeadmConfig(state.Effective, state.Cluster, join, name)
	if err != nil {
		return nil, err
	}
	var rendered filetemplate.Rendered
	if state.Admitted.Version != state.Spec.Version {
		if rendered, err = filetemplate.Pin(ctx, r.observer.Live, config, state.Observation.Admitted.Version); err != nil {
			return nil, err
		}
	}
	for _, dependent := range []client.Object{infra, config} {
		applied, err := apply.Object(ctx, c, dependent)
		if err != nil {
			return nil, err
		}
		made = append(made, applied)
	}
	return made, rendered.Store(ctx, c, made[1])
}

// rehearseCreate says why the API server would refuse to build the admitted revision. It is empty if it would not.
func (r *reconciler) rehearseCreate(ctx context.Context, state *observe.State) (problem string) {
	if known := state.Observation.Admitted.Unbuildable; known != "" {
		return known // There may be no name to try.
	}
	_, err := r.applyDependents(ctx, client.NewDryRunClient(r.client), state, true, state.Observation.UnusedName)
	if err == nil {
		return ""
	}
	log.FromContext(ctx).Error(err, "The dry run of a new Machine failed")
	return "a dry run of the infrastructure machine and KubeadmConfig of revision " + state.Admitted.Name + " fails: " +
		"the manager's log has the cause; correct it, or change the spec"
}

func referenceTo(object *unstructured.Unstructured) clusterv1.ContractVersionedObjectReference {
	kind := object.GroupVersionKind()
	return clusterv1.ContractVersionedObjectReference{APIGroup: kind.Group, Kind: kind.Kind, Name: object.GetName()}
}

// discardMachine deletes the InfraMachine and KubeadmConfig that were made for the record's next Machine. The name comes
// from an annotation that anyone may have edited, so an object is left alone unless the control plane is its only owner.
func (r *actor) discardMachine(ctx context.Context, discard plan.DiscardMachine) error {
	next := discard.Abandoned
	kinds := []schema.GroupVersionKind{bootstrapv1.GroupVersion.WithKind("KubeadmConfig")}
	infraKind := schema.ParseGroupKind(next.InfrastructureKind)
	if apiVersion, err := upstream.APIVersion(ctx, r.client, infraKind); err == nil {
		kinds = append(kinds, schema.FromAPIVersionAndKind(apiVersion, infraKind.Kind))
	}
	for _, kind := range kinds {
		object := &metav1.PartialObjectMetadata{}
		object.SetGroupVersionKind(kind)
		err := r.observer.Live.Get(ctx, client.ObjectKey{Namespace: r.state.KCP.Namespace, Name: next.Name}, object)
		if owners := object.OwnerReferences; err == nil && len(owners) == 1 && observe.RefersTo(owners[0], r.state.KCP) {
			object.SetGroupVersionKind(kind)
			err = r.client.Delete(ctx, object, unchanged(object))
		}
		switch {
		case apierrors.IsForbidden(err), meta.IsNoMatchError(err):
			// Repair waits for this step, and an object with no Machine gets no host, so leaving the object is the lesser harm.
			log.FromContext(ctx).Error(err, "Leaving behind what was made for a Machine", "kind", kind.Kind, "machine", next.Name)
		case client.IgnoreNotFound(err) != nil:
			return fmt.Errorf("deleting the %s that was made for Machine %s: %w", kind.Kind, next.Name, err)
		}
	}
	return r.writeRecord(ctx, discard.Then)
}
