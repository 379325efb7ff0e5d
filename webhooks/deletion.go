package webhooks

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/policy"
)

func forbidDeletion(format string, args ...any) field.ErrorList {
	return field.ErrorList{field.Forbidden(field.NewPath("metadata", "name"), fmt.Sprintf(format, args...))}
}

// guardDeletion refuses the deletions that destroy a cluster's etcd by a slip. The API server does not send it an object
// that clusterctl is moving, nor a Cluster whose deletion is allowed.
func (w *handlers) guardDeletion(ctx context.Context, request admission.Request) admission.Response {
	// A request to delete a whole collection has no name, so the name comes from the object.
	object, err := metadataOf(request.OldObject)
	if err != nil {
		return respond(request.Kind, request.Name, nil, err)
	}
	refusals, err := w.checkDeletion(ctx, request, object)
	return respond(request.Kind, object.Name, refusals, err)
}

func (w *handlers) checkDeletion(ctx context.Context, request admission.Request, object metav1.Object) (field.ErrorList, error) {
	if request.Kind.Kind == "CustomResourceDefinition" {
		return w.protectCRD(ctx)
	}
	namespace, err := w.namespace(ctx, object.GetNamespace())
	// A namespace's deletion cannot be taken back, and a refusal would only keep it from ever ending.
	if err != nil || !namespace.DeletionTimestamp.IsZero() {
		return nil, err
	}
	switch request.Kind.Group {
	case controlPlaneKind.Group:
		return w.protectControlPlane(ctx, object)
	case clusterv1.GroupVersionInfrastructure.Group:
		return w.protectInfrastructure(ctx, request.Kind.Kind, object, namespace)
	}
	cluster := &clusterv1.Cluster{}
	if err := w.decoder.DecodeRaw(request.OldObject, cluster); err != nil {
		return nil, err
	}
	return w.protectCluster(ctx, cluster, namespace)
}

func (w *handlers) protectCluster(ctx context.Context, cluster *clusterv1.Cluster, namespace *corev1.Namespace) (field.ErrorList, error) {
	held, err := w.checkHolds(ctx, cluster)
	if err != nil {
		return nil, err
	}
	protected, err := w.checkProtection(ctx, cluster, subjectOf(cluster, namespace))
	return append(held, protected...), err
}

// protectInfrastructure keeps the network and the load balancer of a Cluster that may not be deleted.
func (w *handlers) protectInfrastructure(ctx context.Context, kind string, object metav1.Object,
	namespace *corev1.Namespace) (field.ErrorList, error) {
	for _, name := range ownerNames(object, "Cluster") {
		cluster, err := getCluster(ctx, w.live, namespace.Name, name)
		if err != nil {
			return nil, err
		}
		if cluster == nil || !cluster.DeletionTimestamp.IsZero() || allowsDeletion(cluster) ||
			cluster.Spec.ControlPlaneRef.Kind != controlPlaneKind.Kind {
			continue
		}
		if ref := cluster.Spec.InfrastructureRef; ref.Kind == kind && ref.Name == object.GetName() {
			refusals, err := w.protectCluster(ctx, cluster, namespace)
			for _, refusal := range refusals {
				refusal.Detail = "Cluster " + name + " runs on it, and " + refusal.Detail
			}
			return refusals, err
		}
	}
	return nil, nil
}

func allowsDeletion(cluster *clusterv1.Cluster) bool {
	return cluster.Annotations[v1alpha1.AllowDeletionAnnotation] == cluster.Name
}

// protectControlPlane lets a control plane go only with its Cluster.
func (w *handlers) protectControlPlane(ctx context.Context, kcp metav1.Object) (refusals field.ErrorList, _ error) {
	clusters, err := clustersIn(ctx, w.live, kcp.GetNamespace())
	if err != nil {
		return nil, err
	}
	for i := range clusters {
		cluster := &clusters[i]
		if allowsDeletion(cluster) || !belongsTo(kcp, cluster) || !cluster.DeletionTimestamp.IsZero() {
			continue
		}
		dismantled, err := w.isDismantled(ctx, cluster)
		if err != nil {
			return nil, err
		}
		if !dismantled {
			refusals = append(refusals, forbidDeletion(
				"deleting it would destroy the etcd of Cluster %s: delete the Cluster, which takes its control plane along, or %s",
				cluster.Name, howToAllowDeletion(cluster))...)
		}
	}
	return refusals, nil
}

