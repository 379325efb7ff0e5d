package controlplane

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/apply"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/internal/upstream"
)

// upkeep does what is always safe, and so needs no plan. It asks for a retry if it lost a race.
func (r *reconciler) upkeep(ctx context.Context, state *observe.State, memo *memo) (retry bool, err error) {
	if state.Observation.Deleting {
		return false, nil
	}
	results := []error{r.adopt(ctx, state), r.ownTemplate(ctx, state), r.keepCertificates(ctx, state), r.keepKubeconfig(ctx, state, memo), r.keepHistory(ctx, state)}
	upkept := map[types.UID]upkeepBasis{}
	for i, m := range state.Machines {
		var err error
		basis := basisOf(state, i)
		if memo.upkept[m.UID] != basis {
			err = r.propagate(ctx, state, i)
		}
		if results = append(results, err); err == nil {
			upkept[m.UID] = basis
		}
	}
	memo.upkept = upkept
	for _, result := range results {
		if apierrors.IsConflict(result) || apierrors.IsNotFound(result) || apierrors.IsAlreadyExists(result) {
			retry = true
		} else {
			err = errors.Join(err, result)
		}
	}
	return retry, err
}

func controllerRef(kcp *controlplanev1.KubeadmControlPlane) metav1.OwnerReference {
	return *metav1.NewControllerRef(kcp, controlplanev1.GroupVersion.WithKind("KubeadmControlPlane"))
}

// setOwners writes an object's owner references, if they differ.
func (r *reconciler) setOwners(ctx context.Context, object client.Object, change func([]metav1.OwnerReference) []metav1.OwnerReference) error {
	base, _ := object.DeepCopyObject().(client.Object)
	object.SetOwnerReferences(change(object.GetOwnerReferences()))
	if equality.Semantic.DeepEqual(base.GetOwnerReferences(), object.GetOwnerReferences()) {
		return nil
	}
	if err := r.client.Patch(ctx, object, client.MergeFromWithOptions(base, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("setting the owner of %s: %w", object.GetName(), err)
	}
	return nil
}

// ownTemplate makes the Cluster an owner of the template, so that clusterctl move takes it along.
func (r *reconciler) ownTemplate(ctx context.Context, state *observe.State) error {
	if state.Template == nil {
		return nil
	}
	owner := metav1.OwnerReference{APIVersion: clusterv1.GroupVersion.String(), Kind: "Cluster", Name: state.Cluster.Name, UID: state.Cluster.UID}
	return r.setOwners(ctx, state.Template, func(owners []metav1.OwnerReference) []metav1.OwnerReference {
		return util.EnsureOwnerRef(owners, owner)
	})
}

// keepHistory keeps the admitted revision's Secret whole wherever its content is certain, and drops old ones.
func (r *reconciler) keepHistory(ctx context.Context, state *observe.State) error {
	if s := state.Observation; s.Record.Admitted != s.Admitted.Name || s.Admitted.Damage != "" {
		return nil
	}
	if err := state.History.Save(ctx, r.client, state.KCP, state.Cluster.Name, state.Admitted); err != nil {
		return err
	}
	inUse := []string{state.Admitted.Name}
	for _, m := range state.Machines {
		inUse = append(inUse, m.Revision())
	}
	return state.History.Prune(ctx, r.client, inUse)
}

// upkeepBasis is all that propagate goes by. While it stands, the costly reading of managedFields need not be repeated.
type upkeepBasis struct {
	generation                       int64
	revision, machine, config, infra string
}

func basisOf(state *observe.State, i int) upkeepBasis {
	m := state.Machines[i]
	basis := upkeepBasis{generation: state.KCP.Generation, revision: revisionOf(state, i), machine: m.ResourceVersion}
	basis.config, basis.infra = m.DependentVersions()
	return basis
}

// propagate passes on the fields that change in place.
func (r *reconciler) propagate(ctx context.Context, state *observe.State, i int) error {
	m := state.Machines[i]
	desired, err := upstream.UpdatedMachine(state.KCP, state.Cluster, m.Machine)
	if err != nil {
		return err
	}
	if !m.DeletionTimestamp.IsZero() {
		return r.propagateToDeleting(ctx, m.Machine, desired)
	}
	if name := revisionOf(state, i); name != "" {
		desired.Annotations[v1alpha1.RevisionAnnotation] = name
	}
	desired.Annotations[v1alpha1.CreatedAnnotation] = observe.Created(m.Machine).UTC().Format(time.RFC3339)
	if err := apply.Machine(ctx, r.client, m.Machine, desired); err != nil {
		return err
	}
	labels, annotations := upstream.Metadata(state.KCP, state.Cluster)
	if m.Infra != nil {
		if err := apply.Metadata(ctx, r.client, m.Infra, labels, annotations); err != nil {
			return err
		}
	}
	if m.Config != nil {
		return apply.Metadata(ctx, r.client, m.Config, labels, annotations)
	}
	return nil
}

// revisionOf returns the revision that a Machine is to record, if that can be told yet.
func revisionOf(state *observe.State, i int) string {
	m, planned, s := state.Machines[i], state.Observation.Machines[i], state.Observation
	switch {
	case !m.Complete() || s.Record.Admitted != s.Admitted.Name:
		// A Machine with no revision is the sign of a rollout that upstream began, until that rollout is on record.
		return m.Revision()
	case planned.MatchesAdmitted && (m.Revision() == "" || s.Admitted.Name == s.Spec.Name):
		return s.Admitted.Name
	case m.Revision() != "":
		return m.Revision()
	case planned.MatchesSpec:
		return s.Spec.Name
	}
	if recovered := revision.Recover(state.KCP, m).Name; recovered != s.Spec.Name && recovered != s.Admitted.Name {
		return recovered
	}
	// It differs in a way that no revision shows. Under either name it would pass for current.
	return ""
}

// propagateToDeleting passes on only what can unblock a deletion. An apply would put the hook back.
func (r *reconciler) propagateToDeleting(ctx context.Context, machine, desired *clusterv1.Machine) error {
	base := machine.DeepCopy()
	machine.Spec.Deletion, machine.Spec.Taints = desired.Spec.Deletion, desired.Spec.Taints
	if desired.Spec.Deletion.NodeDeletionTimeoutSeconds == nil {
		// Cluster API's webhook would only default it again.
		machine.Spec.Deletion.NodeDeletionTimeoutSeconds = base.Spec.Deletion.NodeDeletionTimeoutSeconds
	}
	if equality.Semantic.DeepEqual(base.Spec, machine.Spec) {
		return nil
	}
	return r.client.Patch(ctx, machine, client.MergeFrom(base))
}
