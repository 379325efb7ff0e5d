// Package versions holds the rules on Kubernetes versions and kubeadm feature gates. It does no I/O, so that
// admission and the planner reach the same verdict from the same facts.
package versions

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/blang/semver/v4"
)

// Minor is a release line, such as 1.34.
type Minor struct{ Major, Minor uint64 }

// MinorOf returns the release line of a version. A pre-release belongs to the line that it leads to.
func MinorOf(v semver.Version) Minor {
	return Minor{Major: v.Major, Minor: v.Minor}
}

// ParseMinor reads "1.34" or "v1.34".
func ParseMinor(text string) (Minor, error) {
	majorText, minorText, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(text), "v"), ".")
	major, majorErr := strconv.ParseUint(majorText, 10, 32)
	minor, minorErr := strconv.ParseUint(minorText, 10, 32)
	if majorErr != nil || minorErr != nil {
		return Minor{}, fmt.Errorf("%q is not a minor such as 1.35", text)
	}
	return Minor{Major: major, Minor: minor}, nil
}

// String returns the form "1.34".
func (m Minor) String() string {
	return fmt.Sprintf("%d.%d", m.Major, m.Minor)
}

// Compare returns -1, 0 or 1 as m is older than, the same as or newer than other.
func (m Minor) Compare(other Minor) int {
	return cmp.Or(cmp.Compare(m.Major, other.Major), cmp.Compare(m.Minor, other.Minor))
}

// leadsByMoreThan reports whether m is more than n minors newer than other. A newer major always is.
func (m Minor) leadsByMoreThan(n uint64, other Minor) bool {
	return m.Compare(other) > 0 && (m.Major != other.Major || m.Minor-other.Minor > n)
}

func (m Minor) next() Minor {
	return Minor{Major: m.Major, Minor: m.Minor + 1}
}

// span returns the oldest and the newest minor of a list that is not empty.
func span(list []semver.Version) (oldest, newest Minor) {
	return MinorOf(slices.MinFunc(list, semver.Version.Compare)), MinorOf(slices.MaxFunc(list, semver.Version.Compare))
}
