package components_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/internal/rules/components"
)

// atEveryPlace returns specs that give one content to every reader.
func atEveryPlace(t testing.TB) func(content string) []components.Spec {
	uses := [][2]string{
		{patchesDir, "/etc/patches/etcd+merge.yaml"}, {patchesDir, "/etc/patches/kubeletconfiguration.yaml"},
		{patchesDir, "/etc/patches/kubeletconfiguration+json.yaml"}, {"{}", "/etc/default/kubelet"},
	}
	for _, place := range places {
		uses = append(uses, [2]string{place.config, place.path})
	}
	configs := make([]bootstrapv1.KubeadmConfigSpec, len(uses))
	for i, use := range uses {
		NewWithT(t).Expect(yaml.Unmarshal([]byte(use[0]), &configs[i])).To(Succeed())
	}
	return func(content string) (specs []components.Spec) {
		for i, config := range configs {
			config.Files = []bootstrapv1.File{{Path: uses[i][1], Content: content}}
			specs = append(specs, components.Spec{Config: &config, Version: semver.MustParse("1.34.3")})
		}
		return specs
	}
}

// FuzzFiles gives each input to every reader. None may panic, and none may repeat the samples' private word.
func FuzzFiles(f *testing.F) {
	for name := range places {
		f.Add(sample(f, name))
	}
	f.Add("KUBELET_EXTRA_ARGS='--node-labels=hush=hush --feature-gates=hush=true --config=/hush'\n{% raw %}${#hush}{% endraw %}{{ hush }}")
	specsFor := atEveryPlace(f)
	f.Fuzz(func(t *testing.T, content string) {
		for _, s := range specsFor(content) {
			for _, found := range components.Judge(s, components.Facts{}) {
				if strings.Contains(found.String(), private) {
					t.Fatalf("a message quotes the file: %s", found)
				}
			}
		}
	})
}

// BenchmarkFiles has the usual spec, and those that cost each reader the most.
func BenchmarkFiles(b *testing.B) {
	const size = 250 << 10
	numbered := func(form string, bytes int) string {
		var text strings.Builder
		for i := 0; text.Len() < bytes; i++ {
			fmt.Fprintf(&text, form, i)
		}
		return text.String()
	}
	for name, content := range map[string]string{
		"usual":      sample(b, "audit"),
		"rules":      sample(b, "audit") + numbered("- {level: None, users: [u%d]}\n", size),
		"resources":  sample(b, "encryption") + numbered("- {resources: [r%d], providers: [{identity: {}}]}\n", size),
		"expression": sample(b, "authentication", "== true", strings.Repeat("|| (a ? [b] : {c: d}).e(f)", 1200)),
		"plugins":    sample(b, "admission") + numbered("- {name: p%d, path: a}\n", size),
		"mounts":     sample(b, "kube-apiserver+strategic") + numbered("  - name: v%d\n", 31<<10),
		"operations": numbered("- {op: add, path: /spec/containers/0/command/-, value: --f%d}\n", 31<<10),
		"gates":      "featureGates:\n" + numbered("  Gate%d: true\n", 31<<10),
		"braces":     strings.Repeat("{{ a }}{% raw %}{% endraw %}", size/28),
		"aliases":    "a: &a [" + strings.Repeat("b,", 10_000) + "]\nc: [" + strings.Repeat("*a,", 10_000) + "]",
	} {
		specs := atEveryPlace(b)(content)
		b.Run(name, func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				for _, s := range specs {
					began := time.Now()
					components.Judge(s, components.Facts{})
					slowest = max(slowest, time.Since(began))
				}
			}
			b.ReportMetric(float64(slowest.Microseconds())/1000, "slowest-ms")
		})
	}
}
