package policy

import (
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson/keelson/api/v1alpha1"
)

// longestDelay bounds what a typo can cost, since a repair waits for the delay too.
const longestDelay = time.Hour

// Removal is how a Machine leaves. The zero value is as quickly as is safe.
type Removal struct {
	Delay         time.Duration
	StopAPIServer bool
}

func parseRemoval(spec v1alpha1.Removal, path *field.Path, errs *field.ErrorList) Removal {
	removal := Removal{StopAPIServer: spec.StopAPIServer}
	if spec.Delay != "" {
		removal.Delay = parseDuration(spec.Delay, 0, path.Child("delay"), errs)
	}
	if removal.Delay > longestDelay {
		*errs = append(*errs, field.Invalid(path.Child("delay"), spec.Delay, "would hold up every repair for that long; use at most 1h"))
	}
	return removal
}

// RemovalOf combines some policies: the longest delay counts, and any one can ask for the stop.
func RemovalOf(policies []Policy) (removal Removal) {
	for _, p := range policies {
		removal = Removal{Delay: max(removal.Delay, p.Removal.Delay), StopAPIServer: removal.StopAPIServer || p.Removal.StopAPIServer}
	}
	return removal
}
