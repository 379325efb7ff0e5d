package admission_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/blang/semver/v4"
	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/rules/versions"
	"github.com/keelson/keelson/test/lab"
)

// kubeadmConfig states all that kubeadm would otherwise look up on the machine or the network.
const kubeadmConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.1}
nodeRegistration: {name: node, criSocket: "unix:///unused.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %s
featureGates: {%s: true}
`

// listedGate matches a gate and its stage in the help for --feature-gates. A stable gate has no stage.
var listedGate = regexp.MustCompile(`(\w+)=true\|false \((?:(\w+) - )?default=`)

func TestGateTableMatchesRealKubeadm(t *testing.T) {
	t.Parallel()
	for _, release := range []string{lab.OldVersion, lab.NewVersion} {
		t.Run(release, func(t *testing.T) {
			g := NewWithT(t)
			dir, err := env.BinDir(t.Context(), release)
			g.Expect(err).NotTo(HaveOccurred())
			kubeadm, minor := filepath.Join(dir, "kubeadm"), versions.MinorOf(semver.MustParse(release[1:]))

			for _, gate := range append(versions.KubeadmGates(), "rootlesscontrolplane", "SidecarContainers") {
				file := filepath.Join(t.TempDir(), "kubeadm.yaml")
				g.Expect(os.WriteFile(file, fmt.Appendf(nil, kubeadmConfig, release, gate), 0o600)).To(Succeed())
				out, err := exec.CommandContext(t.Context(), kubeadm, "config", "validate", "--config", file).CombinedOutput()
				if versions.JudgeGate(gate, true, minor).Refused {
					g.Expect(string(out)).To(ContainSubstring(gate + " is not a valid feature name"))
				} else {
					g.Expect(err).NotTo(HaveOccurred(), "%s: %s", gate, out)
				}
			}

			help, err := exec.CommandContext(t.Context(), kubeadm, "init", "--help").Output()
			g.Expect(err).NotTo(HaveOccurred())
			listed := listedGate.FindAllStringSubmatch(string(help), -1)
			g.Expect(listed).NotTo(BeEmpty())
			for _, match := range listed {
				gate, stage := match[1], match[2]
				verdict := versions.JudgeGate(gate, false, minor)
				g.Expect(verdict.Refused).To(BeFalse(), verdict.Message)
				switch stage {
				case "":
					g.Expect(verdict.Message).To(ContainSubstring("locked"), gate)
				case "DEPRECATED":
					g.Expect(verdict.Message).To(ContainSubstring("deprecated"), gate)
				default:
					g.Expect(verdict.Message).To(BeEmpty(), gate)
				}
			}
		})
	}
}
