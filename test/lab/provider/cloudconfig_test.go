package provider

import (
	"testing"

	"github.com/onsi/gomega"

	"github.com/keelson/keelson/test/lab/guest"
)

func TestCloudConfigBecomesFilesAndOneScript(t *testing.T) {
	gomega.NewWithT(t).Expect(parseCloudConfig([]byte(`#cloud-config
write_files:
- {path: /etc/plain, content: text, permissions: '0600', append: true}
- {path: /etc/encoded, content: dGV4dA==, encoding: base64}
runcmd: [second, third]
bootcmd: [first]
`))).To(gomega.Equal(guest.Bootstrap{
		Files: []guest.File{
			{Path: "/etc/plain", Content: []byte("text"), Mode: 0o600, Append: true},
			{Path: "/etc/encoded", Content: []byte("text"), Mode: 0o644},
		},
		Script: "first\nsecond\nthird",
	}))
}

func TestBadFileContentNamesTheFile(t *testing.T) {
	_, err := parseCloudConfig([]byte(`write_files: [{path: /etc/packed, content: dGV4dA==, encoding: gzip+base64}]`))
	gomega.NewWithT(t).Expect(err).To(gomega.MatchError(gomega.ContainSubstring("gzip+base64 content of /etc/packed")))
}
