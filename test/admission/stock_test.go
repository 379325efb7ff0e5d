package admission_test

import (
	"os"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const secretText = "do-not-show-this"

var filesWithOnePath = at("spec.kubeadmConfigSpec.files", []object{
	{"path": "/etc/token", "content": secretText},
	{"path": "/etc/token", "content": secretText},
})

func (f *fixture) storedControlPlane() *controlplanev1.KubeadmControlPlane {
	f.t.Helper()
	kcp := &controlplanev1.KubeadmControlPlane{}
	f.Expect(env.Client.Get(f.t.Context(), client.ObjectKey{Namespace: f.namespace, Name: name}, kcp)).To(Succeed())
	return kcp
}

func TestStockDefaultsAndRulesApply(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.newControlPlane(version("latest")).refused("spec.version", "valid semantic version")
		f.newControlPlane(version("1.33.4"), at("spec.replicas", nil)).store()
		spec := f.storedControlPlane().Spec
		f.Expect(spec.Version).To(Equal("v1.33.4"))
		f.Expect(spec.Replicas).To(HaveValue(BeEquivalentTo(1)))
		f.Expect(spec.Rollout.Strategy.RollingUpdate.MaxSurge).To(HaveValue(Equal(intstr.FromInt32(1))))
		f.edit(version("latest")).refused("spec.version", "valid semantic version")
	})
}

func TestValidationStandsWithoutDefaulting(t *testing.T) {
	const undefaultedLabel = "example.com/undefaulted"
	g := NewWithT(t)
	var configurations admissionv1.MutatingWebhookConfigurationList
	g.Expect(env.Client.List(t.Context(), &configurations)).To(Succeed())
	for _, configuration := range configurations.Items {
		for i, webhook := range configuration.Webhooks {
			if webhook.Name == "default.kubeadmcontrolplane.keelson.cluster.x-k8s.io" {
				configuration.Webhooks[i].ObjectSelector = without(undefaultedLabel)
				g.Expect(env.Client.Update(t.Context(), &configuration)).To(Succeed())
			}
		}
	}
	inBothAPIs(t, func(f *fixture) {
		bare := label(undefaultedLabel, "")
		f.newControlPlane(bare, at("spec.replicas", nil)).refused("spec.replicas", "required")
		f.newControlPlane(bare, version("1.33.4")).refused("spec.version", "must start with v")
		f.newControlPlane(bare, f.maxSurge(0), replicas(1)).refused(maxSurgeField, "at least 3 replicas")
		const lifetime = "spec.kubeadmConfigSpec.clusterConfiguration.certificateValidityPeriodDays"
		f.newControlPlane(bare, at(lifetime, 100), at("spec.kubeadmConfigSpec.clusterConfiguration.caCertificateValidityPeriodDays", 50)).
			refused(lifetime, "less than or equal to")

		f.newControlPlane(bare).store()
		if f.api == v1beta2 { // In v1beta1 the schema itself defaults the strategy.
			f.Expect(f.storedControlPlane().Spec.Rollout).To(BeZero())
		}
		f.edit(replicas(1)).accepted()
		f.edit(f.maxSurge("100%")).refused(maxSurgeField, "set it to 1")
	})
}

func TestRefusalsHoldNoFileContentOrCredential(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		const config = "spec.kubeadmConfigSpec"
		twoPasswords := at(config+".users", []object{{"name": "root", "passwd": secretText, "passwdFrom": at("secret", object{"name": "a", "key": "b"})}})
		oneFile := func(content string) object {
			return inTemplate(at(config+".files", []object{{"path": "/etc/token", "content": content}}))
		}
		refusals := []string{
			f.newControlPlane(filesWithOnePath).refused(config+".files[1].path", "must be unique"),
			f.newControlPlane(twoPasswords).refused(config+".users[0]", "only one of passwd or passwdFrom"),
			f.newTemplate(name, inTemplate(filesWithOnePath)).refused(config+".files[1].path", "must be unique"),
		}
		f.newControlPlane().store()
		f.newTemplate(name, oneFile(secretText)).store()
		f.patch(templates, name, label("team", "a")).accepted()
		refusals = append(refusals,
			f.edit(filesWithOnePath).refused(config+".files[1].path", "must be unique"),
			f.patch(templates, name, oneFile(secretText+"-either")).refused("spec.template.spec", "immutable", "create a new"),
		)
		f.Expect(refusals).NotTo(ContainElement(ContainSubstring(secretText)))
		f.Expect(os.ReadFile(env.LogFile("keelson"))).NotTo(ContainSubstring(secretText))
	})
}

func TestV1Beta1RoundTripKeepsStrategyAndGates(t *testing.T) {
	t.Parallel()
	f := newFixture(t, v1beta2)
	settings := func() object {
		return merged(f.maxSurge(0), gate("RootlessControlPlane", true), gate("NodeLocalCRISocket", false))
	}
	f.newControlPlane(settings()).store()
	f.newTemplate(name, inTemplate(settings())).store()
	before := f.storedControlPlane()

	f.api = v1beta1
	seen := f.edit(label("through", v1beta1)).store()
	f.Expect(seen.GetAPIVersion()).To(HaveSuffix(v1beta1))
	f.Expect(merged(seen.Object, settings())).To(WithTransform(f.json, MatchJSON(f.json(seen.Object))))
	infrastructure, _, err := unstructured.NestedString(seen.Object, "spec", "machineTemplate", "infrastructureRef", "apiVersion")
	f.Expect(infrastructure, err).To(Equal(infrastructureGroup + "/v1beta2"))
	template := f.patch(templates, name, label("through", v1beta1)).store()
	f.Expect(merged(template.Object, inTemplate(settings()))).To(WithTransform(f.json, MatchJSON(f.json(template.Object))))

	after := f.storedControlPlane()
	f.Expect(after.Labels).To(HaveKey("through"))
	f.Expect(after.Spec).To(Equal(before.Spec))
	f.Expect(after.Generation).To(Equal(before.Generation))
}
