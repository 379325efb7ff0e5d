package admission_test

import (
	"encoding/json"
	"strings"

	. "github.com/onsi/gomega"
)

// object is JSON, so that one test can speak either API version and a patch can hold a null.
type object = map[string]any

// name is that of a fixture's Cluster and control plane.
const name = "subject"

// at nests a value under a dotted path.
func at(path string, value any) object {
	key, rest, nested := strings.Cut(path, ".")
	if nested {
		return object{key: at(rest, value)}
	}
	return object{key: value}
}

// merged overlays objects from left to right. Unlike a merge patch, it keeps nulls.
func merged(objects ...object) object {
	result := object{}
	for _, overlay := range objects {
		for key, value := range overlay {
			if inner, isObject := value.(object); isObject {
				outer, _ := result[key].(object)
				value = merged(outer, inner)
			}
			result[key] = value
		}
	}
	return result
}

func (f *fixture) json(value object) string {
	text, err := json.Marshal(value)
	f.Expect(err).NotTo(HaveOccurred())
	return string(text)
}

func version(v string) object { return at("spec.version", v) }

func replicas(n int) object { return at("spec.replicas", n) }

func annotation(key, value string) object { return at("metadata.annotations", object{key: value}) }

func label(key, value string) object { return at("metadata.labels", object{key: value}) }

const gatesField = "spec.kubeadmConfigSpec.clusterConfiguration.featureGates"

// gate sets a gate to true or false, or removes it with nil.
func gate(name string, value any) object { return at(gatesField, object{name: value}) }

// inTemplate moves a control plane's spec to where a template has it.
func inTemplate(patches ...object) object { return at("spec.template", merged(patches...)) }

const maxSurgeField = "spec.rollout.strategy.rollingUpdate.maxSurge"

func (f *fixture) maxSurge(value any) object {
	strategy := object{"type": "RollingUpdate", "rollingUpdate": object{"maxSurge": value}}
	if f.api == v1beta1 {
		return at("spec.rolloutStrategy", strategy)
	}
	return at("spec.rollout.strategy", strategy)
}

// reference points at an object of a provider, which need not exist.
func (f *fixture) reference(group, kind string) object {
	if f.api == v1beta1 {
		return object{"apiVersion": group + "/v1beta2", "kind": kind, "name": name, "namespace": f.namespace}
	}
	return object{"apiGroup": group, "kind": kind, "name": name}
}

const infrastructureGroup = "infrastructure.cluster.x-k8s.io"

// newControlPlane asks for three replicas at 1.33, with these changes.
func (f *fixture) newControlPlane(patches ...object) request {
	path := "spec.machineTemplate.spec.infrastructureRef"
	base := merged(version("v1.33.4"), replicas(3))
	if f.api == v1beta1 {
		path = "spec.machineTemplate.infrastructureRef"
		base = merged(base, at("spec.kubeadmConfigSpec", object{}))
	}
	return f.create(controlPlanes, name, base, at(path, f.reference(infrastructureGroup, "DevMachineTemplate")), merged(patches...))
}

func (f *fixture) newTemplate(name string, patches ...object) request {
	return f.create(templates, name, inTemplate(at("spec.kubeadmConfigSpec.preKubeadmCommands", []string{"true"})), merged(patches...))
}

func (f *fixture) newCluster(patches ...object) request {
	return f.create(clusters, name, at("spec.controlPlaneRef", f.reference(controlPlanes.group, controlPlanes.kind)), merged(patches...))
}

func (f *fixture) machineSpec(kubelet, infrastructureKind string) object {
	return object{
		"clusterName": name, "version": kubelet,
		"bootstrap":         object{"dataSecretName": "unused"},
		"infrastructureRef": f.reference(infrastructureGroup, infrastructureKind),
	}
}

func (f *fixture) newMachine(machineName, kubelet string, patches ...object) request {
	return f.create(machines, machineName, at("spec", f.machineSpec(kubelet, "DevMachine")), merged(patches...))
}

// newGroup asks for a MachinePool or a MachineDeployment named "workers".
func (f *fixture) newGroup(of resource, kubelet string, patches ...object) request {
	spec := merged(at("spec.clusterName", name), at("spec.template.spec", f.machineSpec(kubelet, "DevMachineTemplate")))
	if of == deployments {
		spec = merged(spec, at("spec.selector.matchLabels.group", "workers"), inTemplate(label("group", "workers")))
	}
	return f.create(of, "workers", spec, merged(patches...))
}
