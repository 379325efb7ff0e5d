package policy

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/keelson/keelson/api/v1alpha1"
)

// Earlier returns the policies that come before this one, the nearest first. The list ends at a policy that has no
// earlier one, or whose earlier one is not among all. Cyclic is true if it ends because it came back to a policy in it.
func (p Policy) Earlier(all []Policy) (earlier []Policy, cyclic bool) {
	for name := p.After; name != ""; {
		named := func(other Policy) bool { return other.Name == name }
		if name == p.Name || slices.ContainsFunc(earlier, named) {
			return earlier, true
		}
		i := slices.IndexFunc(all, named)
		if i < 0 {
			break
		}
		earlier = append(earlier, all[i])
		name = all[i].After
	}
	return earlier, false
}

// CheckCycle refuses a policy that would come after itself. Stored has the other policies, and may have an older copy of this one.
func CheckCycle(object *v1alpha1.RolloutPolicy, stored []v1alpha1.RolloutPolicy) field.ErrorList {
	link := func(object *v1alpha1.RolloutPolicy) Policy {
		return Policy{Name: object.Name, After: ptr.Deref(object.Spec.After, v1alpha1.Promotion{}).Policy}
	}
	var all []Policy
	for i := range stored {
		all = append(all, link(&stored[i]))
	}
	earlier, cyclic := link(object).Earlier(all)
	if !cyclic {
		return nil
	}
	names := []string{object.Name}
	for _, stage := range append([]Policy{link(object)}, earlier...) {
		names = append(names, stage.After)
	}
	const problem = "makes a cycle, in which no stage could ever go first (%s); remove after from the first stage"
	return field.ErrorList{field.Invalid(field.NewPath("spec", "after", "policy"), object.Spec.After.Policy,
		fmt.Sprintf(problem, strings.Join(names, " after ")))}
}
