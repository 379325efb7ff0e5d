package webhooks

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/capi/scheme"
)

func TestEveryPathInTheManifestsIsServed(t *testing.T) {
	g, configured := NewWithT(t), map[string]bool{}
	files, err := filepath.Glob("../config/webhook/*.yaml")
	g.Expect(files, err).NotTo(BeEmpty())
	for _, file := range files {
		text, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		for _, match := range regexp.MustCompile(`path: (/[a-z0-9-]+)`).FindAllSubmatch(text, -1) {
			configured[string(match[1])] = true
		}
	}
	// controller-runtime derives these from their kinds.
	served := map[string]bool{
		"/validate-controlplane-cluster-x-k8s-io-v1beta2-kubeadmcontrolplane":         true,
		"/validate-controlplane-cluster-x-k8s-io-v1beta2-kubeadmcontrolplanetemplate": true,
		"/validate-keelson-cluster-x-k8s-io-v1alpha1-etcdpolicy":                      true,
		"/validate-keelson-cluster-x-k8s-io-v1alpha1-rolloutpolicy":                   true,
	}
	for path := range new(handlers).byPath(scheme.New()) {
		served[path] = true
	}
	g.Expect(served).To(Equal(configured))
}
