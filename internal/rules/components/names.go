package components

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/internal/rules/versions"
)

// maxTypos is how many edits away from a known name a misspelling may be.
const maxTypos = 2

var nouns = map[class]string{
	flagClass: "flag", gateClass: "feature gate", pluginClass: "admission plugin", initPhaseClass: "init phase", joinPhaseClass: "join phase",
}

// coverage says how much the tables know of a release.
type coverage int

const (
	// unversioned is a template's program, which may be of any minor.
	unversioned coverage = iota
	beforeTable
	// asked is a minor whose binary the generator has asked.
	asked
	beyondTable
)

// release is a program at the version that a spec will run. A zero version is any.
type release struct {
	program program
	version semver.Version
}

func (r release) String() string {
	if r.coverage() == unversioned {
		return string(r.program)
	}
	return fmt.Sprintf("%s %s", r.program, r.minor())
}

func (r release) minor() versions.Minor { return versions.MinorOf(r.version) }

func (r release) askedMinors() (oldest, newest versions.Minor) {
	list := catalogues()[r.program].asked
	return versions.MinorOf(list[0]), versions.MinorOf(list[len(list)-1])
}

func (r release) coverage() coverage {
	oldest, newest := r.askedMinors()
	switch minor := r.minor(); {
	case minor == versions.Minor{}:
		return unversioned
	case minor.Compare(oldest) < 0:
		return beforeTable
	case minor.Compare(newest) <= 0:
		return asked
	}
	return beyondTable
}

// reached reports whether the release is of a minor that is known, or of a later one.
func (r release) reached(minor versions.Minor) bool {
	return minor != versions.Minor{} && r.minor().Compare(minor) >= 0
}

// history returns an empty one for a name that no table has.
func (r release) history(kind class, name string) history {
	return catalogues()[r.program].names[kind][name]
}

// detail returns what the binary of this minor said of a name. For any other minor it returns the latest word.
func (r release) detail(kind class, name string) (detail string, taken bool) {
	spans := r.history(kind, name)
	for _, s := range spans {
		if r.reached(s.first) && r.minor().Compare(s.last) <= 0 {
			return s.detail, true
		}
	}
	if len(spans) == 0 {
		return "", false
	}
	return spans[len(spans)-1].detail, false
}

// removal returns the minor that removed a name for good, or zero.
func (r release) removal(h history) versions.Minor {
	if _, newest := r.askedMinors(); len(h) > 0 {
		if last := h[len(h)-1].last; last.Compare(newest) < 0 {
			return versions.Minor{Major: last.Major, Minor: last.Minor + 1}
		}
	}
	return versions.Minor{}
}

// judgeName returns the objection to a name, or a finding with no message. The caller gives it a path.
func (r release) judgeName(kind class, name string) Finding {
	found := Finding{Subject: name, Versioned: true}
	h, covered, what := r.history(kind, name), r.coverage(), nouns[kind]+" "+quote(name)
	removed := r.removal(h)
	if _, taken := r.detail(kind, name); taken || covered == beforeTable {
		return found
	}
	switch {
	case r.reached(removed):
		return found.refusing("%s removed the %s in %s, so it would not start: %s", r.program, what, removed, r.remedy(kind, name))
	case covered == unversioned && removed != versions.Minor{}:
		return found.saying("%s removed the %s in %s: from that minor on, a control plane with it is refused", r.program, what, removed)
	case covered == beyondTable:
		return found
	case len(h) == 0:
		return r.judgeUnknown(kind, name)
	case covered == unversioned:
		return found
	}
	arrival := h[slices.IndexFunc(h, func(s span) bool { return !r.reached(s.first) })].first
	if checked := r.askedRelease(); r.version.GT(checked) {
		// Fixes carry their flags and gates back into the patch releases of older minors.
		return found.saying("%s v%s has no %s, which %s has: check that v%s has it", r.program, checked, what, arrival, r.version)
	}
	return found.refusing("%s has no %s yet, so it would not start: drop it until an upgrade, since %s has it", r, what, arrival)
}

// askedRelease returns the patch release of this minor whose binary was asked.
func (r release) askedRelease() semver.Version {
	list := catalogues()[r.program].asked
	return list[slices.IndexFunc(list, func(v semver.Version) bool { return versions.MinorOf(v) == r.minor() })]
}

// judgeUnknown judges a name that this program has in no table. The release is one that was asked, or a template's.
func (r release) judgeUnknown(kind class, name string) Finding {
	var hint string
	if home := r.elsewhere(kind, name); home != "" {
		hint = "it belongs to " + home
	} else if meant := r.nearest(kind, name); meant != "" {
		hint = "did you mean " + quote(meant) + "?"
	}
	// Kubeadm may hide a phase in every release, and then no table has it.
	listedInFull := r.coverage() == asked && r.program != kubeadm
	found := Finding{Subject: name, Versioned: true}
	if listedInFull || hint != "" {
		return found.refusing("%s has no %s %s, so it would not start: %s", r, nouns[kind], quote(name), cmp.Or(hint, "drop it"))
	}
	return found.saying("Keelson knows of no %s %s in %s: check that it has one", nouns[kind], quote(name), r)
}

// nearest returns the name of this release that the given one most likely misspells, or "".
func (r release) nearest(kind class, name string) string {
	known := catalogues()[r.program].names[kind]
	isRemoved := func(candidate string) bool { return r.reached(r.removal(known[candidate])) }
	return versions.Nearest(name, slices.DeleteFunc(slices.Sorted(maps.Keys(known)), isRemoved), min(maxTypos, len(name)/3))
}

// elsewhere names the place that takes a name which was put in the wrong one, or returns "".
func (r release) elsewhere(kind class, name string) string {
	knows := func(owner program, kind class) bool { return catalogues()[owner].names[kind][name] != nil }
	switch {
	case kind == joinPhaseClass && knows(kubeadm, initPhaseClass):
		return "initConfiguration.skipPhases"
	case kind == initPhaseClass && knows(kubeadm, joinPhaseClass):
		return "joinConfiguration.skipPhases"
	case kind == gateClass && slices.Contains(versions.KubeadmGates(), name):
		return "clusterConfiguration.featureGates"
	}
	for _, owner := range []program{apiServer, controllerManager, scheduler, kubelet, etcd} {
		if knows(owner, kind) {
			return string(owner)
		}
	}
	return ""
}

// remedy names the successor of an experimental flag of etcd, which lost its prefix.
func (r release) remedy(kind class, name string) string {
	if successor, cut := strings.CutPrefix(name, "experimental-"); cut {
		if _, taken := r.detail(kind, successor); taken {
			return "use " + quote(successor)
		}
	}
	return "drop it"
}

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
