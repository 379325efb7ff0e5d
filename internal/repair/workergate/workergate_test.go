package workergate_test

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/repair/workergate"
)

var kind = clusterv1.GroupVersion.WithKind("MachineDeployment")

// server stores one MachineDeployment as the API server does: a write goes through the real field manager, and then through Admit.
type server struct {
	*WithT
	fields    *managedfields.FieldManager
	stored    *clusterv1.MachineDeployment
	noWebhook bool
	// applies is false where the owner writes with kubectl create and kubectl edit.
	applies bool
}

// eachOwner runs a test on a MachineDeployment whose template "first" is released.
func eachOwner(t *testing.T, test func(*server)) {
	for name, applies := range map[string]bool{"applied": true, "edited": false} {
		t.Run(name, func(t *testing.T) { test(newServer(t, applies)) })
	}
}

func newServer(t *testing.T, applies bool) *server {
	s := &server{WithT: NewWithT(t), stored: &clusterv1.MachineDeployment{}, applies: applies}
	s.fields = managedfieldstest.NewFakeFieldManager(managedfields.NewDeducedTypeConverter(), kind)
	s.stored.SetGroupVersionKind(kind)
	s.setTemplate("first")
	s.release("")
	return s
}

func (s *server) untyped(d *clusterv1.MachineDeployment) *unstructured.Unstructured {
	object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(d)
	s.Expect(err).NotTo(HaveOccurred())
	return &unstructured.Unstructured{Object: object}
}

func (s *server) store(manager string, written runtime.Object, err error) {
	s.Expect(err).NotTo(HaveOccurred())
	d := &clusterv1.MachineDeployment{}
	s.Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(written.(*unstructured.Unstructured).Object, d)).To(Succeed())
	if !s.noWebhook {
		s.Expect(workergate.Admit(s.stored, d, manager)).Error().NotTo(HaveOccurred())
	}
	s.stored = d
}

func (s *server) apply(manager string, spec map[string]any) {
	applied := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	applied.SetGroupVersionKind(kind)
	written, err := s.fields.Apply(s.untyped(s.stored), applied, manager, true)
	s.store(manager, written, err)
}

func (s *server) update(manager string, change func(*clusterv1.MachineDeployment)) {
	changed := s.stored.DeepCopy()
	change(changed)
	written, err := s.fields.Update(s.untyped(s.stored), s.untyped(changed), manager)
	s.store(manager, written, err)
}

func specWith(template string) map[string]any {
	return map[string]any{"template": map[string]any{"spec": map[string]any{"infrastructureRef": map[string]any{"name": template}}}}
}

func (s *server) setTemplate(name string) {
	if s.applies {
		s.apply("git", specWith(name))
		return
	}
	s.update("kubectl-edit", func(d *clusterv1.MachineDeployment) { d.Spec.Template.Spec.InfrastructureRef.Name = name })
}

func (s *server) commitPause(template string, paused bool) {
	spec := specWith(template)
	spec["paused"] = paused
	s.apply("git", spec)
}

func (s *server) patchPause(paused *bool) {
	s.update("on-call", func(d *clusterv1.MachineDeployment) { d.Spec.Paused = paused })
}

func (s *server) release(suffix string) {
	s.update(workergate.FieldOwner, func(d *clusterv1.MachineDeployment) {
		metav1.SetMetaDataLabel(&d.ObjectMeta, v1alpha1.GatedLabel, "true")
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, v1alpha1.ReleasedTemplateAnnotation, workergate.Template(d)+suffix)
	})
}

const (
	nobody  = "nobody"
	keelson = "Keelson"
	owner   = "its owner"
)

func (s *server) pausedBy() string {
	switch paused := ptr.Deref(s.stored.Spec.Paused, false); {
	case workergate.PausedByOwner(s.stored):
		return owner
	case paused != workergate.PausedByKeelson(s.stored):
		return "a mark without a pause"
	case paused:
		return keelson
	}
	return nobody
}

