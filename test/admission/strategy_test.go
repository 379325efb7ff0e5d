package admission_test

import "testing"

func TestMaxSurgeIsZeroOrOne(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		check := func(send func(...object) request) {
			f.t.Helper()
			for _, bad := range []any{"100%", "0%", "one", 2, -1} {
				send(f.maxSurge(bad)).refused(maxSurgeField, "one at a time", "set it to 1")
			}
			for _, good := range []any{0, 1, "0", "1"} {
				send(f.maxSurge(good)).accepted()
			}
			send(f.maxSurge(0), replicas(1)).refused(maxSurgeField, "at least 3 replicas", "set maxSurge to 1")
		}
		check(f.newControlPlane)
		f.newControlPlane().store()
		check(f.edit)
	})
}

func TestScaleFollowsTheRulesOfAnEdit(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		scale := func(n int) request { return f.patch(controlPlanes, name, replicas(n), "scale") }
		f.newControlPlane(f.maxSurge(0)).store()
		scale(5).accepted()
		scale(4).refused("spec.replicas", "even number")
		scale(0).refused("spec.replicas", "less than or equal to 0")
		scale(1).refused("spec.replicas", "at least 3 replicas", "maxSurge to 1 first")
		f.edit(replicas(1)).refused("spec.replicas", "at least 3 replicas", "maxSurge to 1 first")

		f.edit(f.maxSurge(1)).store()
		scale(1).accepted()
	})
}
