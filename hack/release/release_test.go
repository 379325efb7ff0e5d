package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"
)

func TestRepositoryNamesTheImage(t *testing.T) {
	g := NewWithT(t)
	r, err := newRelease("../..", t.TempDir(), "v0.1.0", "registry.example.com/keelson", "linux/amd64")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(r.writeRepository()).To(Succeed())
	g.Expect(filepath.Join(r.out, "control-plane-keelson/v0.1.0/metadata.yaml")).To(BeARegularFile())
	g.Expect(os.ReadFile(filepath.Join(r.dir(), "control-plane-components.yaml"))).To(ContainSubstring("image: registry.example.com/keelson:v0.1.0\n"))
}

type component struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct{ PolicyName string }
}

// releasedComponents returns them in the order in which they are installed.
func releasedComponents(t *testing.T) (objects []component) {
	g := NewWithT(t)
	r, err := newRelease("../..", t.TempDir(), "v0.1.0", "registry.example.com/keelson", "linux/amd64")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(r.writeRepository()).To(Succeed())
	components, err := os.ReadFile(filepath.Join(r.dir(), "control-plane-components.yaml"))
	g.Expect(err).NotTo(HaveOccurred())
	for document := range strings.SplitSeq(string(components), "\n---\n") {
		var object component
		g.Expect(yaml.Unmarshal([]byte(document), &object)).To(Succeed())
		objects = append(objects, object)
	}
	return objects
}

func TestTheManagerIsInstalledAfterItsRights(t *testing.T) {
	objects := releasedComponents(t)
	manager := slices.IndexFunc(objects, func(object component) bool { return object.Kind == "Deployment" })
	needed := HaveField("Kind", MatchRegexp("Role|ServiceAccount|CustomResourceDefinition"))
	NewWithT(t).Expect(objects[manager:]).NotTo(ContainElement(needed))
}

// A binding whose policy does not exist is no error to the API server: the rule is just not applied.
func TestEachAdmissionPolicyIsBoundUnderItsReleasedName(t *testing.T) {
	g := NewWithT(t)
	var policies, bound []string
	for _, object := range releasedComponents(t) {
		switch object.Kind {
		case "ValidatingAdmissionPolicy":
			policies = append(policies, object.Metadata.Name)
		case "ValidatingAdmissionPolicyBinding":
			bound = append(bound, object.Spec.PolicyName)
		}
	}
	g.Expect(policies).To(HaveEach(HavePrefix("keelson-")))
	g.Expect(bound).To(ConsistOf(policies))
}

func TestBadSettingsNameTheVariable(t *testing.T) {
	const image = "registry.example.com/keelson"
	for want, c := range map[string]struct{ version, image, platforms string }{
		`VERSION "0.1"`:            {"0.1", image, "linux/amd64"},
		`IMAGE "keelson"`:          {"v0.1.0", "keelson", "linux/amd64"},
		`PLATFORMS "linux"`:        {"v0.1.0", image, "linux"},
		`PLATFORMS "darwin/arm64"`: {"v0.1.0", image, "darwin/arm64"},
		"add 9.0 to":               {"v9.0.0", image, "linux/amd64"},
	} {
		r, err := newRelease("../..", t.TempDir(), c.version, c.image, c.platforms)
		if err == nil {
			err = r.writeRepository()
		}
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)))
	}
}
