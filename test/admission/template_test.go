package admission_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	templateGatesField    = "spec.template." + gatesField
	templateMaxSurgeField = "spec.template." + maxSurgeField
)

func TestTemplateGetsTheChecksThatNeedNoVersion(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.newTemplate(name, inTemplate(gate("EtcdLearnerMode", true), f.maxSurge(0))).accepted()
		f.newTemplate(name, inTemplate(gate("EtcdLernerMode", true))).refused(templateGatesField, `did you mean "EtcdLearnerMode"`)
		f.newTemplate(name, inTemplate(gate("SidecarContainers", true))).refused(templateGatesField, "extraArgs", allowGates)
		f.newTemplate(name, inTemplate(gate("Vendor", true), annotation(allowGates, "Vendor"))).accepted()
		f.newTemplate(name, inTemplate(f.maxSurge("100%"))).refused(templateMaxSurgeField, "set it to 1")
	})
}

func TestTemplateUnderAPausedOwnerOnlyWarns(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		class := f.addClass("class", nil)
		typo := merged(inTemplate(gate("EtcdLernerMode", true)), ownedBy(class))
		f.newTemplate("moved", typo).refused(templateGatesField, "did you mean")
		f.patch(classes, "class", annotation("cluster.x-k8s.io/paused", "true")).store()
		f.newTemplate("moved", typo).warned("paused", "did you mean")
	})
}

func ownedBy(owner *unstructured.Unstructured) object {
	return at("metadata.ownerReferences", []object{{
		"apiVersion": owner.GetAPIVersion(), "kind": owner.GetKind(), "name": owner.GetName(), "uid": owner.GetUID(),
	}})
}
