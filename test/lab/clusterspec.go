package lab

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab/provider"
)

const infrastructureGroup = "infrastructure.cluster.x-k8s.io"

// ClusterSpec describes a workload cluster. Its Cluster, KubeadmControlPlane and machine template all get its name.
type ClusterSpec struct {
	// Name is required.
	Name string
	// Namespace defaults to "default", and is created if need be.
	Namespace string
	// Version defaults to the lab's DefaultVersion. Simulated machines take any version.
	Version string
	// Replicas defaults to 1.
	Replicas int32
	// MaxSurge is left to the webhook's default if nil.
	MaxSurge *int32
	// FailureDomains are offered to the control plane.
	FailureDomains []string
	// Labels go on the Cluster.
	Labels map[string]string
	// ExternalEtcd gives a cluster of real nodes an etcd outside its nodes.
	ExternalEtcd bool
	// EtcdTag pins the etcd of real nodes.
	EtcdTag string
	// KubeProxy has kubeadm install its kube-proxy add-on on real nodes, so that Services work.
	KubeProxy bool
	// Images are archives for each real control-plane node to import, as there is no registry.
	Images []string
	// Mutate has the last word on the KubeadmControlPlane before it is created.
	Mutate func(*controlplanev1.KubeadmControlPlane)
}

func (l *Lab) withDefaults(s ClusterSpec) ClusterSpec {
	s.Namespace = cmp.Or(s.Namespace, metav1.NamespaceDefault)
	s.Version = cmp.Or(s.Version, l.DefaultVersion())
	s.Replicas = cmp.Or(s.Replicas, 1)
	return s
}

// CreateCluster creates a cluster's objects and returns at once. Follow it with WaitSettled.
func (m *Management) CreateCluster(ctx context.Context, spec ClusterSpec) (*Cluster, error) {
	l, spec := m.lab, m.lab.withDefaults(spec)
	if err := m.EnsureNamespace(ctx, spec.Namespace); err != nil {
		return nil, err
	}
	kcp := l.NewKCP(spec)
	if spec.ExternalEtcd {
		if err := l.startExternalEtcd(ctx, kcp); err != nil {
			return nil, err
		}
	}
	infrastructure := l.NewInfrastructureCluster(spec.Namespace, spec.Name)
	cluster := l.NewCluster(spec)
	objects := []client.Object{kcp, cluster}
	if l.Nodes() != None {
		if err := m.Client.Create(ctx, infrastructure); err != nil {
			return nil, err
		}
		// Before the Cluster exists, so that its first Machine already sees them.
		if err := m.offerFailureDomains(ctx, infrastructure, spec.FailureDomains); err != nil {
			return nil, err
		}
		objects = []client.Object{l.NewMachineTemplate(spec.Namespace, spec.Name), kcp, cluster}
	}
	for _, object := range objects {
		if err := Insist(func() error { return m.Client.Create(ctx, object) }); err != nil {
			return nil, fmt.Errorf("creating cluster %s: %w", spec.Name, err)
		}
	}
	return m.Cluster(spec.Namespace, spec.Name), nil
}

// Insist repeats a write that admission could not check in time, which happens when a fleet saturates the API server.
func Insist(write func() error) error {
	return retry.OnError(wait.Backoff{Steps: 20, Duration: time.Second}, apierrors.IsInternalError, write)
}

// NewCluster returns the Cluster that CreateCluster would create, without creating it.
func (l *Lab) NewCluster(spec ClusterSpec) *clusterv1.Cluster {
	spec = l.withDefaults(spec)
	return &clusterv1.Cluster{
		ObjectMeta: metav1.ObjectMeta{Namespace: spec.Namespace, Name: spec.Name, Labels: spec.Labels},
		Spec: clusterv1.ClusterSpec{
			ControlPlaneRef: clusterv1.ContractVersionedObjectReference{
				APIGroup: controlplanev1.GroupVersion.Group, Kind: "KubeadmControlPlane", Name: spec.Name,
			},
			InfrastructureRef: referenceTo(l.NewInfrastructureCluster(spec.Namespace, spec.Name)),
		},
	}
}

