package lab

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// WorkersName names the one kind of worker that a Class offers, and a topology's MachineDeployment of them.
const WorkersName = "workers"

// Class is a ClusterClass for simulated machines, with its templates. Change its fields, then call Create, or apply Objects.
type Class struct {
	ClusterClass   *clusterv1.ClusterClass
	Infrastructure *unstructured.Unstructured
	ControlPlane   *controlplanev1.KubeadmControlPlaneTemplate
	// Machine is the control plane's machine template.
	Machine         *unstructured.Unstructured
	WorkerMachine   *unstructured.Unstructured
	WorkerBootstrap *bootstrapv1.KubeadmConfigTemplate

	home *Management
}

// NewClass returns a class, without creating it. The workers' templates are named NAME-workers, and all else NAME.
func (m *Management) NewClass(namespace, name string) *Class {
	named := metav1.ObjectMeta{Namespace: namespace, Name: name}
	c := &Class{
		ClusterClass:    &clusterv1.ClusterClass{ObjectMeta: named},
		Infrastructure:  m.lab.NewInfrastructureCluster(namespace, name),
		ControlPlane:    &controlplanev1.KubeadmControlPlaneTemplate{ObjectMeta: named},
		Machine:         m.lab.NewMachineTemplate(namespace, name),
		WorkerMachine:   m.lab.NewMachineTemplate(namespace, name+"-"+WorkersName),
		WorkerBootstrap: newWorkerBootstrap(metav1.ObjectMeta{Namespace: namespace, Name: name + "-" + WorkersName}),
		home:            m,
	}
	c.Infrastructure.SetKind(c.Infrastructure.GetKind() + "Template")
	c.Infrastructure.Object["spec"] = map[string]any{"template": map[string]any{"spec": c.Infrastructure.Object["spec"]}}
	c.ControlPlane.SetGroupVersionKind(controlplanev1.GroupVersion.WithKind("KubeadmControlPlaneTemplate"))
	// A template may not be empty.
	c.ControlPlane.Spec.Template.Spec.KubeadmConfigSpec.PreKubeadmCommands = []string{"true"}
	c.WorkerBootstrap.SetGroupVersionKind(bootstrapv1.GroupVersion.WithKind("KubeadmConfigTemplate"))
	c.ClusterClass.Spec.Workers.MachineDeployments = []clusterv1.MachineDeploymentClass{{Class: WorkersName}}
	return c
}

// Templates returns the templates, for a Kustomization of their own.
func (c *Class) Templates() []client.Object {
	return []client.Object{c.Infrastructure, c.ControlPlane, c.Machine, c.WorkerMachine, c.WorkerBootstrap}
}

// Objects points the ClusterClass at the templates, under the names that they have now, and returns them with the ClusterClass last.
func (c *Class) Objects() []client.Object {
	spec := &c.ClusterClass.Spec
	spec.Infrastructure.TemplateRef = TemplateRef(c.Infrastructure)
	spec.ControlPlane.TemplateRef = TemplateRef(c.ControlPlane)
	spec.ControlPlane.MachineInfrastructure.TemplateRef = TemplateRef(c.Machine)
	spec.Workers.MachineDeployments[0].Infrastructure.TemplateRef = TemplateRef(c.WorkerMachine)
	spec.Workers.MachineDeployments[0].Bootstrap.TemplateRef = TemplateRef(c.WorkerBootstrap)
	return append(c.Templates(), c.ClusterClass)
}

// TemplateRef returns how a ClusterClass refers to a template, whose kind must be set.
func TemplateRef(template client.Object) clusterv1.ClusterClassTemplateReference {
	apiVersion, kind := template.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	return clusterv1.ClusterClassTemplateReference{APIVersion: apiVersion, Kind: kind, Name: template.GetName()}
}

// Create creates the namespace if need be, the templates and the ClusterClass.
func (c *Class) Create(ctx context.Context) error {
	if err := c.home.lab.EnsureNamespace(ctx, c.ClusterClass.Namespace); err != nil {
		return err
	}
	return c.home.createCopies(ctx, c.Objects()...)
}

// Update stores what has changed in the class since Create. Templates are immutable, so give a changed one a new name.
func (c *Class) Update(ctx context.Context) error {
	c.Objects()
	for _, template := range c.Templates() {
		if err := client.IgnoreAlreadyExists(c.home.createCopies(ctx, template)); err != nil {
			return err
		}
	}
	stored := &clusterv1.ClusterClass{}
	if err := c.home.Client.Get(ctx, client.ObjectKeyFromObject(c.ClusterClass), stored); err != nil {
		return err
	}
	before := stored.DeepCopy()
	c.ClusterClass.Spec.DeepCopyInto(&stored.Spec)
	return c.home.Client.Patch(ctx, stored, client.MergeFrom(before))
}

// TopologySpec describes a cluster of a Class, in the class's namespace.
type TopologySpec struct {
	// Name is required.
	Name string
	// Version defaults to the lab's DefaultVersion.
	Version string
	// Replicas, of the control plane, defaults to 1.
	Replicas int32
	// Workers above zero adds a MachineDeployment of that size.
	Workers int32
	// Labels go on the Cluster.
	Labels map[string]string
	// Mutate has the last word on the Cluster.
	Mutate func(*clusterv1.Cluster)
}

// NewCluster returns the Cluster that CreateCluster would create, without creating it.
func (c *Class) NewCluster(spec TopologySpec) *clusterv1.Cluster {
	cluster := &clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: c.ClusterClass.Namespace, Name: spec.Name, Labels: spec.Labels}}
	topology := &cluster.Spec.Topology
	topology.ClassRef.Name = c.ClusterClass.Name
	topology.Version = cmp.Or(spec.Version, c.home.lab.DefaultVersion())
	topology.ControlPlane.Replicas = new(cmp.Or(spec.Replicas, 1))
	if spec.Workers > 0 {
		topology.Workers.MachineDeployments = []clusterv1.MachineDeploymentTopology{{Class: WorkersName, Name: WorkersName, Replicas: &spec.Workers}}
	}
	if spec.Mutate != nil {
		spec.Mutate(cluster)
	}
	return cluster
}

// CreateCluster creates a Cluster of the class and returns at once. Follow it with WaitSettled.
func (c *Class) CreateCluster(ctx context.Context, spec TopologySpec) (*Cluster, error) {
	cluster := c.NewCluster(spec)
	return c.home.Cluster(cluster.Namespace, cluster.Name), c.home.createCopies(ctx, cluster)
}

// createCopies keeps what the API server adds out of the objects, so that they can be changed and sent again.
func (m *Management) createCopies(ctx context.Context, objects ...client.Object) error {
	for _, object := range objects {
		manifest, err := asManifest(m.Client, object)
		if err != nil {
			return err
		}
		if err := Insist(func() error { return m.Client.Create(ctx, manifest) }); err != nil {
			return fmt.Errorf("creating %s %s: %w", manifest.GetKind(), manifest.GetName(), err)
		}
	}
	return nil
}
