package revision_test

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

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
	history := revision.History{{Revision: old}}.WithSettingsFilled(withDNS("v1"))
	g.Expect(nameIn(history, withDNS("v1"))).To(Equal(old.Name))
	g.Expect(nameIn(history, withDNS("v2"))).NotTo(Equal(old.Name))

	upgrade := withDNS("v2").AtVersion("v1.34.3")
	waiting := revision.History{{Revision: old}}.WithSettingsFilled(upgrade)
	g.Expect(waiting[0].Known.DNS).To(BeFalse(), "that release kept dns back with a version")
}
