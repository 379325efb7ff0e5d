package policy

import (
	"fmt"
	"strings"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// Warnings points out what a valid policy may not mean.
func Warnings(object *v1alpha1.RolloutPolicy) (warnings []string) {
	anyDay := func(field string) bool { return field == "*" || field == "?" || field == "*/1" }
	for i, window := range object.Spec.Windows {
		if fields := strings.Fields(window.Schedule); len(fields) == 5 && !anyDay(fields[2]) && !anyDay(fields[4]) {
			warnings = append(warnings, fmt.Sprintf(
				"spec.windows[%d].schedule sets both day of month and day of week, so it opens on every day that matches either: set one of the two to *", i))
		}
	}
	if parsed, _ := Parse(object); parsed.After != "" && parsed.Bake < time.Minute {
		warnings = append(warnings, "spec.after.bake is under a minute, so a class change may start here before the earlier stage has seen it: make it longer")
	}
	return warnings
}
