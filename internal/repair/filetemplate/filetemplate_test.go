package filetemplate_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/repair/filetemplate"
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

func TestATemplateRunsWithinTheLimits(t *testing.T) {
	for content, cause := range map[string]string{
		"{{ range 100000000000 }}{{ end }}":                                    "limit of 1s of processor time",
		`{{ $s := "hunter2" }}{{ range 40 }}{{ $s = print $s $s }}{{ end }}`:   "more than the limit of",
		`{{ $s := "hunter2" }}` + strings.Repeat("{{ $s = print $s $s }}", 40): "more than the limit of",
		`{{ "\\hunter2"` + strings.Repeat(" | js", 40) + " | len }}":           "more than the limit of",
	} {
		_, _, err := pin(t, content)
		NewWithT(t).Expect(err).To(MatchError(And(ContainSubstring("/templated"), ContainSubstring(cause), Not(ContainSubstring("hunter2")))))
	}
}

func TestTheLimitsHoldForAllFilesTogether(t *testing.T) {
	g := NewWithT(t)
	check := func(count int, text string) error {
		file := bootstrapv1.File{Path: "/many", ContentFormat: bootstrapv1.FileContentFormatTemplate}
		file.ContentFrom.Secret.Name = "one-secret"
		content := func(bootstrapv1.SecretFileSource) ([]byte, error) { return []byte(text), nil }
		return filetemplate.Check(t.Context(), "tenant", slices.Repeat([]bootstrapv1.File{file}, count), content, semver.Version{})
	}
	large := strings.Repeat("x", 600<<10)
	g.Expect(check(1, large)).To(Succeed())
	g.Expect(check(2, large)).To(MatchError(ContainSubstring("more than the 1 MiB")))
	g.Expect(check(200, large)).To(MatchError(ContainSubstring("limit of 4 MiB")))
	g.Expect(check(200, "{{ range 100000000000 }}{{ end }}")).To(MatchError(
		And(ContainSubstring("the 200 files"), ContainSubstring("limit of 1s"))))
}

func TestCheckRendersNothingTwice(t *testing.T) {
	g := NewWithT(t)
	// With its context ended, no child could start.
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	check := func(ctx context.Context, content string) error {
		files := []bootstrapv1.File{{Path: "/again", Content: content, ContentFormat: bootstrapv1.FileContentFormatTemplate}}
		return filetemplate.Check(ctx, "tenant", files, nil, semver.Version{})
	}
	g.Expect(check(ended, "{{ .controlPlane.version }}")).To(Succeed(), "a plain template needs no child")
	g.Expect(check(ended, "{{ range 3 }}{{ end }}")).To(MatchError(context.Canceled))
	for _, ctx := range []context.Context{t.Context(), ended} {
		g.Expect(check(ctx, "{{ range 3 }}{{ end }}")).To(Succeed())
		g.Expect(check(ctx, "{{ range 2000000 }}x{{ end }}")).To(HaveField("OverLimit", true))
	}
}
