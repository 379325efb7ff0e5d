package doctor

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAdviceOnAnnotations(t *testing.T) {
	for key, want := range map[string]string{
		"keelson.cluster.x-k8s.io/hold":              "",
		"keelson.cluster.x-k8s.io/holds":             "did you mean keelson.cluster.x-k8s.io/hold?",
		"keelson.io/hold":                            "did you mean keelson.cluster.x-k8s.io/hold?",
		"kelson.cluster.x-k8s.io/allow-flag":         "did you mean keelson.cluster.x-k8s.io/allow-flags?",
		"keelson.cluster.x-k8s.io/approved-revision": "it belongs on the control plane",
		"keelson.cluster.x-k8s.io/anything":          "remove it",
		"cluster.x-k8s.io/paused":                    "",
		"example.com/hold":                           "",
	} {
		NewWithT(t).Expect(adviceOn(key, "Cluster")).To(Equal(want), key)
	}
}

func TestALabelThatNearlyMatches(t *testing.T) {
	selector := metav1.LabelSelector{MatchLabels: map[string]string{"env": "production"}}
	for value, want := range map[string]string{"prodution": "env=production", "prod": "env=production", "production": "", "staging": "", "": ""} {
		_, wanted := nearMiss(map[string]string{"env": value}, selector)
		NewWithT(t).Expect(wanted).To(Equal(want), value)
	}
}
