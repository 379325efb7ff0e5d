package admission_test

import "testing"

const (
	endless  = "{{ range 100000000000 }}{{ end }}"
	doubling = `{{ $s := "padding" }}{{ range 40 }}{{ $s = print $s $s }}{{ end }}`
)

// patchedFrom134 returns the parts of a class whose one patch has a template that runs only from 1.34 on.
func (f *fixture) patchedFrom134(path, template string) object {
	machineTemplates := resource{infrastructureGroup, "DevMachineTemplate"}
	f.create(machineTemplates, "class", inTemplate(at("spec.backend.inMemory", object{}))).store()
	ref := object{"apiVersion": infrastructureGroup + "/v1beta2", "kind": machineTemplates.kind, "name": "class"}
	return merged(at("spec.controlPlane.machineInfrastructure.templateRef", ref), at("spec.patches", []object{{
		"name": "late", "enabledIf": `{{ semverCompare ">=1.34" .builtin.controlPlane.version }}`,
		"definitions": []object{{
			"selector": object{
				"apiVersion": templates.group + "/v1beta2", "kind": templates.kind, "matchResources": object{"controlPlane": true},
			},
			"jsonPatches": []object{{
				"op": "add", "path": "/spec/template/spec/kubeadmConfigSpec/" + path, "valueFrom": object{"template": template},
			}},
		}},
	}}))
}

// These tests run alone, since each keeps a processor busy.
func TestAClassThatPassesALimitIsRefused(t *testing.T) {
	for what, c := range map[string]struct{ path, template, cause string }{
		"time":   {"postKubeadmCommands", endless, "limit of 1s of processor time"},
		"memory": {"postKubeadmCommands", "{{ range until 400000000 }}padding{{ end }}", "takes more than the limit of"},
		"file":   {"files", "{{ `[{path: /late, contentFormat: Template, content: '" + doubling + "'}]` }}", `rendering file "/late"`},
	} {
		t.Run(what, func(t *testing.T) {
			f := newFixture(t, v1beta2)
			f.runningFromClass("v1.33.4", nil, f.patchedFrom134(c.path, c.template))
			f.upgrade("v1.34.3").refused(topologyVersion, "ClusterClass", c.cause, "loop")
			f.upgrade("v1.33.5").accepted()
		})
	}
}

func TestAFileTemplateThatPassesALimitIsRefused(t *testing.T) {
	f := newFixture(t, v1beta2)
	file := func(content string) object {
		return at(configField+".files", []object{{"path": "/etc/motd", "contentFormat": "Template", "content": content}})
	}
	f.newControlPlane(file(doubling)).refused(configField+".files", `"/etc/motd"`, "takes more than the limit of")
	f.running("v1.33.4", file(`{{ if eq .controlPlane.version "v1.34.3" }}`+endless+`{{ end }}`))
	f.edit(version("v1.33.5")).accepted()
	f.edit(version("v1.34.3")).refused(configField+".files", `"/etc/motd"`, "limit of 1s of processor time")
}

func TestANamingTemplateThatPassesALimitIsRefused(t *testing.T) {
	f := newFixture(t, v1beta2)
	const field = "spec.machineNaming.template"
	f.newControlPlane(at(field, endless+"{{ .random }}")).refused(field, "limit of 1s of processor time")
	f.newTemplate(name, inTemplate(at(field, doubling+"{{ .random }}"))).refused("spec.template."+field, "takes more than the limit of")
	f.newControlPlane(at(field, `{{ printf "%.4s" .cluster.name }}-{{ .random }}`)).accepted()
}