func TestAChangedTemplateIsPausedUntilItIsReleasedOrTakenBack(t *testing.T) {
	eachOwner(t, func(s *server) {
		s.Expect(s.pausedBy()).To(Equal(nobody))
		s.setTemplate("second")
		s.Expect(s.pausedBy()).To(Equal(keelson))
		s.setTemplate("second")
		s.update("autoscaler", func(d *clusterv1.MachineDeployment) { d.Spec.Replicas = new(int32(5)) })
		s.Expect(s.pausedBy()).To(Equal(keelson))
		s.setTemplate("first")
		s.Expect(s.pausedBy()).To(Equal(nobody))
		s.setTemplate("second")
		s.release("")
		s.Expect(s.pausedBy()).To(Equal(nobody))
		s.release(",stopped")
		s.Expect(s.pausedBy()).To(Equal(keelson))
	})
}

func TestLeavingTheGatesEndsThePause(t *testing.T) {
	eachOwner(t, func(s *server) {
		s.setTemplate("second")
		s.update(workergate.FieldOwner, func(d *clusterv1.MachineDeployment) { delete(d.Labels, v1alpha1.GatedLabel) })
		s.Expect(s.pausedBy()).To(Equal(nobody))
	})
}

func TestWithoutTheWebhookTheNextApplyEndsThePause(t *testing.T) {
	s := newServer(t, true)
	s.setTemplate("second")
	s.noWebhook = true
	s.setTemplate("second")
	s.Expect(s.pausedBy()).To(Equal(nobody))
}

func TestNoEditLiftsKeelsonsPauseOrMakesItTheOwners(t *testing.T) {
	for name, edit := range map[string]func(*clusterv1.MachineDeployment){
		"paused is removed":      func(d *clusterv1.MachineDeployment) { d.Spec.Paused = nil },
		"paused is set to false": func(d *clusterv1.MachineDeployment) { d.Spec.Paused = new(false) },
		"the mark is removed":    func(d *clusterv1.MachineDeployment) { delete(d.Annotations, v1alpha1.PausedAnnotation) },
		"the object is replaced": func(d *clusterv1.MachineDeployment) { d.Labels, d.Annotations, d.Spec.Paused = nil, nil, nil },
		"the release is edited": func(d *clusterv1.MachineDeployment) {
			d.Annotations[v1alpha1.ReleasedTemplateAnnotation] = workergate.Template(d)
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachOwner(t, func(s *server) {
				released := plan.Release{Template: workergate.Template(s.stored)}
				s.setTemplate("second")
				s.update("on-call", edit)
				s.Expect(s.pausedBy()).To(Equal(keelson))
				s.Expect(workergate.ReleaseOf(s.stored)).To(Equal(released))
				s.release("")
				s.Expect(s.pausedBy()).To(Equal(nobody))
			})
		})
	}
}

func TestAnOwnersPauseOutlastsARelease(t *testing.T) {
	eachOwner(t, func(s *server) {
		s.patchPause(new(true))
		s.setTemplate("second")
		s.release("")
		s.Expect(s.pausedBy()).To(Equal(owner))
		s.setTemplate("third")
		s.patchPause(nil)
		s.Expect(s.pausedBy()).To(Equal(keelson), "lifting it passes no gate")
	})
}

func TestAPauseThatItsOwnerHasLiftedDoesNotComeBackAsTheirs(t *testing.T) {
	eachOwner(t, func(s *server) {
		s.patchPause(new(true))
		s.patchPause(new(false))
		s.setTemplate("second")
		s.Expect(s.pausedBy()).To(Equal(keelson))
		s.release("")
		s.Expect(s.pausedBy()).To(Equal(nobody))
	})
}

func TestAPauseThatIsAppliedOverKeelsonsIsTheOwners(t *testing.T) {
	eachOwner(t, func(s *server) {
		s.setTemplate("second")
		s.apply("on-call", map[string]any{"paused": true})
		s.release("")
		s.Expect(s.pausedBy()).To(Equal(owner))
	})
}

func TestGitsOwnWordOnThePause(t *testing.T) {
	s := newServer(t, true)
	s.commitPause("second", false)
	s.commitPause("second", false)
	s.Expect(s.pausedBy()).To(Equal(keelson))
	s.commitPause("second", true)
	s.release("")
	s.Expect(s.pausedBy()).To(Equal(owner))
	s.setTemplate("second")
	s.Expect(s.pausedBy()).To(Equal(nobody))
}
