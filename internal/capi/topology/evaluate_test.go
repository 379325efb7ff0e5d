package topology_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/keelson/keelson/internal/capi/scheme"
	"github.com/keelson/keelson/internal/capi/topology"
)

const endless = "{{ range 100000000000 }}{{ end }}"

// classOf returns a client that has a class with its templates, and a Cluster of that class.
func classOf(edit func(*clusterv1.ClusterClassSpec)) (client.Client, *clusterv1.Cluster) {
	named := metav1.ObjectMeta{Namespace: "tenant", Name: "standard"}
	class := &clusterv1.ClusterClass{ObjectMeta: named}
	objects := []client.Object{class, &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{
		Name: "kubeadmcontrolplanes.controlplane.cluster.x-k8s.io", Labels: map[string]string{"cluster.x-k8s.io/v1beta2": "v1beta2"},
	}}}
	template := func(group, kind string, spec map[string]any) clusterv1.ClusterClassTemplateReference {
		ref := clusterv1.ClusterClassTemplateReference{APIVersion: group + ".cluster.x-k8s.io/v1beta2", Kind: kind, Name: named.Name}
		objects = append(objects, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": ref.APIVersion, "kind": kind, "metadata": map[string]any{"namespace": named.Namespace, "name": named.Name},
			"spec": map[string]any{"template": map[string]any{"spec": spec}},
		}})
		return ref
	}
	class.Spec.Infrastructure.TemplateRef = template("infrastructure", "DevClusterTemplate", map[string]any{"region": "a"})
	class.Spec.ControlPlane.MachineInfrastructure.TemplateRef = template("infrastructure", "DevMachineTemplate", map[string]any{"size": "b"})
	class.Spec.ControlPlane.TemplateRef = template("controlplane", "KubeadmControlPlaneTemplate",
		map[string]any{"kubeadmConfigSpec": map[string]any{"preKubeadmCommands": []any{"first"}}})
	edit(&class.Spec)

	cluster := &clusterv1.Cluster{ObjectMeta: named}
	cluster.Spec.Topology.ClassRef.Name, cluster.Spec.Topology.Version = named.Name, "v1.33.4"
	return fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(objects...).Build(), cluster
}

// addCommand patches in the command that a template gives.
func addCommand(spec *clusterv1.ClusterClassSpec, enabledIf, template string) {
	ref := spec.ControlPlane.TemplateRef
	spec.Patches = append(spec.Patches, clusterv1.ClusterClassPatch{
		Name: fmt.Sprint("patch-", len(spec.Patches)), EnabledIf: enabledIf,
		Definitions: []clusterv1.PatchDefinition{{
			Selector: clusterv1.PatchSelector{
				APIVersion: ref.APIVersion, Kind: ref.Kind, MatchResources: clusterv1.PatchSelectorMatch{ControlPlane: new(true)},
			},
			JSONPatches: []clusterv1.JSONPatch{{
				Op: "add", Path: "/spec/template/spec/kubeadmConfigSpec/preKubeadmCommands/-", ValueFrom: &clusterv1.JSONPatchValue{Template: template},
			}},
		}},
	})
}

func addVariable(spec *clusterv1.ClusterClassSpec, name, byDefault string, schema clusterv1.JSONSchemaProps) {
	schema.Default = &apiextensionsv1.JSON{Raw: []byte(byDefault)}
	variable := clusterv1.ClusterClassVariable{Name: name, Required: new(true), Schema: clusterv1.VariableSchema{OpenAPIV3Schema: schema}}
	spec.Variables = append(spec.Variables, variable)
}

const from134 = `{{ semverCompare ">=1.34" .builtin.controlPlane.version }}`

func TestALargeClassIsWithinTheLimits(t *testing.T) {
	g := NewWithT(t)
	c, cluster := classOf(func(spec *clusterv1.ClusterClassSpec) {
		for i := range 100 {
			name := fmt.Sprint("word", i)
			rules := []clusterv1.ValidationRule{{Rule: "self != ''"}}
			addVariable(spec, name, `"hello"`, clusterv1.JSONSchemaProps{Type: "string", XValidations: rules})
			addCommand(spec, from134, "{{ range until 2 }}{{ upper $."+name+" }}{{ end }}")
		}
	})
	steps, err := topology.ControlPlanesAt(t.Context(), c, cluster, []string{"v1.33.4", "v1.34.3"})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(steps[0].Spec.KubeadmConfigSpec.PreKubeadmCommands).To(ConsistOf("first"))
	g.Expect(steps[1].Spec.KubeadmConfigSpec.PreKubeadmCommands).To(And(HaveLen(101), ContainElement("HELLOHELLO")))
}

func TestAnEvaluationEndsWithItsRequest(t *testing.T) {
	c, cluster := classOf(func(spec *clusterv1.ClusterClassSpec) { addCommand(spec, from134, endless+"never") })
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	NewWithT(t).Expect(topology.ControlPlanesAt(ctx, c, cluster, []string{"v1.34.3"})).Error().To(MatchError(context.DeadlineExceeded))
}

func TestEveryPartOfAClassRunsWithinTheLimits(t *testing.T) {
	for name, edit := range map[string]func(*clusterv1.ClusterClassSpec){
		"a loop": func(spec *clusterv1.ClusterClassSpec) { addCommand(spec, from134, endless) },
		"a long list": func(spec *clusterv1.ClusterClassSpec) {
			addCommand(spec, from134, "{{ range until 400000000 }}padding{{ end }}")
		},
		"a long output":   func(spec *clusterv1.ClusterClassSpec) { addCommand(spec, from134, `{{ repeat 5000000 "x" }}`) },
		"enabledIf":       func(spec *clusterv1.ClusterClassSpec) { addCommand(spec, endless, "true") },
		"naming template": func(spec *clusterv1.ClusterClassSpec) { spec.ControlPlane.Naming.Template = endless },
		"defaults within defaults": func(spec *clusterv1.ClusterClassSpec) {
			hundred := "[" + strings.Repeat("{},", 99) + "{}]"
			list := clusterv1.JSONSchemaProps{Type: "array", Items: &clusterv1.JSONSchemaProps{Type: "object"}}
			for range 5 {
				list.Default = &apiextensionsv1.JSON{Raw: []byte(hundred)}
				item := &clusterv1.JSONSchemaProps{Type: "object", Properties: map[string]clusterv1.JSONSchemaProps{"more": list}}
				list = clusterv1.JSONSchemaProps{Type: "array", Items: item}
			}
			addVariable(spec, "nested", hundred, list)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, cluster := classOf(edit)
			NewWithT(t).Expect(topology.ControlPlanesAt(t.Context(), c, cluster, []string{"v1.34.3"})).Error().To(And(
				Satisfy(topology.IsAnswer), MatchError(And(ContainSubstring("ClusterClass tenant/standard"), ContainSubstring("more than the limit")))))
		})
	}
}
