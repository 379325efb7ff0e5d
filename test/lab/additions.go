package lab

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// AddMachineDeployment adds workers. The MachineDeployment and its templates are named CLUSTER-workers.
func (c *Cluster) AddMachineDeployment(ctx context.Context, version string, replicas int32) (*clusterv1.MachineDeployment, error) {
	name := metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Name + "-workers"}
	infrastructure := c.lab.NewMachineTemplate(c.Namespace, name.Name)
	bootstrap := newWorkerBootstrap(name)
	deployment := &clusterv1.MachineDeployment{ObjectMeta: name, Spec: clusterv1.MachineDeploymentSpec{
		ClusterName: c.Name,
		Replicas:    &replicas,
		Selector:    metav1.LabelSelector{MatchLabels: map[string]string{clusterv1.ClusterNameLabel: c.Name}},
		Template: clusterv1.MachineTemplateSpec{Spec: clusterv1.MachineSpec{
			ClusterName:       c.Name,
			Version:           version,
			InfrastructureRef: referenceTo(infrastructure),
			Bootstrap: clusterv1.Bootstrap{ConfigRef: clusterv1.ContractVersionedObjectReference{
				APIGroup: bootstrapv1.GroupVersion.Group, Kind: "KubeadmConfigTemplate", Name: name.Name,
			}},
		}},
	}}
	for _, object := range []client.Object{infrastructure, bootstrap, deployment} {
		if err := c.home.Client.Create(ctx, object); err != nil {
			return nil, err
		}
	}
	return deployment, nil
}

func newWorkerBootstrap(name metav1.ObjectMeta) *bootstrapv1.KubeadmConfigTemplate {
	bootstrap := &bootstrapv1.KubeadmConfigTemplate{ObjectMeta: name}
	// A template may not be empty, so simulated workers get these settings too.
	bootstrap.Spec.Template.Spec.JoinConfiguration.NodeRegistration = realNodeRegistration()
	return bootstrap
}

// AddMachineHealthCheck has control-plane Machines remediated once their Node's readiness has been Unknown for
// five seconds, or when they carry the remediate-machine annotation. Each mutate may change that first.
func (c *Cluster) AddMachineHealthCheck(ctx context.Context, mutate ...func(*clusterv1.MachineHealthCheck)) (*clusterv1.MachineHealthCheck, error) {
	check := &clusterv1.MachineHealthCheck{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Name},
		Spec: clusterv1.MachineHealthCheckSpec{
			ClusterName: c.Name,
			Selector:    metav1.LabelSelector{MatchLabels: map[string]string{clusterv1.MachineControlPlaneLabel: ""}},
			Checks: clusterv1.MachineHealthCheckChecks{UnhealthyNodeConditions: []clusterv1.UnhealthyNodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, TimeoutSeconds: ptr.To[int32](5)},
			}},
		},
	}
	for _, change := range mutate {
		change(check)
	}
	return check, c.home.Client.Create(ctx, check)
}

// MarkUnhealthy asks the cluster's MachineHealthCheck to have a Machine remediated.
func (c *Cluster) MarkUnhealthy(ctx context.Context, machineName string) error {
	machine := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: machineName}}
	before := machine.DeepCopy()
	machine.Annotations = map[string]string{clusterv1.RemediateMachineAnnotation: ""}
	return c.home.Client.Patch(ctx, machine, client.MergeFrom(before))
}
