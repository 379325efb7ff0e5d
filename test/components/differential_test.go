//go:build linux

// Package components_test holds package components to what the real programs answer.
package components_test

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/rules/components"
	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/lab/tools"
)

var (
	seed     = flag.Uint64("seed", 1, "chooses the inputs")
	perKind  = flag.Int("inputs", 40, "how many inputs of each kind to give to each release")
	only     = flag.String("kind", "", "a part of the name of the kinds to try")
	packaged = flag.Bool("packaged", false, "ask the Kubernetes minors that have packages, and so build none")
)

// input is one setting, as the judge sees it, and the way to ask the real program about it.
type input struct {
	text   string
	config bootstrapv1.KubeadmConfigSpec
	taken  func() bool
}

// kinds has a generator for each kind of input. Of a complete kind the judge must miss nothing.
var kinds = []struct {
	name     string
	generate func(*generator) input
	complete bool
}{
	{"flag name", (*generator).flagName, true},
	{"flag value", (*generator).flagValue, false},
	{"etcd flag", (*generator).etcdFlag, false},
	{"feature gate", (*generator).gate, false},
	{"admission plugin", (*generator).plugin, true},
	{"node label", (*generator).label, true},
	{"SAN", (*generator).altName, true},
	{"kubeadm field", (*generator).kubeadmField, false},
	{"kubeadm phase", (*generator).phase, false},
	{"cloud-config", (*generator).cloudConfig, false},
	{"choice", (*generator).choice, false},
	{"file of the API server", (*generator).apiServerFile, false},
	{"file of the scheduler", (*generator).schedulerFile, false},
	{"file of the kubelet", (*generator).kubeletFile, false},
	{"file that patches", (*generator).patch, false},
	{"file with braces", (*generator).jinja, false},
	{"combination of flags", (*generator).combination, false},
}

// TestJudgeAgainstRealPrograms fails on any refusal of an input that the program takes, and counts the misses.
func TestJudgeAgainstRealPrograms(t *testing.T) {
	box, err := tools.New(os.Stderr)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	labEtcd, err := box.Module(t.Context(), tools.EtcdModule)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	type pair struct{ kubernetes, etcd string }
	releases := []pair{{lab.PreviousVersion, labEtcd.Version}, {lab.LatestVersion, "v3.7.5"}}
	if *packaged {
		releases = []pair{{lab.OldVersion, tools.OldEtcd}, {lab.NewVersion, labEtcd.Version}}
	}
	for i, release := range releases {
		t.Run(release.kubernetes, func(t *testing.T) {
			t.Parallel()
			gen := newGenerator(t, box, release.kubernetes, release.etcd, rand.New(rand.NewPCG(*seed, uint64(i))))
			var report strings.Builder
			table := tabwriter.NewWriter(&report, 0, 0, 2, ' ', 0)
			row := func(format string, args ...any) { gen.must(fmt.Fprintf(table, format+"\n", args...)) }
			row("KIND\tINPUTS\tREJECTED\tMISSED")
			for _, kind := range kinds {
				if !strings.Contains(kind.name, *only) {
					continue
				}
				inputs := map[string]input{}
				for tries := 0; len(inputs) < *perKind && tries < *perKind*10; tries++ {
					next := kind.generate(gen)
					inputs[next.text] = next
				}
				rejected, missed := compare(t, gen.version, inputs)
				row("%s\t%d\t%d\t%d", kind.name, len(inputs), rejected, len(missed))
				if rejected == 0 || rejected == len(inputs) {
					t.Errorf("%s: the programs rejected %d of %d inputs, which compares nothing", kind.name, rejected, len(inputs))
				}
				for _, text := range missed {
					t.Logf("missed: %s", text)
				}
				if kind.complete && len(missed) > 0 {
					t.Errorf("%s: the judge missed %d", kind.name, len(missed))
				}
			}
			gen.must(0, table.Flush())
			t.Logf("seed %d\n%s", *seed, &report)
		})
	}
}

func compare(t *testing.T, version semver.Version, inputs map[string]input) (rejected int, missed []string) {
	for _, text := range slices.Sorted(maps.Keys(inputs)) {
		in := inputs[text]
		refusals := components.Refusals(components.Judge(components.Spec{Config: &in.config, Version: version}, components.Facts{}))
		switch taken := in.taken(); {
		case taken && len(refusals) > 0:
			t.Errorf("false refusal of %s: %s", text, refusals[0])
		case !taken && len(refusals) == 0:
			rejected, missed = rejected+1, append(missed, text)
		case !taken:
			rejected++
		}
	}
	return rejected, missed
}
