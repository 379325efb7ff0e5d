package admission_test

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

func TestQuickEditsSkipNoMinor(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.running("v1.32.3")
		f.edit(version("v1.34.0")).refused("spec.version", "skip a minor", "go to 1.33 first")
		f.edit(version("v1.33.4")).store()
		f.edit(version("v1.34.0")).refused("spec.version", "still runs 1.32", "let that rollout finish")

		f.join("v1.33.4")
		old := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace, Name: f.namespace + "-1"}}
		f.patch(machines, old.Name, at("metadata.finalizers", []string{"example.com/keep"})).store()
		f.Expect(env.Client.Delete(f.t.Context(), old)).To(Succeed())
		f.edit(version("v1.34.0")).refused("spec.version", "still runs 1.32")

		f.patch(machines, old.Name, at("metadata.finalizers", nil)).store()
		f.edit(version("v1.34.0")).accepted()
	})
}

func TestPreviousSpecIsJudgedWhileNoMachineHasJoined(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.newControlPlane().store()
		f.edit(version("v1.35.0")).refused("spec.version", "skip a minor", "go to 1.34 first")
		f.edit(version("v1.34.0")).accepted()
		f.edit(version("v1.31.0")).accepted()
	})
}

func TestMachinesStillCountWhenAMoveHasWipedTheirStatus(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.newCluster().store()
		f.newControlPlane(version("v1.34.3")).store()
		config := &bootstrapv1.KubeadmConfig{ObjectMeta: metav1.ObjectMeta{
			Namespace: f.namespace, Name: name, Labels: map[string]string{clusterv1.MachineControlPlaneLabel: ""},
			Annotations: map[string]string{clusterv1.MachineCertificatesExpiryDateAnnotation: "2100-01-01T00:00:00Z"},
		}, Spec: bootstrapv1.KubeadmConfigSpec{PreKubeadmCommands: []string{"true"}}}
		f.Expect(env.Client.Create(f.t.Context(), config)).To(Succeed())
		f.newMachine("moved", "v1.33.4", label(clusterv1.MachineControlPlaneLabel, ""),
			at("spec.bootstrap.configRef", f.reference(bootstrapv1.GroupVersion.Group, "KubeadmConfig"))).store()
		f.edit(version("v1.35.0")).refused("spec.version", "still runs 1.33")
	})
}

func TestMinorDowngradeNeedsTheOverride(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.running("v1.34.3")
		f.edit(version("v1.34.1")).accepted()
		f.edit(version("v1.33.4")).refused("spec.version", "minor downgrade", allowVersion+"=1.33")
		f.edit(version("v1.33.4"), annotation(allowVersion, "1.32")).refused("spec.version", "minor downgrade")
		f.edit(version("v1.33.4"), annotation(allowVersion, "1.33")).warned("downgrade from 1.34 to 1.33")
		f.edit(version("v1.31.0"), annotation(allowVersion, "1.31")).refused("spec.version", "runs 1.34", "one minor at a time")
		f.edit(annotation(allowVersion, "true")).warned(`allows nothing: "true" is not a minor`)
	})
}

func TestUpgradeCanBeTakenBackUntilAMachineJoins(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.running("v1.33.4")
		f.edit(version("v1.34.3")).store()
		f.newMachine("booting", "v1.34.3", label(clusterv1.MachineControlPlaneLabel, "")).store()
		f.edit(version("v1.33.4")).accepted()

		f.join("v1.34.3")
		f.edit(version("v1.33.4")).refused("spec.version", "has joined at 1.34", "stay on 1.34")
	})
}

func TestSpecFarBelowTheMachinesCanBeTakenBack(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.newCluster().store()
		f.newControlPlane(version("v1.31.0")).store()
		f.join("v1.34.3")
		f.edit(version("v1.34.3")).accepted()
	})
}

func TestNoWorkerIsLeftFourMinorsBehind(t *testing.T) {
	for _, of := range []resource{deployments, pools, machines} {
		t.Run(of.kind, func(t *testing.T) {
			inBothAPIs(t, func(f *fixture) {
				f.running("v1.33.4")
				worker, upgrade := f.newGroup(of, "v1.30.2"), inTemplate(version("v1.31.0"))
				if of == machines {
					worker, upgrade = f.newMachine("workers", "v1.30.2"), version("v1.31.0")
				}
				worker.store()
				f.edit(version("v1.33.5")).accepted()
				f.edit(version("v1.34.3")).refused("spec.version", "more than 3 minors behind", of.kind+` "workers" at v1.30.2`, "upgrade or delete")

				f.patch(of, "workers", upgrade).store()
				f.edit(version("v1.34.3")).accepted()
			})
		})
	}
}
