package components

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// checkGates judges the value of a feature-gates flag.
func (j *judge) checkGates(line commandLine, f flag) {
	if j.isPlaceholder(f.value) && !strings.Contains(f.value, "=") || placeholder.MatchString(f.value) {
		return
	}
	// The last setting of a gate is the one that counts.
	settings := map[string]bool{}
	for entry := range strings.SplitSeq(f.value, ",") {
		// From 1.31 the control plane lets a gate name its component, which for all of Kubernetes's own is "kube".
		if component, rest, has := strings.Cut(entry, ":"); has && strings.TrimSpace(component) == "kube" && line.program != kubelet {
			entry = rest
		}
		if strings.TrimSpace(entry) == "" {
			continue
		}
		name, value, _ := strings.Cut(entry, "=")
		enabled, err := strconv.ParseBool(strings.TrimSpace(value))
		if err != nil {
			j.refuseValue(line.release, f, "takes a list such as GateA=true,GateB=false")
			continue
		}
		settings[strings.TrimSpace(name)] = enabled
	}
	// A component that emulates an older minor has that minor's locks.
	_, emulates := line.get("emulated-version")
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if j.checkName(line.release, f, gateClass, name) && !emulates {
			j.checkLock(line.release, f, name, strconv.FormatBool(settings[name]))
		}
	}
}

// checkLock objects to a gate that can no longer have this value.
func (j *judge) checkLock(r release, f flag, name, value string) {
	if lock, taken := r.detail(gateClass, name); taken && lock != "" && lock != value {
		found := Finding{Path: f.path, Subject: name, Versioned: true, value: value}
		j.add(found.refusing("%s locks the feature gate %s to %s, so it would not start: drop the gate", r, quote(name), lock))
	}
}
