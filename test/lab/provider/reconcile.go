package provider

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	clusterctlv1 "sigs.k8s.io/cluster-api/cmd/clusterctl/api/v1alpha3"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/keelson/keelson/test/lab/balancer"
	"github.com/keelson/keelson/test/lab/node"
	"github.com/keelson/keelson/test/lab/sandbox"
)

// finalizer keeps a LabMachine until its node is dead, so that a Machine that is gone runs nothing. Likewise a LabCluster.
const finalizer = "infrastructure.cluster.x-k8s.io/lab-node"

// FullRegion is a region in which a LabMachine gets no host.
const FullRegion = "full"

// again polls: the reads come from the cache, and a boot waits on three other objects.
var again = ctrl.Result{RequeueAfter: 100 * time.Millisecond}

// reconciler serves one management cluster.
type reconciler struct {
	*Provider
	client client.Client
}

// read returns an object that is to stay, with the finalizer on it. For one that is deleted it calls destroy, and returns nil.
func (p reconciler) read(ctx context.Context, kind string, key client.ObjectKey, destroy func(client.ObjectKey) error) (*unstructured.Unstructured, error) {
	object := newObject(kind)
	if err := p.client.Get(ctx, key, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if _, moved := object.GetAnnotations()[clusterctlv1.DeleteForMoveAnnotation]; moved {
		return nil, nil
	}
	patch := client.MergeFrom(object.DeepCopy())
	if object.GetDeletionTimestamp() != nil {
		if err := destroy(key); err != nil {
			return nil, err
		}
		controllerutil.RemoveFinalizer(object, finalizer)
		return nil, client.IgnoreNotFound(p.client.Patch(ctx, object, patch))
	}
	if controllerutil.AddFinalizer(object, finalizer) {
		if err := p.client.Patch(ctx, object, patch); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
	}
	return object, nil
}

func (p reconciler) reconcileCluster(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	object, err := p.read(ctx, ClusterKind, request.NamespacedName, p.closeBalancer)
	if object == nil || provisioned(object) {
		return ctrl.Result{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.balancers[request.NamespacedName]
	if b == nil {
		if b, err = balancer.Listen(sandbox.Gateway.Addr()); err != nil {
			return ctrl.Result{}, err
		}
		p.balancers[request.NamespacedName] = b
	}
	endpoint := clusterv1.APIEndpoint{Host: b.Address().Addr().String(), Port: int32(b.Address().Port())}
	return ctrl.Result{}, p.markProvisioned(ctx, object, map[string]any{"controlPlaneEndpoint": endpoint})
}

func (p reconciler) reconcileMachine(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	object, err := p.read(ctx, MachineKind, request.NamespacedName, p.remove)
	if object == nil {
		return ctrl.Result{}, err
	}
	owner := metav1.GetControllerOf(object)
	if provisioned(object) || owner == nil || owner.Kind != "Machine" {
		return ctrl.Result{}, nil
	}
	owning := &clusterv1.Machine{}
	if err := p.client.Get(ctx, client.ObjectKey{Namespace: request.Namespace, Name: owner.Name}, owning); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}
	if owning.Spec.Bootstrap.DataSecretName == nil {
		return again, nil
	}
	if region, _, _ := unstructured.NestedString(object.Object, "spec", "region"); region == FullRegion {
		return ctrl.Result{}, nil
	}
	cluster := client.ObjectKey{Namespace: request.Namespace, Name: owning.Spec.ClusterName}
	if metav1.HasLabel(owning.ObjectMeta, clusterv1.MachineControlPlaneLabel) && p.lacksHost(cluster, request.NamespacedName) {
		return again, nil
	}
	if left := time.Until(object.GetCreationTimestamp().Add(time.Duration(p.HostDelay.Load()))); left > 0 {
		return ctrl.Result{RequeueAfter: left}, nil
	}
	providerID := "lab:///" + request.String()
	if err := p.boot(ctx, request.NamespacedName, owning, providerID); err != nil {
		return ctrl.Result{}, err
	}
	// As in a cloud, a machine is provisioned once it is powered on, whether or not it goes on to join.
	return ctrl.Result{}, p.markProvisioned(ctx, object, map[string]any{"providerID": providerID})
}

// boot makes one attempt per LabMachine, and remembers a failure for Crashed.
func (p reconciler) boot(ctx context.Context, key client.ObjectKey, owning *clusterv1.Machine, providerID string) error {
	secret, cluster := &corev1.Secret{}, &clusterv1.Cluster{}
	if err := p.client.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: *owning.Spec.Bootstrap.DataSecretName}, secret); err != nil {
		return err
	}
	config := &bootstrapv1.KubeadmConfig{}
	if err := p.client.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: owning.Spec.Bootstrap.ConfigRef.Name}, config); err != nil {
		return err
	}
	clusterKey := client.ObjectKey{Namespace: key.Namespace, Name: owning.Spec.ClusterName}
	if err := p.client.Get(ctx, clusterKey, cluster); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if m := p.machines[key]; m != nil {
		return m.bootErr
	}
	m := &machine{cluster: clusterKey}
	p.machines[key] = m
	request := node.Request{Name: owning.Name, ProviderID: providerID, UserData: secret.Data["value"]}
	request.Programs = node.Programs{Version: owning.Spec.Version, EtcdTag: config.Spec.ClusterConfiguration.Etcd.Local.ImageTag}
	controlPlane := metav1.HasLabel(owning.ObjectMeta, clusterv1.MachineControlPlaneLabel)
	if controlPlane {
		request.HoldEtcd = p.heldEtcd[clusterKey]
		delete(p.heldEtcd, clusterKey)
	}
	if m.node, m.bootErr = p.host.Boot(ctx, request); m.bootErr != nil {
		return m.bootErr
	}
	ctrl.LoggerFrom(ctx).Info("Booted a node", "address", m.node.Address, "version", request.Version)
	if b := p.balancers[client.ObjectKey{Namespace: key.Namespace, Name: cluster.Spec.InfrastructureRef.Name}]; b != nil && controlPlane {
		m.balancer = b
		b.Add(m.apiServer())
	}
	return nil
}

func (p *Provider) closeBalancer(key client.ObjectKey) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.balancers[key]
	if b == nil {
		return nil
	}
	delete(p.balancers, key)
	return b.Close()
}

func (p *Provider) remove(key client.ObjectKey) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := p.machines[key]
	delete(p.machines, key)
	if m == nil || m.node == nil {
		return nil
	}
	if m.balancer != nil {
		m.balancer.Remove(m.apiServer())
	}
	return m.node.Kill()
}

func provisioned(object *unstructured.Unstructured) bool {
	value, _, err := unstructured.NestedBool(object.Object, "status", "initialization", "provisioned")
	return err == nil && value
}

func (p reconciler) markProvisioned(ctx context.Context, object client.Object, spec map[string]any) error {
	patch, err := json.Marshal(map[string]any{"spec": spec})
	if err != nil {
		return err
	}
	if err := p.client.Patch(ctx, object, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	return p.client.Status().Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"status": {"initialization": {"provisioned": true}}}`)))
}
