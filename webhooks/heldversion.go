package webhooks

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/gitops"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

// Cluster API lets nobody change a topology's version until the last one has been rolled out, and never lets it be lowered.
// Under a hold or a policy that is a trap: a version that has proved bad would have to go through every cluster that waits for it.

// heldOver returns the version that a control plane runs, if its topology has asked for another that no Machine has. It is
// otherwise empty.
func (w *handlers) heldOver(ctx context.Context, before *clusterv1.Cluster) (running string, _ error) {
	var machines clusterv1.MachineList
	own := client.HasLabels{clusterv1.MachineControlPlaneLabel}
	if err := w.live.List(ctx, &machines, append(observe.InCluster(before), own)...); err != nil {
		return "", err
	}
	var facts []plan.Machine
	for _, m := range machines.Items {
		if version, ok := parseVersion(m.Spec.Version); ok && !metav1.HasAnnotation(m.ObjectMeta, v1alpha1.StagedForAnnotation) {
			facts = append(facts, plan.Machine{Version: version, Node: m.Status.NodeRef.Name})
		}
	}
	asked, _ := parseVersion(before.Spec.Topology.Version)
	if version, isHeld := plan.HeldOver(facts, asked); isHeld {
		return "v" + version.String(), nil
	}
	return "", nil
}

// letHeldVersionChange has Cluster API skip its check of the version, for an edit that withdraws or replaces a held one.
// upgradeCluster then judges the edit as an upgrade from the running version, and the controller removes the annotation.
func (w *handlers) letHeldVersionChange(ctx context.Context, request admission.Request) admission.Response {
	const skipCheck = clusterv1.ClusterTopologyUnsafeUpdateVersionAnnotation
	before, after, edited := &clusterv1.Cluster{}, &clusterv1.Cluster{}, &unstructured.Unstructured{}
	if err := errors.Join(w.decode(request, before, after), edited.UnmarshalJSON(request.Object.Raw)); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if by, isSet := after.Annotations[skipCheck]; isSet && by != observe.SkippedByKeelson {
		return admission.Allowed("")
	}
	running, err := w.heldOver(ctx, before)
	kcp := &controlPlane{}
	if err = cmp.Or(err, client.IgnoreNotFound(w.live.Get(ctx, controlPlaneKey(after), kcp))); err != nil {
		return admission.Errored(http.StatusInternalServerError, unchecked(err))
	}
	runs, isHeld := parseVersion(running)
	was, _ := parseVersion(before.Spec.Topology.Version)
	is, _ := parseVersion(after.Spec.Topology.Version)
	// A withdrawal can lose the race with the first Machine, and must then be taken back in its turn.
	catchesUp := is.GT(was) && !versionChanged(after.Spec.Topology.Version, kcp.Spec.Version)
	if catchesUp || (isHeld && is.GTE(runs)) {
		return patched(request, edited, unstructured.SetNestedField(edited.Object, observe.SkippedByKeelson, gitops.Annotation(skipCheck)...))
	}
	unstructured.RemoveNestedField(edited.Object, gitops.Annotation(skipCheck)...)
	return patched(request, edited, nil)
}

// putsVersionBack reports whether an edit only returns a control plane to its running version, after its topology has given up
// the other. What the class made for that version goes with Cluster API's next write, and is never admitted.
func (w *handlers) putsVersionBack(ctx context.Context, cluster *clusterv1.Cluster, before, after *controlPlane) bool {
	if cluster == nil || !cluster.Spec.Topology.IsDefined() || cluster.Spec.Topology.Version == before.Spec.Version {
		return false
	}
	asIf, otherwise := cluster.DeepCopy(), after.DeepCopy()
	asIf.Spec.Topology.Version, otherwise.Spec.Version = before.Spec.Version, before.Spec.Version
	if !equality.Semantic.DeepEqual(before.Spec, otherwise.Spec) {
		return false
	}
	running, err := w.heldOver(ctx, asIf)
	return err == nil && running == after.Spec.Version
}
