package main

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestRepositoryNamesTheImage(t *testing.T) {
	g := NewWithT(t)
	r, err := newRelease("../..", t.TempDir(), "v0.1.0", "registry.example.com/keelson")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(r.writeRepository()).To(Succeed())
	g.Expect(filepath.Join(r.out, "control-plane-keelson/v0.1.0/metadata.yaml")).To(BeARegularFile())
	g.Expect(os.ReadFile(filepath.Join(r.dir(), "control-plane-components.yaml"))).To(ContainSubstring("image: registry.example.com/keelson:v0.1.0\n"))
}

func TestBadSettingsNameTheVariable(t *testing.T) {
	for want, c := range map[string]struct{ version, image string }{
		"VERSION \"0.1\"":   {"0.1", "registry.example.com/keelson"},
		"IMAGE \"keelson\"": {"v0.1.0", "keelson"},
		"add 9.0 to":        {"v9.0.0", "registry.example.com/keelson"},
	} {
		r, err := newRelease("../..", t.TempDir(), c.version, c.image)
		if err == nil {
			err = r.writeRepository()
		}
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)))
	}
}
