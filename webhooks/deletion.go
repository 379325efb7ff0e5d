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

const deletionPath = "/validate-deletion"

var namePath = field.NewPath("metadata", "name")

// deletionGuard refuses the deletions that destroy a cluster's etcd by a slip. The API server does not send it an object
// that clusterctl is moving, nor a Cluster whose deletion is allowed.
type deletionGuard struct {
	// reader is the API server itself, since a control plane is often deleted a moment after its Cluster.
	reader  client.Reader
	decoder admission.Decoder
}

// Handle implements admission.Handler.
func (g deletionGuard) Handle(ctx context.Context, request admission.Request) admission.Response {
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	// A request to delete a whole collection has no name, so the name comes from the object.
	object, err := metadataOf(request.OldObject)
	if err != nil {
		return respond(request, request.Name, nil, err)
	}
	refusals, err := g.check(ctx, request, object)
	return respond(request, object.Name, refusals, err)
}

func (g deletionGuard) check(ctx context.Context, request admission.Request, object metav1.Object) (field.ErrorList, error) {
	if request.Kind.Kind == "CustomResourceDefinition" {
		return g.checkCRD(ctx)
	}
	namespace := &corev1.Namespace{}
	if err := g.reader.Get(ctx, client.ObjectKey{Name: object.GetNamespace()}, namespace); err != nil {
		return nil, fmt.Errorf("reading the namespace: %w", err)
	}
	// A namespace's deletion cannot be taken back, and a refusal would only keep it from ever ending.
	if !namespace.DeletionTimestamp.IsZero() {
		return nil, nil
	}
	switch request.Kind.Group {
	case controlPlaneKind.Group:
		return g.checkControlPlane(ctx, object)
	case clusterv1.GroupVersionInfrastructure.Group:
		return g.checkInfrastructure(ctx, request.Kind.Kind, object, namespace)
	}
	cluster := &clusterv1.Cluster{}
	if err := g.decoder.DecodeRaw(request.OldObject, cluster); err != nil {
		return nil, err
	}
	return g.checkCluster(ctx, cluster, namespace)
}

func (g deletionGuard) checkCluster(ctx context.Context, cluster *clusterv1.Cluster, namespace *corev1.Namespace) (field.ErrorList, error) {
	held, err := g.checkHolds(ctx, cluster)
	if err != nil {
		return nil, err
	}
	protected, err := g.checkPolicies(ctx, cluster, subjectOf(cluster, namespace))
	return append(held, protected...), err
}

