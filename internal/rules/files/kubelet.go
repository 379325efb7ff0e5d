package files

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	kubeletv1 "k8s.io/kubelet/config/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/keelson/keelson/internal/rules/versions"
)

// Kubelet is a KubeletConfiguration.
type Kubelet = kubeletv1.KubeletConfiguration

// KubeletFile decodes a whole configuration. That is nil if the kubelet would find none.
func KubeletFile(content []byte, minor versions.Minor) (Verdict, *Kubelet) {
	v, config := verdictAt(minor), &Kubelet{}
	f := format{kind: "KubeletConfiguration", versions: map[string]uint64{"kubelet.config.k8s.io/v1beta1": 0}, strictSince: never}
	if !v.decode(content, f, config) {
		return v, nil
	}
	return v, config
}

// KubeletRule is one thing that the kubelet asks of its settings. Its own validation cannot be imported.
type KubeletRule struct {
	// Field is the one at fault, and Flags are those that would outweigh a field that the rule reads.
	Field string
	Flags []string
	// Text gives the cause and the way out, after the field's name.
	Text     string
	IsBroken func(*Kubelet) bool
}

func noneOf[T ~string](value T, known ...T) bool {
	return value != "" && !slices.Contains(known, value)
}

func choice(field, flag string, value func(*Kubelet) string, known ...string) KubeletRule {
	return KubeletRule{field, []string{flag}, "is not known: write one of " + strings.Join(known, ", "), func(k *Kubelet) bool {
		return noneOf(value(k), known...)
	}}
}

func reservation(field, flag string, value func(*Kubelet) map[string]string) KubeletRule {
	const text = "has an entry that is no quantity of cpu, memory, ephemeral-storage or pid: write such as memory: 1Gi"
	return KubeletRule{field, []string{flag}, text, func(k *Kubelet) bool {
		for name, amount := range value(k) {
			if noneOf(name, "cpu", "memory", "ephemeral-storage", "pid") || !isQuantity(amount) {
				return true
			}
		}
		return false
	}}
}

// hugeExponent matches a quantity that would take long to work out.
var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

func isQuantity(text string) bool {
	if hugeExponent.MatchString(text) {
		return true
	}
	_, err := resource.ParseQuantity(text)
	return err == nil
}

// KubeletRules hold in every minor that Keelson knows.
var KubeletRules = []KubeletRule{
	choice("cpuManagerPolicy", "cpu-manager-policy", func(k *Kubelet) string { return k.CPUManagerPolicy }, "none", "static"),
	choice("memoryManagerPolicy", "memory-manager-policy", func(k *Kubelet) string { return k.MemoryManagerPolicy }, "None", "Static"),
	choice("cgroupDriver", "cgroup-driver", func(k *Kubelet) string { return k.CgroupDriver }, "systemd", "cgroupfs"),
	choice("hairpinMode", "hairpin-mode", func(k *Kubelet) string { return k.HairpinMode }, "promiscuous-bridge", "hairpin-veth", "none"),
	choice("topologyManagerScope", "topology-manager-scope", func(k *Kubelet) string { return k.TopologyManagerScope }, "container", "pod"),
	choice("topologyManagerPolicy", "topology-manager-policy", func(k *Kubelet) string { return k.TopologyManagerPolicy },
		"none", "best-effort", "restricted", "single-numa-node"),
	reservation("kubeReserved", "kube-reserved", func(k *Kubelet) map[string]string { return k.KubeReserved }),
	reservation("systemReserved", "system-reserved", func(k *Kubelet) map[string]string { return k.SystemReserved }),
	{"cpuManagerPolicy", []string{"reserved-cpus", "kube-reserved", "system-reserved"},
		"is static, and no CPU is reserved: set reservedSystemCPUs, or a cpu in kubeReserved", func(k *Kubelet) bool {
			return k.CPUManagerPolicy == "static" && k.ReservedSystemCPUs == "" && k.KubeReserved["cpu"] == "" && k.SystemReserved["cpu"] == ""
		}},
	{"memoryManagerPolicy", []string{"memory-manager-policy", "reserved-memory"},
		"is Static, and no memory is reserved: set reservedMemory", func(k *Kubelet) bool {
			return k.MemoryManagerPolicy == "Static" && len(k.ReservedMemory) == 0
		}},
	{"imageGC", []string{"image-gc-high-threshold", "image-gc-low-threshold"},
		"has thresholds out of order: keep imageGCLowThresholdPercent, 80 by default, below the high one, 85 by default and 100 at most",
		func(k *Kubelet) bool {
			low, high := ptr.Deref(k.ImageGCLowThresholdPercent, 80), ptr.Deref(k.ImageGCHighThresholdPercent, 85)
			return low < 0 || low >= high || high > 100
		}},
	{"maxParallelImagePulls", []string{"serialize-image-pulls"},
		"is below 1, or above it while pulls are serialized: set serializeImagePulls to false", func(k *Kubelet) bool {
			pulls := ptr.Deref(k.MaxParallelImagePulls, 1)
			return pulls < 1 || (pulls > 1 && ptr.Deref(k.SerializeImagePulls, false))
		}},
	{"shutdownGracePeriodCriticalPods", nil, "is longer than shutdownGracePeriod, of which it is a part: raise that", func(k *Kubelet) bool {
		return k.ShutdownGracePeriodCriticalPods.Duration > k.ShutdownGracePeriod.Duration && ptr.Deref(gate(k, "GracefulNodeShutdown"), true)
	}},
	{"enforceNodeAllocatable", []string{"enforce-node-allocatable", "kube-reserved-cgroup", "system-reserved-cgroup"},
		"names a reservation that has no cgroup: set kubeReservedCgroup or systemReservedCgroup", func(k *Kubelet) bool {
			return (slices.Contains(k.EnforceNodeAllocatable, "kube-reserved") && k.KubeReservedCgroup == "") ||
				(slices.Contains(k.EnforceNodeAllocatable, "system-reserved") && k.SystemReservedCgroup == "")
		}},
	{"evictionSoft", []string{"eviction-soft", "eviction-soft-grace-period"},
		"has a signal with no grace period: add it to evictionSoftGracePeriod", func(k *Kubelet) bool {
			for signal, threshold := range k.EvictionSoft {
				if k.EvictionSoftGracePeriod[signal] == "" && threshold != "0%" && threshold != "100%" {
					return true
				}
			}
			return false
		}},
	{"staticPodPath", []string{"pod-manifest-path"},
		"is not set, so it would run no control plane: set it to /etc/kubernetes/manifests",
		func(k *Kubelet) bool { return k.StaticPodPath == "" }},
}