// isDismantled reports whether a Cluster is paused and has no control-plane Machine left. That is how a tool takes a
// cluster out of a management cluster and leaves its hosts running.
func (w *handlers) isDismantled(ctx context.Context, cluster *clusterv1.Cluster) (bool, error) {
	if !isPaused(cluster) {
		return false, nil
	}
	var machines clusterv1.MachineList
	ofCluster := client.MatchingLabels{clusterv1.ClusterNameLabel: cluster.Name}
	ofControlPlane := client.HasLabels{clusterv1.MachineControlPlaneLabel}
	if err := w.live.List(ctx, &machines, client.InNamespace(cluster.Namespace), ofCluster, ofControlPlane); err != nil {
		return false, fmt.Errorf("listing control-plane Machines: %w", err)
	}
	return !slices.ContainsFunc(machines.Items, func(m clusterv1.Machine) bool { return m.DeletionTimestamp.IsZero() }), nil
}

// checkHolds refuses to delete a Cluster that is held, in whatever place.
func (w *handlers) checkHolds(ctx context.Context, cluster *clusterv1.Cluster) (field.ErrorList, error) {
	// The label finds a control plane that the Cluster owns and no longer refers to.
	var labelled controlplanev1.KubeadmControlPlaneList
	ofCluster := client.MatchingLabels{clusterv1.ClusterNameLabel: cluster.Name}
	if err := w.live.List(ctx, &labelled, client.InNamespace(cluster.Namespace), ofCluster); err != nil {
		return nil, fmt.Errorf("listing control planes: %w", err)
	}
	// If it is missing, an empty one stands in, so that the Cluster's own holds are still found.
	var referred controlPlane
	if err := w.live.Get(ctx, controlPlaneKey(cluster), &referred); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the control plane: %w", err)
	}
	for _, kcp := range append(labelled.Items, referred) {
		if holds := observe.Holds(&kcp, cluster); len(holds) > 0 {
			return forbidDeletion("it is on hold (%.200q): remove the annotation %s from %s, or %s",
				holds[0].Reason, v1alpha1.HoldAnnotation, holds[0].Place(), howToAllowDeletion(cluster)), nil
		}
	}
	return nil, nil
}

func (w *handlers) checkProtection(ctx context.Context, cluster *clusterv1.Cluster, subject policy.Subject) (field.ErrorList, error) {
	policies, err := w.policies(ctx)
	if err != nil {
		return nil, err
	}
	for i := range policies {
		p, _ := policy.Parse(&policies[i]) // The selectors are usable in any case.
		if p.ProtectDeletion && p.Selects(subject) {
			return forbidDeletion("RolloutPolicy %s protects it from deletion: if you mean to destroy it, %s",
				p.Name, howToAllowDeletion(cluster)), nil
		}
	}
	return nil, nil
}

// protectCRD is needed because the API server deletes a CRD's objects without asking any webhook.
func (w *handlers) protectCRD(ctx context.Context) (field.ErrorList, error) {
	controlPlanes := &metav1.PartialObjectMetadataList{}
	controlPlanes.SetGroupVersionKind(controlplanev1.GroupVersion.WithKind(controlPlaneKind.Kind + "List"))
	if err := w.live.List(ctx, controlPlanes); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("listing control planes: %w", err)
	}
	for _, kcp := range controlPlanes.Items {
		if kcp.DeletionTimestamp.IsZero() {
			return forbidDeletion("deleting it would destroy every control plane, such as %s/%s: delete or move their Clusters first",
				kcp.Namespace, kcp.Name), nil
		}
	}
	return nil, nil
}

func howToAllowDeletion(cluster *clusterv1.Cluster) string {
	return fmt.Sprintf("first annotate the Cluster with %s=%s", v1alpha1.AllowDeletionAnnotation, cluster.Name)
}