// checkInfrastructure keeps the network and the load balancer of a Cluster that may not be deleted.
func (g deletionGuard) checkInfrastructure(ctx context.Context, kind string, object metav1.Object, namespace *corev1.Namespace) (field.ErrorList, error) {
	for _, name := range ownerNames(object, "Cluster") {
		cluster, err := getCluster(ctx, g.reader, namespace.Name, name)
		if err != nil {
			return nil, err
		}
		if cluster == nil || !cluster.DeletionTimestamp.IsZero() || allowsDeletion(cluster) || cluster.Spec.ControlPlaneRef.Kind != controlPlaneKind.Kind {
			continue
		}
		if ref := cluster.Spec.InfrastructureRef; ref.Kind == kind && ref.Name == object.GetName() {
			refusals, err := g.checkCluster(ctx, cluster, namespace)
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

// checkControlPlane lets a control plane go only with its Cluster.
func (g deletionGuard) checkControlPlane(ctx context.Context, kcp metav1.Object) (refusals field.ErrorList, _ error) {
	var clusters clusterv1.ClusterList
	if err := g.reader.List(ctx, &clusters, client.InNamespace(kcp.GetNamespace())); err != nil {
		return nil, fmt.Errorf("listing Clusters: %w", err)
	}
	for i := range clusters.Items {
		cluster := &clusters.Items[i]
		if allowsDeletion(cluster) || !belongsTo(kcp, cluster) || !cluster.DeletionTimestamp.IsZero() {
			continue
		}
		dismantled, err := g.isDismantled(ctx, cluster)
		if err != nil {
			return nil, err
		}
		if !dismantled {
			refusals = append(refusals, field.Forbidden(namePath, fmt.Sprintf(
				"deleting it would destroy the etcd of Cluster %s: delete the Cluster, which takes its control plane along, or %s",
				cluster.Name, howToAllowDeletion(cluster))))
		}
	}
	return refusals, nil
}

// isDismantled reports whether a Cluster is paused and has no control-plane Machine left. That is how a tool takes a
// cluster out of a management cluster and leaves its hosts running.
func (g deletionGuard) isDismantled(ctx context.Context, cluster *clusterv1.Cluster) (bool, error) {
	if !isPaused(cluster) {
		return false, nil
	}
	var machines clusterv1.MachineList
	ofCluster := client.MatchingLabels{clusterv1.ClusterNameLabel: cluster.Name}
	ofControlPlane := client.HasLabels{clusterv1.MachineControlPlaneLabel}
	if err := g.reader.List(ctx, &machines, client.InNamespace(cluster.Namespace), ofCluster, ofControlPlane); err != nil {
		return false, fmt.Errorf("listing control-plane Machines: %w", err)
	}
	return !slices.ContainsFunc(machines.Items, func(m clusterv1.Machine) bool { return m.DeletionTimestamp.IsZero() }), nil
}

// checkHolds refuses to delete a Cluster that is held, in whatever place.
func (g deletionGuard) checkHolds(ctx context.Context, cluster *clusterv1.Cluster) (field.ErrorList, error) {
	// The label finds a control plane that the Cluster owns and no longer refers to.
	var labelled controlplanev1.KubeadmControlPlaneList
	ofCluster := client.MatchingLabels{clusterv1.ClusterNameLabel: cluster.Name}
	if err := g.reader.List(ctx, &labelled, client.InNamespace(cluster.Namespace), ofCluster); err != nil {
		return nil, fmt.Errorf("listing control planes: %w", err)
	}
	// If it is missing, an empty one stands in, so that the Cluster's own holds are still found.
	var referred controlplanev1.KubeadmControlPlane
	key := client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Spec.ControlPlaneRef.Name}
	if err := g.reader.Get(ctx, key, &referred); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the control plane: %w", err)
	}
	for _, kcp := range append(labelled.Items, referred) {
		if holds := observe.Holds(&kcp, cluster); len(holds) > 0 {
			return field.ErrorList{field.Forbidden(namePath, fmt.Sprintf("it is on hold (%.200q): remove the annotation %s from %s, or %s",
				holds[0].Reason, v1alpha1.HoldAnnotation, holds[0].Place(), howToAllowDeletion(cluster)))}, nil
		}
	}
	return nil, nil
}

func (g deletionGuard) checkPolicies(ctx context.Context, cluster *clusterv1.Cluster, subject policy.Subject) (field.ErrorList, error) {
	var policies v1alpha1.RolloutPolicyList
	if err := g.reader.List(ctx, &policies); err != nil {
		return nil, fmt.Errorf("listing RolloutPolicies: %w", err)
	}

	for i := range policies.Items {
		p, _ := policy.Parse(&policies.Items[i]) // The selectors are usable in any case.
		if p.ProtectDeletion && p.Selects(subject) {
			return field.ErrorList{field.Forbidden(namePath, fmt.Sprintf(
				"RolloutPolicy %s protects it from deletion: if you mean to destroy it, %s", p.Name, howToAllowDeletion(cluster)))}, nil
		}
	}
	return nil, nil
}

// checkCRD is needed because the API server deletes a CRD's objects without asking any webhook.
func (g deletionGuard) checkCRD(ctx context.Context) (field.ErrorList, error) {
	controlPlanes := &metav1.PartialObjectMetadataList{}
	controlPlanes.SetGroupVersionKind(controlplanev1.GroupVersion.WithKind(controlPlaneKind.Kind + "List"))
	if err := g.reader.List(ctx, controlPlanes); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("listing control planes: %w", err)
	}
	for _, kcp := range controlPlanes.Items {
		if kcp.DeletionTimestamp.IsZero() {
			return field.ErrorList{field.Forbidden(namePath, fmt.Sprintf(
				"deleting it would destroy every control plane, such as %s/%s: delete or move their Clusters first",
				kcp.Namespace, kcp.Name))}, nil
		}
	}
	return nil, nil
}

func howToAllowDeletion(cluster *clusterv1.Cluster) string {
	return fmt.Sprintf("first annotate the Cluster with %s=%s", v1alpha1.AllowDeletionAnnotation, cluster.Name)
}
