package versions

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// lifetime has the minors of Kubernetes 1 in which a kubeadm gate changed. Zero means that it has not,
// or for added, that the gate is older than the table.
type lifetime struct{ added, deprecated, lockedOn, removed uint64 }

// newestKubeadm is the last minor that kubeadmGates describes.
var newestKubeadm = Minor{1, 37}

var kubeadmGates = map[string]lifetime{
	"ControlPlaneKubeletLocalMode":     {added: 31, lockedOn: 35, removed: 36},
	"EtcdLearnerMode":                  {lockedOn: 32, removed: 33},
	"IPv6DualStack":                    {removed: 24},
	"NodeLocalCRISocket":               {added: 32, lockedOn: 36, removed: 37},
	"PublicKeysECDSA":                  {deprecated: 29, removed: 37},
	"RootlessControlPlane":             {},
	"UnversionedKubeletConfigMap":      {removed: 26},
	"UpgradeAddonsBeforeControlPlane":  {added: 28, deprecated: 28, removed: 31},
	"WaitForAllControlPlaneComponents": {added: 30, lockedOn: 34, removed: 35},
}

// maxTypos is how many edits away from a gate's name a misspelling may be.
const maxTypos = 3

const componentHint = `a gate of a Kubernetes component belongs in the "feature-gates" entry of extraArgs ` +
	"(apiServer, controllerManager, scheduler) or kubeletExtraArgs"

// GateVerdict is the answer to one kubeadm feature gate. The zero value accepts it without a word.
type GateVerdict struct {
	Refused bool
	// Message names the cause and the way out. It is a warning unless Refused is set.
	Message string
}

// KubeadmGates returns the name of every gate in the table, sorted.
func KubeadmGates() []string {
	return slices.Sorted(maps.Keys(kubeadmGates))
}

// JudgeGateName applies the checks that need no version: some kubeadm must know the name.
func JudgeGateName(name string) GateVerdict {
	if _, known := kubeadmGates[name]; known {
		return GateVerdict{}
	}
	if meant := nearestGate(name); meant != "" {
		return refuseGate("kubeadm has no feature gate %q: did you mean %q?", name, meant)
	}
	return refuseGate("kubeadm has no feature gate %q: %s", name, componentHint)
}

// JudgeGate decides whether the kubeadm of a minor takes a gate with this value.
func JudgeGate(name string, enabled bool, kubeadm Minor) GateVerdict {
	life, known := kubeadmGates[name]
	beyondTable := kubeadm.Compare(newestKubeadm) > 0
	reached := func(minor uint64) bool { return minor != 0 && kubeadm.Compare(Minor{1, minor}) >= 0 }
	switch {
	case !known && (!beyondTable || nearestGate(name) != ""):
		return JudgeGateName(name)
	case !known:
		return warnGate("Keelson knows kubeadm's feature gates up to %s, and %q is not among them: check that kubeadm %s has it; %s",
			newestKubeadm, name, kubeadm, componentHint)
	case reached(life.removed):
		return refuseGate("kubeadm removed the feature gate %q in 1.%d, so %s does not know it: drop the gate", name, life.removed, kubeadm)
	case life.added != 0 && !reached(life.added):
		return refuseGate("kubeadm added the feature gate %q in 1.%d, so %s does not know it: drop the gate until that upgrade",
			name, life.added, kubeadm)
	case beyondTable:
		return warnGate("Keelson knows kubeadm's feature gates up to %s: check that kubeadm %s still has %q", newestKubeadm, kubeadm, name)
	case reached(life.lockedOn) && !enabled:
		return warnGate("the kubeadm feature gate %q is locked to true from 1.%d and removed in 1.%d: drop it", name, life.lockedOn, life.removed)
	case reached(life.deprecated):
		return warnGate("the kubeadm feature gate %q is deprecated, and removed in 1.%d: drop it before that upgrade", name, life.removed)
	default:
		return GateVerdict{}
	}
}

// nearestGate returns the gate that name most likely misspells, or "".
func nearestGate(name string) string { return Nearest(name, KubeadmGates(), maxTypos) }

// Nearest returns the first of the candidates that are fewest edits away from a name, or "" if all are more than mostTypos away.
func Nearest(name string, candidates []string, mostTypos int) string {
	nearest, fewest := "", mostTypos+1
	for _, candidate := range candidates {
		// This spares a name of any length the comparison.
		if max(len(name)-len(candidate), len(candidate)-len(name)) >= fewest {
			continue
		}
		if typos := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); typos < fewest {
			nearest, fewest = candidate, typos
		}
	}
	return nearest
}

func refuseGate(format string, args ...any) GateVerdict {
	return GateVerdict{Refused: true, Message: fmt.Sprintf(format, args...)}
}

func warnGate(format string, args ...any) GateVerdict {
	return GateVerdict{Message: fmt.Sprintf(format, args...)}
}
