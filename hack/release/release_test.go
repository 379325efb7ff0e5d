package main

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestRepositoryNamesTheImage(t *testing.T) {
	g := NewWithT(t)
	r, err := newRelease("../..", t.TempDir(), "v0.1.0", "registry.example.com/keelson", "linux/amd64")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(r.writeRepository()).To(Succeed())
	g.Expect(filepath.Join(r.out, "control-plane-keelson/v0.1.0/metadata.yaml")).To(BeARegularFile())
	g.Expect(os.ReadFile(filepath.Join(r.dir(), "control-plane-components.yaml"))).To(ContainSubstring("image: registry.example.com/keelson:v0.1.0\n"))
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