func gate(k *Kubelet, name string) *bool {
	if enabled, isSet := k.FeatureGates[name]; isSet {
		return &enabled
	}
	return nil
}

// GatedField is a setting that needs a feature gate.
type GatedField struct {
	Field, Gate string
	// first and last are the minors in which the gate is known to be off by default.
	first, last uint64
	isUsed      func(*Kubelet) bool
}

// LacksGate reports whether a configuration uses the field while its gate is off.
func (f GatedField) LacksGate(k *Kubelet, minor versions.Minor) bool {
	return f.isUsed(k) && !ptr.Deref(gate(k, f.Gate), minor.Minor < f.first || minor.Minor > f.last)
}

// GatedFields leaves out those of gates that are still new, whose defaults may change in any release.
var GatedFields = []GatedField{
	{"cpuCFSQuotaPeriod", "CustomCPUCFSQuotaPeriod", 29, 34, func(k *Kubelet) bool {
		return k.CPUCFSQuotaPeriod != nil && k.CPUCFSQuotaPeriod.Duration != 100*time.Millisecond
	}},
	{"enableSystemLogQuery", "NodeLogQuery", 29, 34, func(k *Kubelet) bool { return ptr.Deref(k.EnableSystemLogQuery, false) }},
	{"imageMaximumGCAge", "ImageMaximumGCAge", 29, 29, func(k *Kubelet) bool { return k.ImageMaximumGCAge.Duration != 0 }},
	{"memorySwap", "NodeSwap", 29, 29, func(k *Kubelet) bool { return k.MemorySwap.SwapBehavior != "" }},
	{"crashLoopBackOff", "KubeletCrashLoopBackOffMax", 32, 34, func(k *Kubelet) bool {
		return k.CrashLoopBackOff.MaxContainerRestartPeriod != nil
	}},
	{"imagePullCredentialsVerificationPolicy", "KubeletEnsureSecretPulledImages", 33, 34, func(k *Kubelet) bool {
		return k.ImagePullCredentialsVerificationPolicy != ""
	}},
	{"shutdownGracePeriod", "GracefulNodeShutdown", never, never, func(k *Kubelet) bool { return k.ShutdownGracePeriod.Duration > 0 }},
	{"serverTLSBootstrap", "RotateKubeletServerCertificate", never, never, func(k *Kubelet) bool { return k.ServerTLSBootstrap }},
}

var extraArgsLine = regexp.MustCompile(`(?m)^[ \t]*KUBELET_EXTRA_ARGS[ \t]*=(.*)$`)

// KubeletArguments returns the words that systemd takes from the kubelet's environment file. It returns none if they have quotes inside.
func KubeletArguments(content []byte) []string {
	joined := strings.NewReplacer("\\\r\n", "", "\\\n", "").Replace(string(content))
	lines := extraArgsLine.FindAllStringSubmatch(joined, -1)
	if len(lines) == 0 {
		return nil
	}
	value := strings.TrimSpace(lines[len(lines)-1][1])
	if len(value) > 1 && value[0] == value[len(value)-1] && strings.ContainsAny(value[:1], `"'`) {
		value = value[1 : len(value)-1]
	}
	if strings.ContainsAny(value, `"'\`) {
		return nil
	}
	return strings.Fields(value)
}
