package filetemplate_test

import (
	"testing"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/filetemplate"
)

func pin(t *testing.T, content string) ([]bootstrapv1.File, filetemplate.Rendered, error) {
	config := &bootstrapv1.KubeadmConfig{}
	config.Spec.Files = []bootstrapv1.File{
		{Path: "/raw", Content: "{{ v1.local_hostname }}"},
		{Path: "/templated", Permissions: "0600", Content: content, ContentFormat: bootstrapv1.FileContentFormatTemplate},
	}
	rendered, err := filetemplate.Pin(t.Context(), nil, config, semver.MustParse("1.33.4+vendor.1"))
	return config.Spec.Files, rendered, err
}

func TestOnlyTemplatedFilesArePinned(t *testing.T) {
	g := NewWithT(t)
	files, rendered, err := pin(t, "{{ with .controlPlane }}is {{ .version }}{{ end }}\r\n")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(files[0]).To(Equal(bootstrapv1.File{Path: "/raw", Content: "{{ v1.local_hostname }}"}))
	g.Expect(files[1]).To(And(HaveField("Permissions", "0600"), HaveField("Content", ""), Not(Satisfy(filetemplate.IsTemplate))))
	g.Expect(string(rendered[files[1].ContentFrom.Secret.Key])).To(Equal("is v1.33.4+vendor.1\r\n"))
}

func TestABadTemplateIsNamedAndNotQuoted(t *testing.T) {
	for content, cause := range map[string]string{
		"{{ hunter2 }}":                          "no valid Go template",
		"{{ .controlPlane.version.hunter2 }}":    "no valid Go template",
		"{{ range 1000000000 }}hunter2{{ end }}": "more than the 1 MiB",
	} {
		_, _, err := pin(t, content)
		NewWithT(t).Expect(err).To(MatchError(And(ContainSubstring("/templated"), ContainSubstring(cause), Not(ContainSubstring("hunter2")))))
	}
}
