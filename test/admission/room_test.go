package admission_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/record"
)

func lastApplied(kibibytes int) object {
	return annotation(corev1.LastAppliedConfigAnnotation, strings.Repeat("x", kibibytes<<10))
}

func TestRoomIsKeptForTheRecord(t *testing.T) {
	t.Parallel()
	f := newFixture(t, v1beta2)
	const tooLarge = 241
	f.newControlPlane(lastApplied(tooLarge)).refused("metadata.annotations", "no room for Keelson's record", "--server-side")
	f.newControlPlane(lastApplied(239)).store()
	f.edit(lastApplied(tooLarge)).refused("metadata.annotations", "no room")
	f.edit(annotation("example.com/wide", strings.Repeat("é", 600))).refused("metadata.annotations", "no room")
	f.edit(annotation(v1alpha1.HoldAnnotation, strings.Repeat("x", 4<<10))).refused("metadata.annotations", "no room")
	f.edit(at("spec.machineTemplate", lastApplied(tooLarge))).refused("spec.machineTemplate.metadata.annotations", "no room")
	f.edit(at("spec.machineTemplate", lastApplied(239))).accepted()
	for _, key := range record.Keys(record.OnControlPlane) {
		f.edit(annotation(key, strings.Repeat("x", 4<<10))).accepted()
	}
}

func TestAControlPlaneThatIsStoredFullTakesOtherEdits(t *testing.T) {
	t.Parallel()
	f := newFixture(t, v1beta2)
	f.newControlPlane(originOf("another"), lastApplied(250)).store()
	f.edit(replicas(5), held, forAMove).accepted()
	f.edit(lastApplied(249)).accepted()
	f.edit(lastApplied(251)).refused("metadata.annotations", "no room")
}
