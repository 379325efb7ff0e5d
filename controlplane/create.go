package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/apply"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/upstream"
)

// createMachine builds a Machine from the admitted revision, and returns its name.
func (r *reconciler) createMachine(ctx context.Context, state *observe.State, step plan.Step, memo *memo) (string, error) {
	kcp, cluster, join := state.Effective, state.Cluster, step.Action == plan.CreateMachine
	if join && slices.ContainsFunc(state.Machines, func(m revision.Machine) bool { return m.Spec.Version != kcp.Spec.Version }) {
		if err := upstream.EnsureKubeadmRBAC(ctx, state.Workload.Client, state.Observation.Admitted.Version); err != nil {
			return "", fmt.Errorf("creating the RBAC that kubeadm %s needs: %w", kcp.Spec.Version, err)
		}
	}

	machine, err := upstream.NewMachine(kcp, cluster, step.FailureDomain)
	if err != nil {
		return "", err
	}
	machine.Annotations[v1alpha1.RevisionAnnotation] = state.Admitted.Name
	machine.Annotations[v1alpha1.CreatedAnnotation] = time.Now().UTC().Format(time.RFC3339)
	// Under the same name, a create that lands late and its retry are one Machine.
	last := memo.unanswered
	retry := last != nil && last.Annotations[v1alpha1.RevisionAnnotation] == state.Admitted.Name
	if retry {
		machine.Name = last.Name
	}

	made, err := applyDependents(ctx, r.client, state, join, machine.Name)
	if err == nil {
		labels, annotations := upstream.Metadata(kcp, cluster)
		for _, dependent := range made {
			if err := apply.HandOver(ctx, r.client, dependent, labels, annotations); err != nil {
				log.FromContext(ctx).V(3).Info("Field ownership is left to the next pass", "err", err)
			}
		}
		machine.Spec.InfrastructureRef, machine.Spec.Bootstrap.ConfigRef = referenceTo(made[0]), referenceTo(made[1])
		if _, err = apply.Object(ctx, r.client, machine); err != nil && !refused(err) {
			memo.unanswered = machine
			return "", err
		}
	}
	switch {
	case err == nil:
		memo.unanswered = nil
	case retry:
		// The first try may yet land, and its Machine would need the other two.
		return "", err
	default:
		return "", errors.Join(err, r.remove(ctx, made))
	}
	return machine.Name, nil
}

// applyDependents creates a Machine's InfraMachine and KubeadmConfig, and returns those that it did create.
func applyDependents(ctx context.Context, c client.Client, state *observe.State, join bool, name string) (made []*unstructured.Unstructured, err error) {
	infra, err := upstream.NewInfraMachine(state.Effective, state.Cluster, state.Admitted.Template, name)
	if err != nil {
		return nil, err
	}
	config, err := upstream.NewKubeadmConfig(state.Effective, state.Cluster, join, name)
	if err != nil {
		return nil, err
	}
	for _, dependent := range []client.Object{infra, config} {
		applied, err := apply.Object(ctx, c, dependent)
		if err != nil {
			return made, err
		}
		made = append(made, applied)
	}
	return made, nil
}

// rehearseCreate tells the planner if the API server would refuse to build the admitted revision.
func (r *reconciler) rehearseCreate(ctx context.Context, state *observe.State) {
	machine, err := upstream.NewMachine(state.Effective, state.Cluster, "")
	if err == nil {
		_, err = applyDependents(ctx, client.NewDryRunClient(r.client), state, true, machine.Name)
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "The dry run of a new Machine failed")
		state.Observation.Admitted.Unbuildable = fmt.Sprintf("a dry run of the infrastructure machine and KubeadmConfig of revision %s fails: "+
			"the manager's log has the cause; correct it, or change the spec", state.Admitted.Name)
	}
}

func referenceTo(object *unstructured.Unstructured) clusterv1.ContractVersionedObjectReference {
	return clusterv1.ContractVersionedObjectReference{APIGroup: object.GroupVersionKind().Group, Kind: object.GetKind(), Name: object.GetName()}
}

func (r *reconciler) remove(ctx context.Context, objects []*unstructured.Unstructured) (err error) {
	// A shutdown is one reason to be here.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	for _, object := range objects {
		err = errors.Join(err, client.IgnoreNotFound(r.client.Delete(ctx, object)))
	}
	return err
}
