package revision_test

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/revision"
)

func template(uid, apiVersion, image string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersion, "kind": "DevMachineTemplate", "spec": map[string]any{"image": image}}}
	object.SetUID(types.UID(uid))
	return object
}

func withDNS(tag string) revision.Revision {
	kcp := edited(func(spec *bootstrapv1.KubeadmConfigSpec) { spec.ClusterConfiguration.DNS.ImageTag = tag })
	return revision.Of(kcp).WithTemplate(template("first", "x/v1", "a"))
}

func nameIn(history revision.History, r revision.Revision) string {
	return history.Name(r, nil, revision.Admission{}).Name
}

func TestANameIsGivenToOneContent(t *testing.T) {
	g, first := NewWithT(t), withDNS("v1")
	history := revision.History{{Revision: first}}
	g.Expect(nameIn(history, first)).To(Equal("76d7748825"))

	second := history.Name(withDNS("v2"), nil, revision.Admission{})
	g.Expect(second.Name).To(MatchRegexp(`^76d7748825-[0-9a-f]{6}$`))
	g.Expect(nameIn(revision.History{{Revision: second}}, withDNS("v2"))).To(Equal(second.Name), "it keeps its name once the first is pruned")

	// The suffix is short enough to be had twice as well.
	squatter := withDNS("v3").WithName(second.Name)
	longest := nameIn(append(history, revision.Stored{Revision: squatter}), withDNS("v2"))
	g.Expect(longest).To(And(HavePrefix(second.Name), HaveLen(validation.LabelValueMaxLength)))
}

func TestTheRecordKeepsANameTakenWhenItsSecretIsLost(t *testing.T) {
	g, first := NewWithT(t), withDNS("v1")
	recorded := revision.Admission{Name: first.Name, Digest: first.Digest()}
	g.Expect(revision.History{}.Name(first, nil, recorded).Name).To(Equal(first.Name))
	g.Expect(revision.History{}.Name(withDNS("v2"), nil, recorded).Name).NotTo(Equal(first.Name))

	forged := revision.Admission{Name: first.Name, Digest: withDNS("v2").Digest()}
	g.Expect(revision.History{{Revision: first}}.Name(withDNS("v2"), nil, forged).Name).NotTo(Equal(first.Name))
}

func TestOnlyATemplateThatSomeoneChangedIsAChange(t *testing.T) {
	stored := withDNS("")
	for name, c := range map[string]struct {
		live    *unstructured.Unstructured
		changes bool
	}{
		"moved":                     {template("second", "x/v1", "a"), false},
		"converted by its provider": {template("first", "x/v2", "a, spelt anew"), false},
		"made again":                {template("second", "x/v1", "b"), true},
	} {
		g, spec := NewWithT(t), stored.WithTemplate(c.live)
		g.Expect(nameIn(revision.History{{Revision: stored}}, spec) != stored.Name).To(Equal(c.changes), name)
		g.Expect(len(revision.Changes(stored, spec)) > 0).To(Equal(c.changes), name)
		g.Expect(stored.Following(c.live).Digest() != spec.Digest()).To(Equal(c.changes), name)
	}
}

func TestARevisionOfAnEarlierReleaseTakesTheSettingsThatItFollowed(t *testing.T) {
	g, old := NewWithT(t), withDNS("")
	old.Known = revision.KnownSettings{}
	history := revision.History{{Revision: old}}.WithSettingsFilled(withDNS("v1"), nil)
	g.Expect(nameIn(history, withDNS("v1"))).To(Equal(old.Name))
	g.Expect(nameIn(history, withDNS("v2"))).NotTo(Equal(old.Name))

	upgrade := withDNS("v2").AtVersion("v1.34.3")
	machine := revision.Machine{Machine: &clusterv1.Machine{}, Config: &bootstrapv1.KubeadmConfig{Spec: withDNS("v1").KubeadmConfigSpec}}
	machine.SetAnnotations(map[string]string{v1alpha1.RevisionAnnotation: old.Name})
	waiting := revision.History{{Revision: old}}.WithSettingsFilled(upgrade, []revision.Machine{machine})
	g.Expect(waiting[0].Known.DNS).To(BeFalse(), "that release kept dns back with a version")
	g.Expect(nameIn(waiting, upgrade)).To(Equal(upgrade.Name), "what waited keeps its name")
	g.Expect(nameIn(waiting, withDNS("v1"))).To(Equal(old.Name), "the whole upgrade is taken back")
	g.Expect(nameIn(waiting, withDNS("v2"))).NotTo(Equal(old.Name), "only its version is taken back")
}

func TestASnapshotOfAnEarlierReleaseTakesTheAdmittedSettings(t *testing.T) {
	g, admitted, snapshot := NewWithT(t), withDNS("v1"), withDNS("")
	snapshot.Known = revision.KnownSettings{}
	restored := revision.History{{Revision: admitted}}.Restorable(snapshot, admitted)
	g.Expect(restored.Digest()).To(Equal(admitted.Digest()))
	g.Expect(restored.Known).To(Equal(admitted.Known))
}

func TestACopyOfAnEarlierReleaseFollowsNoOtherContent(t *testing.T) {
	g, stored := NewWithT(t), withDNS("")
	stored.TemplateSource = revision.TemplateSource{}
	g.Expect(stored.Following(template("second", "x/v1", "b")).Digest()).To(Equal(stored.Digest()))
	g.Expect(stored.Following(template("first", "x/v2", "a, spelt anew")).Digest()).NotTo(Equal(stored.Digest()))
}

func TestANameShowsASettingThatIsAddedToAPendingChange(t *testing.T) {
	g, history := NewWithT(t), revision.History{{Revision: withDNS("v1")}}
	reviewed := withDNS("v1").AtVersion("v1.34.3")
	g.Expect(nameIn(history, reviewed)).To(Equal(reviewed.Name))
	g.Expect(nameIn(history, withDNS("v2").AtVersion("v1.34.3"))).To(HavePrefix(reviewed.Name + "-"))
	g.Expect(nameIn(history, reviewed.WithTemplate(template("second", "x/v1", "b")))).To(HavePrefix(reviewed.Name + "-"))
}
