package provider

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/keelson/keelson/test/lab/balancer"
	"github.com/keelson/keelson/test/lab/node"
	"github.com/keelson/keelson/test/lab/sandbox"
)

// finalizer keeps a LabMachine until its node is dead, so that a Machine that is gone runs nothing.
const finalizer = "infrastructure.cluster.x-k8s.io/lab-node"

// again polls: the reads come from the cache, and a boot waits on three other objects.
var again = ctrl.Result{RequeueAfter: 100 * time.Millisecond}

func (p *Provider) reconcileCluster(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	object := newObject(ClusterKind)
	err := p.client.Get(ctx, request.NamespacedName, object)
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.balancers[request.NamespacedName]
	if apierrors.IsNotFound(err) && b != nil {
		delete(p.balancers, request.NamespacedName)
		return ctrl.Result{}, b.Close()
	}
	if err != nil || provisioned(object) {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if b == nil {
		if b, err = balancer.Listen(sandbox.Gateway.Addr()); err != nil {
			return ctrl.Result{}, err
		}
		p.balancers[request.NamespacedName] = b
	}
	endpoint := clusterv1.APIEndpoint{Host: b.Address().Addr().String(), Port: int32(b.Address().Port())}
	return ctrl.Result{}, p.markProvisioned(ctx, object, map[string]any{"controlPlaneEndpoint": endpoint})
}

func (p *Provider) reconcileMachine(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	object := newObject(MachineKind)
	if err := p.client.Get(ctx, request.NamespacedName, object); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	before := object.DeepCopy()
	if object.GetDeletionTimestamp() != nil {
		if err := p.remove(request.NamespacedName); err != nil {
			return ctrl.Result{}, err
		}
		controllerutil.RemoveFinalizer(object, finalizer)
		return ctrl.Result{}, client.IgnoreNotFound(p.client.Patch(ctx, object, client.MergeFrom(before)))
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
	if controllerutil.AddFinalizer(object, finalizer) {
		if err := p.client.Patch(ctx, object, client.MergeFrom(before)); err != nil {
			return ctrl.Result{}, err
		}
	}
	providerID := "lab:///" + request.String()
	if err := p.boot(ctx, request.NamespacedName, owning, providerID); err != nil {
		return ctrl.Result{}, err
	}
	// As in a cloud, a machine is provisioned once it is powered on, whether or not it goes on to join.
	return ctrl.Result{}, p.markProvisioned(ctx, object, map[string]any{"providerID": providerID})
}

// boot makes one attempt per LabMachine, and remembers a failure for Crashed.
func (p *Provider) boot(ctx context.Context, key client.ObjectKey, owning *clusterv1.Machine, providerID string) error {
	secret, cluster := &corev1.Secret{}, &clusterv1.Cluster{}
	if err := p.client.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: *owning.Spec.Bootstrap.DataSecretName}, secret); err != nil {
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
	m := &machine{}
	p.machines[key] = m
	request := node.Request{Name: owning.Name, ProviderID: providerID, Version: owning.Spec.Version}
	if request.Bootstrap, m.bootErr = parseCloudConfig(secret.Data["value"]); m.bootErr != nil {
		return m.bootErr
	}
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

func (p *Provider) markProvisioned(ctx context.Context, object client.Object, spec map[string]any) error {
	patch, err := json.Marshal(map[string]any{"spec": spec})
	if err != nil {
		return err
	}
	if err := p.client.Patch(ctx, object, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	return p.client.Status().Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"status": {"initialization": {"provisioned": true}}}`)))
}
