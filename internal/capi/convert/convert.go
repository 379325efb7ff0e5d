// Package convert turns a Cluster API object of any served version into the newest, without an API server.
package convert

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	coreconversion "sigs.k8s.io/cluster-api/core/webhooks/conversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/conversion"

	"github.com/keelson/keelson/internal/capi/scheme"
	"github.com/keelson/keelson/internal/capi/upstream"
)

// Scheme also has the older versions that a manifest may be written in.
var Scheme = sync.OnceValue(func() *runtime.Scheme {
	s := scheme.New()
	utilruntime.Must(clusterv1beta1.AddToScheme(s))
	return s
})

// ControlPlane converts a KubeadmControlPlane.
func ControlPlane(ctx context.Context, object *unstructured.Unstructured) (*controlplanev1.KubeadmControlPlane, error) {
	return toNewest(ctx, object, &controlplanev1.KubeadmControlPlane{}, upstream.ControlPlaneConverter)
}

// Cluster converts a Cluster.
func Cluster(ctx context.Context, object *unstructured.Unstructured) (*clusterv1.Cluster, error) {
	return toNewest(ctx, object, &clusterv1.Cluster{}, coreconversion.Cluster)
}

// ClusterClass converts a ClusterClass.
func ClusterClass(ctx context.Context, object *unstructured.Unstructured) (*clusterv1.ClusterClass, error) {
	return toNewest(ctx, object, &clusterv1.ClusterClass{}, coreconversion.ClusterClass)
}

// MachineDeployment converts a MachineDeployment.
func MachineDeployment(ctx context.Context, object *unstructured.Unstructured) (*clusterv1.MachineDeployment, error) {
	return toNewest(ctx, object, &clusterv1.MachineDeployment{}, coreconversion.MachineDeployment)
}

// toNewest converts as the API server's own conversion does. Nil stays nil.
func toNewest[Newest client.Object](ctx context.Context, object *unstructured.Unstructured, into Newest,
	newConverter func(*runtime.Scheme) (conversion.Converter, error)) (none Newest, _ error) {
	if object == nil {
		return none, nil
	}
	typed, err := Scheme().New(object.GroupVersionKind())
	if err != nil {
		return none, fmt.Errorf("this release of Keelson does not know %s: upgrade it", object.GetAPIVersion())
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed) != nil {
		// The converter's error can quote a value.
		return none, errors.New("a field has the wrong type: kubectl apply --dry-run=server names it")
	}
	if newest, isNewest := typed.(Newest); isNewest {
		return newest, nil
	}
	converter, err := newConverter(Scheme())
	if err != nil {
		return none, err
	}
	into.GetObjectKind().SetGroupVersionKind(object.GroupVersionKind().GroupKind().WithVersion(clusterv1.GroupVersion.Version))
	return into, converter.ConvertObject(ctx, typed, into)
}
