package versions_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/rules/versions"
)

func TestGateLifetimes(t *testing.T) {
	// One letter for each minor from 1.28 to 1.37: not yet known (-), free (f), deprecated (d), locked (l), removed (x).
	for gate, states := range map[string]string{
		"ControlPlaneKubeletLocalMode":     "---fffflxx",
		"EtcdLearnerMode":                  "fffflxxxxx",
		"IPv6DualStack":                    "xxxxxxxxxx",
		"NodeLocalCRISocket":               "----fffflx",
		"PublicKeysECDSA":                  "fddddddddx",
		"RootlessControlPlane":             "ffffffffff",
		"UnversionedKubeletConfigMap":      "xxxxxxxxxx",
		"UpgradeAddonsBeforeControlPlane":  "dddxxxxxxx",
		"WaitForAllControlPlaneComponents": "--fffflxxx",
	} {
		var got strings.Builder
		for n := uint64(28); n <= 37; n++ {
			switch verdict := versions.JudgeGate(gate, false, minor(n)); {
			case verdict.Refused && strings.Contains(verdict.Message, "added"):
				got.WriteString("-")
			case verdict.Refused && strings.Contains(verdict.Message, "removed"):
				got.WriteString("x")
			case !verdict.Refused && strings.Contains(verdict.Message, "deprecated"):
				got.WriteString("d")
			case !verdict.Refused && strings.Contains(verdict.Message, "locked"):
				got.WriteString("l")
			case verdict == versions.GateVerdict{}:
				got.WriteString("f")
			}
		}
		NewWithT(t).Expect(got.String()).To(Equal(states), gate)
	}
}

func TestGateVerdictsNameTheFix(t *testing.T) {
	for name, tc := range map[string]struct {
		gate    string
		kubeadm uint64
		refused bool
		message string
	}{
		"misspelt":              {"RootlesControlPlan", 33, true, `did you mean "RootlessControlPlane"`},
		"wrong case":            {"publickeysecdsa", 33, true, `did you mean "PublicKeysECDSA"`},
		"component's":           {"InPlacePodVerticalScaling", 33, true, "extraArgs"},
		"control characters":    {"a\nb", 33, true, `"a\nb"`},
		"removed":               {"EtcdLearnerMode", 34, true, "in 1.33"},
		"locked at its default": {"EtcdLearnerMode", 32, false, ""},
		"known, past the table": {"RootlessControlPlane", 38, false, "up to 1.37"},
		"new, past the table":   {"SomethingNew", 38, false, "up to 1.37"},
		"typo, past the table":  {"RootlesControlPlane", 38, true, "did you mean"},
		"gone, past the table":  {"PublicKeysECDSA", 38, true, "in 1.37"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			verdict := versions.JudgeGate(tc.gate, true, minor(tc.kubeadm))
			g.Expect(verdict.Refused).To(Equal(tc.refused))
			g.Expect(verdict.Message).To(ContainSubstring(tc.message))
			g.Expect(verdict.Message == "").To(Equal(tc.message == ""))
		})
	}
}

func TestGateNameNeedsNoVersion(t *testing.T) {
	g := NewWithT(t)
	g.Expect(versions.JudgeGateName("EtcdLearnerMode")).To(BeZero())
	g.Expect(versions.JudgeGateName("EtcdLernerMode").Refused).To(BeTrue())
}
