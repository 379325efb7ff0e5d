package controlplane

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
func (r *reconciler) createMachine(ctx context.Context, state *observe.State, step plan.Step) (string, error) {
	kcp, cluster, join := state.Effective, state.Cluster, step.Action == plan.CreateMachine
	if join && slices.ContainsFunc(state.Machines, func(m revision.Machine) bool { return m.Spec.Version != kcp.Spec.Version }) {
		if err := upstream.EnsureKubeadmRBAC(ctx, state.Workload.Client, state.Snapshot.Admitted.Version); err != nil {
			return "", fmt.Errorf("creating the RBAC that kubeadm %s needs: %w", kcp.Spec.Version, err)
		}
	}

	machine, err := upstream.NewMachine(kcp, cluster, step.FailureDomain)
	if err != nil {
		return "", err
	}
	machine.Annotations[v1alpha1.RevisionAnnotation] = state.Admitted.Name
	machine.Annotations[v1alpha1.CreatedAnnotation] = time.Now().UTC().Format(time.RFC3339)
	infra, err := upstream.NewInfraMachine(kcp, cluster, state.Admitted.Template, machine.Name)
	if err != nil {
		return "", err
	}
	config, err := upstream.NewKubeadmConfig(kcp, cluster, join, machine.Name)
	if err != nil {
		return "", err
	}

	var made []*unstructured.Unstructured
	for _, dependent := range []client.Object{infra, config} {
		applied, err := apply.Object(ctx, r.client, dependent)
		if err != nil {
			return "", errors.Join(withoutValues(err), r.remove(ctx, made))
		}
		made = append(made, applied)
	}
	machine.Spec.InfrastructureRef, machine.Spec.Bootstrap.ConfigRef = referenceTo(made[0]), referenceTo(made[1])
	if _, err := apply.Object(ctx, r.client, machine); err != nil {
		// If only the reply was lost, removing the other two would wreck a Machine that exists.
		lookup := r.observer.Live.Get(ctx, client.ObjectKeyFromObject(machine), &clusterv1.Machine{})
		if apierrors.IsNotFound(lookup) {
			return "", errors.Join(err, r.remove(ctx, made))
		} else if lookup != nil {
			return "", errors.Join(err, lookup)
		}
	}

	labels, annotations := upstream.Metadata(kcp, cluster)
	for _, dependent := range made {
		if err := apply.Metadata(ctx, r.client, dependent, labels, annotations); err != nil {
			log.FromContext(ctx).V(3).Info("Field ownership is left to the next pass", "err", err)
		}
	}
	return machine.Name, nil
}

func referenceTo(object *unstructured.Unstructured) clusterv1.ContractVersionedObjectReference {
	return clusterv1.ContractVersionedObjectReference{APIGroup: object.GroupVersionKind().Group, Kind: object.GetKind(), Name: object.GetName()}
}

func (r *reconciler) remove(ctx context.Context, objects []*unstructured.Unstructured) (err error) {
	for _, object := range objects {
		err = errors.Join(err, client.IgnoreNotFound(r.client.Delete(ctx, object)))
	}
	return err
}

// withoutValues cuts a validation error down to its fields, because it can quote a file's content or a credential.
func withoutValues(err error) error {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) || status.Status().Details == nil {
		return err
	}
	details := status.Status().Details
	var fields []string
	for _, cause := range details.Causes {
		fields = append(fields, fmt.Sprintf("%s (%s)", cause.Field, cause.Type))
	}
	return fmt.Errorf("the %s was refused as invalid in %q: correct that in the control plane's spec or its template", details.Kind, fields)
}
