// Package files reads what a spec's files hold as the programs on a node will, and says what those would reject.
// It uses Kubernetes' own types and validation wherever they can be imported. Package components knows which program reads which file.
//
// A file may come from a Secret. So no Fault quotes a file: it names only lines, and fields that Kubernetes knows.
package files

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson/keelson/internal/rules/versions"
)

// mostFaults is how many are told of one file. The rest often follow from the first.
const mostFaults = 3

// Fault is one objection to a file.
type Fault struct {
	// Text gives the cause and the way out.
	Text string
	// Refused is true if the program is known to fail.
	Refused bool
}

// Need is a path that a file names, and that its program must reach.
type Need struct {
	Field, Path string
}

// Verdict is what is found in one file. A file past a limit has none of it.
type Verdict struct {
	Faults []Fault
	Needs  []Need
	// minor is that of Kubernetes 1. It is zero for a template, which may serve any.
	minor uint64
}

func verdictAt(minor versions.Minor) Verdict { return Verdict{minor: minor.Minor} }

func (v *Verdict) since(minor uint64) bool { return v.minor >= minor }

func (v *Verdict) before(minor uint64) bool { return v.minor != 0 && v.minor < minor }

func (v *Verdict) add(refused bool, format string, args ...any) {
	if len(v.Faults) < mostFaults {
		v.Faults = append(v.Faults, Fault{fmt.Sprintf(format, args...), refused})
	}
}

func (v *Verdict) refuse(format string, args ...any) { v.add(true, format, args...) }

func (v *Verdict) warn(format string, args ...any) { v.add(false, format, args...) }

func (v *Verdict) need(field, path string) {
	if path != "" {
		v.Needs = append(v.Needs, Need{field, path})
	}
}

// quoting matches the part of an explanation from which on Kubernetes may quote the file.
var quoting = regexp.MustCompile(`(?s)(:|"|\n|KMS provider name ).*`)

// addInvalid tells what Kubernetes' validation has found, without the values.
func (v *Verdict) addInvalid(refused bool, errs field.ErrorList) {
	for _, err := range errs {
		why := err.Detail
		if err.Type != field.ErrorTypeNotSupported {
			why = strings.TrimSpace(quoting.ReplaceAllString(why, ""))
		}
		if strings.Contains(why, " ") {
			why = " (" + why + ")"
		} else {
			why = ""
		}
		v.add(refused, "%s: %s%s: correct it", err.Field, strings.ToLower(err.Type.String()), why)
	}
}
