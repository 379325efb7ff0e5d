package revision

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// A revision's short name is the beginning of its MachineDigest. It does not stand for the content: revisions that differ
// only in their settings or in their template's content share one, and two files that give the same one are quickly found.
// So a control plane gives a name to one content only, and a longer name to any other. The planner can then go by names.

const (
	shortNameLength = 10
	suffixLength    = 6
)

// named returns the revision under its short name.
func (r Revision) named() Revision {
	r.MachineDigest = hash(r.withSettingsOf(Revision{}, allSettings).canonical())
	r.Name = r.MachineDigest[:shortNameLength]
	return r
}

// WithName returns the revision under the name that a Machine or a Secret has for it.
func (r Revision) WithName(name string) Revision {
	r.Name = name
	if !belongTogether(name, r.MachineDigest) {
		r.MachineDigest = ""
	}
	return r
}

// WithDigest returns a revision that was decoded, with the MachineDigest that is not stored.
func (r Revision) WithDigest() Revision {
	return r.named().WithName(r.Name)
}

// ShortName returns a revision's name without its suffix, if it has one.
func ShortName(name string) string {
	short, _, _ := strings.Cut(name, "-")
	return short
}

func belongTogether(name, machineDigest string) bool {
	return len(machineDigest) > shortNameLength && machineDigest[:shortNameLength] == ShortName(name)
}

// Admission is what a control plane's record says of its admitted revision. It keeps that name taken if the Secret is lost.
type Admission struct {
	Name, Digest string
}

// Name returns a revision under the name that it has on a control plane with this History, these Machines and this record.
func (h History) Name(r Revision, machines []Machine, recorded Admission) Revision {
	for _, stored := range h {
		if stored.Damage == nil && stored.mayBe(r) {
			r.Name = stored.Name
			return r
		}
	}
	short, digest := r.MachineDigest[:shortNameLength], r.Digest()
	if digest == "" {
		// Nothing can be built without the template, so the name need only tell this revision from those in use.
		digest = hash(tree{"machine": r.MachineDigest, "settings": r.settings()})
	}
	// Anyone may write a record, so its word counts only where no Secret says otherwise.
	if ShortName(recorded.Name) == short && recorded.Digest == digest && !h.hasSound(recorded.Name) {
		r.Name = recorded.Name
		return r
	}
	isTaken := func(name string) bool {
		onMachine := slices.ContainsFunc(machines, func(m Machine) bool {
			return m.Revision() == name && m.Digest != "" && m.Digest != r.MachineDigest
		})
		onRecord := (name == recorded.Name || name == ShortName(recorded.Name)) && recorded.Digest != "" && r.Template != nil
		return h.hasSound(name) || onMachine || onRecord || (name == short && h.shortNameHidesChange(r))
	}
	long := short + "-" + digest
	for _, name := range []string{short, long[:shortNameLength+1+suffixLength], long[:validation.LabelValueMaxLength]} {
		r.Name = name
		if !isTaken(name) {
			break
		}
	}
	return r
}

// DigestIfNamed returns the revision's digest to whoever gives its whole name or that digest. The name without its suffix
// is another revision's, from which this one may differ in a setting.
func (r Revision) DigestIfNamed(given string) string {
	if digest := r.Digest(); given == r.Name || given == digest {
		return digest
	}
	return ""
}

// hasSound reports whether an undamaged Secret has this name.
func (h History) hasSound(name string) bool {
	stored, found := h.Find(name)
	return found && stored.Damage == nil
}

// shortNameHidesChange reports whether a revision changes something that its short name does not show.
// Under that name, an editor could add the change to a revision that is being reviewed.
func (h History) shortNameHidesChange(r Revision) bool {
	if len(h) == 0 || h[0].Damage != nil {
		return false
	}
	admitted := h[0].Revision
	return !r.hasSettingsOf(admitted) || (r.InfrastructureRef == admitted.InfrastructureRef && !admitted.hasTemplateOf(r))
}

// mayBe reports whether a stored revision and a spec's agree in all that both know.
func (r Revision) mayBe(spec Revision) bool {
	sameMachines := r.MachineDigest == spec.MachineDigest || (r.MachineDigest == "" && belongTogether(r.Name, spec.MachineDigest))
	return sameMachines && r.hasTemplateOf(spec) && reflect.DeepEqual(r.settings(), spec.settings())
}
