package admission_test

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestGateThatKubeadmDoesNotKnowIsRefused(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		check := func(send func(...object) request) {
			f.t.Helper()
			send(gate("RootlesControlPlane", true)).refused(gatesField, `did you mean "RootlessControlPlane"`, allowGates)
			send(gate("rootlesscontrolplane", false)).refused(gatesField, `did you mean "RootlessControlPlane"`)
			send(gate("EtcdLearnerMode", false)).refused(gatesField, `removed the feature gate "EtcdLearnerMode" in 1.33`, "drop the gate")
			send(gate("InPlacePodVerticalScaling", true)).refused(gatesField, `"InPlacePodVerticalScaling"`, "extraArgs")
			send(gate("RootlessControlPlane", true)).accepted()
		}
		check(f.newControlPlane)
		f.newControlPlane(version("v1.31.4"), gate("NodeLocalCRISocket", true)).refused(gatesField, "added", "in 1.32", "drop the gate")
		f.running("v1.33.4")
		check(f.edit)
	})
}

func TestUpgradePastAGatesRemovalMustDropIt(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.running("v1.32.3", gate("EtcdLearnerMode", true))
		f.edit(version("v1.32.4")).accepted()
		f.edit(version("v1.33.4")).refused(gatesField, `"EtcdLearnerMode" in 1.33`, "drop the gate")
		f.edit(version("v1.33.4"), gate("EtcdLearnerMode", nil)).accepted()
	})
}

func TestDoubtfulGatesOnlyWarn(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.newControlPlane(gate("PublicKeysECDSA", true)).warned("deprecated")
		f.newControlPlane(version("v1.34.3"), gate("WaitForAllControlPlaneComponents", false)).warned("locked to true")
		f.newControlPlane(version("v1.34.3"), gate("WaitForAllControlPlaneComponents", true)).accepted()
		f.newControlPlane(version("v1.38.0"), gate("NotInventedYet", true)).warned("up to 1.37", `"NotInventedYet"`)
	})
}

func TestOverrideAcceptsTheGatesThatItLists(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.running("v1.33.4")
		gates := merged(gate("VendorOne", true), gate("VendorTwo", true))
		f.edit(gates, annotation(allowGates, "VendorOne")).refused(gatesField, `"VendorTwo"`)
		f.edit(gates, annotation(allowGates, "VendorOne, VendorTwo")).accepted()

		f.patch(clusters, name, annotation(allowGates, "VendorTwo")).store()
		f.edit(gates, annotation(allowGates, "VendorOne")).accepted()
	})
}

func TestLastGateCanGoWithItsSection(t *testing.T) {
	const config = "spec.kubeadmConfigSpec"
	for beside, others := range map[string]object{"nothing": nil, "a command": at(config+".preKubeadmCommands", []string{"true"})} {
		t.Run("beside "+beside, func(t *testing.T) {
			inBothAPIs(t, func(f *fixture) {
				f.newControlPlane(gate("RootlessControlPlane", true), others).store()
				f.edit(gate("RootlessControlPlane", false)).accepted()
				f.edit(gate("RootlessControlPlane", nil)).accepted()
				f.edit(at(config+".clusterConfiguration", nil)).accepted()
				f.edit(at(gatesField, nil)).store()

				stored := f.storedControlPlane().Spec.KubeadmConfigSpec
				f.Expect(stored.ClusterConfiguration).To(BeZero())
				f.Expect(stored.PreKubeadmCommands).To(HaveLen(len(others)))
				f.edit(gate("RootlessControlPlane", true)).accepted()
			})
		})
	}
}

func TestImmutableFieldCannotGoWithItsSection(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		const section = "spec.kubeadmConfigSpec.clusterConfiguration"
		f.newControlPlane(at(section+".certificatesDir", "/pki")).store()
		f.edit(at(section, nil)).refused(section+".certificatesDir", "cannot be modified")
	})
}