// NewKCP returns the KubeadmControlPlane that CreateCluster would create, without creating it.
func (l *Lab) NewKCP(spec ClusterSpec) *controlplanev1.KubeadmControlPlane {
	spec = l.withDefaults(spec)
	kcp := &controlplanev1.KubeadmControlPlane{
		ObjectMeta: metav1.ObjectMeta{Namespace: spec.Namespace, Name: spec.Name},
		Spec:       controlplanev1.KubeadmControlPlaneSpec{Version: spec.Version, Replicas: &spec.Replicas},
	}
	kcp.Spec.MachineTemplate.Spec.InfrastructureRef = referenceTo(l.NewMachineTemplate(spec.Namespace, spec.Name))
	if spec.MaxSurge != nil {
		SetMaxSurge(kcp, *spec.MaxSurge)
	}
	if l.Nodes() == Kubeadm {
		kcp.Spec.KubeadmConfigSpec = realControlPlaneConfig(spec)
	}
	if spec.Mutate != nil {
		spec.Mutate(kcp)
	}
	return kcp
}

// SetMaxSurge gives a KubeadmControlPlane a rolling update with that surge.
func SetMaxSurge(kcp *controlplanev1.KubeadmControlPlane, maxSurge int32) {
	kcp.Spec.Rollout.Strategy.Type = controlplanev1.RollingUpdateStrategyType
	kcp.Spec.Rollout.Strategy.RollingUpdate.MaxSurge = ptr.To(intstr.FromInt32(maxSurge))
}

// NewInfrastructureCluster returns an infrastructure cluster for this lab's kind of node, without creating it.
func (l *Lab) NewInfrastructureCluster(namespace, name string) *unstructured.Unstructured {
	if l.Nodes() == Kubeadm {
		return newInfrastructure(provider.ClusterKind, namespace, name, map[string]any{})
	}
	cluster := newInfrastructure("DevCluster", namespace, name, map[string]any{"backend": map[string]any{"inMemory": map[string]any{}}})
	// The in-memory provider panics on a DevCluster with no annotations.
	cluster.SetAnnotations(map[string]string{"example.com/lab": string(Simulated)})
	return cluster
}

// NewMachineTemplate returns an infrastructure machine template for this lab's kind of node, without creating it.
func (l *Lab) NewMachineTemplate(namespace, name string) *unstructured.Unstructured {
	if l.Nodes() != Kubeadm {
		return NewSimulatedTemplate(namespace, name, l.options.BootStage)
	}
	return newInfrastructure(provider.MachineTemplateKind, namespace, name, map[string]any{"template": map[string]any{"spec": map[string]any{}}})
}

// StagesInTurn is the length of a simulated boot, in stages: after the VM and the Node, etcd and the API server start together.
const StagesInTurn = 3

// NewSimulatedTemplate returns a template for simulated machines that boot in four stages of the same length.
func NewSimulatedTemplate(namespace, name string, stage time.Duration) *unstructured.Unstructured {
	stages := map[string]any{}
	for _, part := range []string{"vm", "node", "etcd", "apiServer"} {
		stages[part] = map[string]any{"provisioning": map[string]any{"startupDuration": stage.String()}}
	}
	machine := map[string]any{"backend": map[string]any{"inMemory": stages}}
	return newInfrastructure("DevMachineTemplate", namespace, name, map[string]any{"template": map[string]any{"spec": machine}})
}

// offerFailureDomains writes the status itself, since the in-memory provider has no field for them and leaves them be.
func (m *Management) offerFailureDomains(ctx context.Context, infrastructure client.Object, names []string) error {
	if len(names) == 0 {
		return nil
	}
	var domains []clusterv1.FailureDomain
	for _, name := range names {
		domains = append(domains, clusterv1.FailureDomain{Name: name, ControlPlane: ptr.To(true)})
	}
	patch, err := json.Marshal(map[string]any{"status": map[string]any{"failureDomains": domains}})
	if err != nil {
		return err
	}
	return m.Client.Status().Patch(ctx, infrastructure, client.RawPatch(types.MergePatchType, patch))
}

func newInfrastructure(kind, namespace, name string, spec map[string]any) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": infrastructureGroup + "/v1beta2",
		"kind":       kind,
		"metadata":   map[string]any{"namespace": namespace, "name": name},
		"spec":       spec,
	}}
}

func referenceTo(object *unstructured.Unstructured) clusterv1.ContractVersionedObjectReference {
	return clusterv1.ContractVersionedObjectReference{APIGroup: infrastructureGroup, Kind: object.GetKind(), Name: object.GetName()}
}
