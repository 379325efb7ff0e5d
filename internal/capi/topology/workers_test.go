package topology_test

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/openapi/openapitest"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/localapply"
	"github.com/keelson/keelson/internal/capi/topology"
)

// anyFields returns the schema of two kinds that take any field.
func anyFields(group, kind, other string) openapitest.FakeGroupVersion {
	const format = `{"components": {"schemas": {"any": {"type": "object", "x-kubernetes-preserve-unknown-fields": true,
		"x-kubernetes-group-version-kind": [{"group": %q, "version": "v1", "kind": %q}, {"group": %[1]q, "version": "v1", "kind": %[3]q}]}}}}`
	return openapitest.FakeGroupVersion{GVSpec: fmt.Appendf(nil, format, group, kind, other)}
}

// classWithWorkers returns a Cluster whose MachineDeployment and MachinePool are as its class makes them, at the size "small".
func classWithWorkers(t *testing.T, size string) (topology.Evaluator, *clusterv1.Cluster) {
	const bootstrap, infrastructure = "bootstrap.cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io"
	var objects []client.Object
	add := func(group, kind, name string, spec map[string]any) clusterv1.ClusterClassTemplateReference {
		objects = append(objects, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": group + "/v1", "kind": kind, "metadata": map[string]any{"namespace": "tenant", "name": name}, "spec": spec,
		}})
		return clusterv1.ClusterClassTemplateReference{APIVersion: group + "/v1", Kind: kind, Name: name}
	}
	plain := func(size string) map[string]any { return map[string]any{"size": size} }
	template := func(size string) map[string]any {
		return map[string]any{"template": map[string]any{"spec": plain(size)}}
	}
	machine := func(boot, host clusterv1.ClusterClassTemplateReference) (spec clusterv1.MachineSpec) {
		spec.Version = "v1.33.4"
		spec.Bootstrap.ConfigRef = clusterv1.ContractVersionedObjectReference{APIGroup: bootstrap, Kind: boot.Kind, Name: boot.Name}
		spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{APIGroup: infrastructure, Kind: host.Kind, Name: host.Name}
		return spec
	}
	c, cluster := classOf(func(spec *clusterv1.ClusterClassSpec) {
		d, p := clusterv1.MachineDeploymentClass{Class: "general"}, clusterv1.MachinePoolClass{Class: "general"}
		d.Bootstrap.TemplateRef = add(bootstrap, "BootTemplate", "class", template("small"))
		d.Infrastructure.TemplateRef = add(infrastructure, "HostTemplate", "class", template(size))
		p.Bootstrap.TemplateRef, p.Infrastructure.TemplateRef = d.Bootstrap.TemplateRef, add(infrastructure, "PoolTemplate", "class", template(size))
		spec.Workers.MachineDeployments, spec.Workers.MachinePools = []clusterv1.MachineDeploymentClass{d}, []clusterv1.MachinePoolClass{p}
	})
	owned := func(name, label string) metav1.ObjectMeta {
		labels := map[string]string{clusterv1.ClusterNameLabel: cluster.Name, clusterv1.ClusterTopologyOwnedLabel: "", label: "a"}
		return metav1.ObjectMeta{Namespace: "tenant", Name: name, Labels: labels}
	}
	d := &clusterv1.MachineDeployment{ObjectMeta: owned("deployment", clusterv1.ClusterTopologyMachineDeploymentNameLabel)}
	p := &clusterv1.MachinePool{ObjectMeta: owned("pool", clusterv1.ClusterTopologyMachinePoolNameLabel)}
	d.Spec.Replicas = new(int32(3))
	d.Spec.Template.Spec = machine(add(bootstrap, "BootTemplate", "own", template("small")), add(infrastructure, "HostTemplate", "own", template("small")))
	p.Spec.Template.Spec = machine(add(bootstrap, "Boot", "own", plain("small")), add(infrastructure, "Pool", "own", plain("small")))
	for _, object := range append(objects, d, p) {
		NewWithT(t).Expect(c.Create(t.Context(), object)).To(Succeed())
	}
	cluster.Spec.Topology.Workers.MachineDeployments = []clusterv1.MachineDeploymentTopology{{Class: "general", Name: "a"}}
	cluster.Spec.Topology.Workers.MachinePools = []clusterv1.MachinePoolTopology{{Class: "general", Name: "a"}}
	schemas := openapitest.NewFakeClient()
	schemas.PathsMap["apis/"+bootstrap+"/v1"] = anyFields(bootstrap, "Boot", "BootTemplate")
	schemas.PathsMap["apis/"+infrastructure+"/v1"] = anyFields(infrastructure, "HostTemplate", "Pool")
	return topology.Evaluator{Client: c, Merger: localapply.New(schemas), Guard: &topology.Guard{}}, cluster
}

func TestWhatAClassDoesToWorkers(t *testing.T) {
	const machine = "Spec.Template.Spec."
	deferred := map[string]string{clusterv1.ClusterTopologyDeferUpgradeAnnotation: ""}
	for name, c := range map[string]struct {
		size        string
		edit        func(*clusterv1.Topology)
		deployments OmegaMatcher
		pools       []string
	}{
		"nothing": {"small", func(*clusterv1.Topology) {}, BeEmpty(), nil},
		"a template": {"large", func(*clusterv1.Topology) {}, ConsistOf(And(
			HaveField(machine+"InfrastructureRef.Name", Not(Equal("own"))), HaveField(machine+"Bootstrap.ConfigRef.Name", "own"))), []string{"pool"}},
		"a version": {"small", func(t *clusterv1.Topology) { t.Version = "v1.35.0" }, ConsistOf(HaveField(machine+"Version", "v1.35.0")), []string{"pool"}},
		"a deferred version": {"small", func(t *clusterv1.Topology) {
			t.Version, t.Workers.MachineDeployments[0].Metadata.Annotations = "v1.34.0", deferred
		}, BeEmpty(), []string{"pool"}},
		"another name": {"small", func(t *clusterv1.Topology) { t.Workers.MachineDeployments[0].Name = "b" },
			ConsistOf(HaveField("Spec.Replicas", HaveValue(BeZero())), HaveField("Name", "b")), nil},
	} {
		t.Run(name, func(t *testing.T) {
			evaluator, cluster := classWithWorkers(t, c.size)
			c.edit(&cluster.Spec.Topology)
			NewWithT(t).Expect(evaluator.Workers(t.Context(), cluster)).To(And(HaveField("Deployments", c.deployments), HaveField("Pools", Equal(c.pools))))
		})
	}
}
