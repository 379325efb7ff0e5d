package e2e

import (
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
)

// writeKind is one of a controller's writes to the management cluster. Its other steps each come just before one of
// these: the kubeadm-config sync before a create or delete, the leader's move before a delete, and a member's removal before the release.
type writeKind string

const (
	admitRevision      writeKind = "admit a revision"
	createInfraMachine writeKind = "create an infrastructure machine"
	createConfig       writeKind = "create a KubeadmConfig"
	createMachine      writeKind = "create a Machine"
	deleteMachine      writeKind = "delete a Machine"
	releaseHook        writeKind = "release the hook"
	recordStop         writeKind = "record the stop of an API server"
)

// write is a request that the API server holds until it gets a verdict.
type write struct {
	kind    writeKind
	object  metav1.PartialObjectMetadata
	verdict chan<- bool
}

func (w write) allow()  { w.verdict <- true }
func (w write) refuse() { w.verdict <- false }

// ambush catches a controller in the middle of a write, when it has made up its mind.
type ambush struct {
	caught chan write

	mu     sync.Mutex
	wanted []writeKind
}

func (s story) layAmbush() *ambush {
	a := &ambush{caught: make(chan write, 1)}
	stop, err := env.Intercept(s.ctx, s.cluster.Name, registrationv1.OperationAll, []string{"kubeadmcontrolplanes", "machines", "kubeadmconfigs", "labmachines"}, a.answer)
	s.must(err)
	s.t.Cleanup(func() { s.must(stop()) })
	return a
}

// arm makes the next write of one of these kinds appear on caught, unless one waits there already.
func (a *ambush) arm(kinds ...writeKind) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.caught) == 0 {
		a.wanted = kinds
	}
}

func (a *ambush) springs(kind writeKind) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Contains(a.wanted, kind) {
		return false
	}
	a.wanted = nil
	return true
}

func (a *ambush) answer(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
	// A create has no old object, and a delete no new one.
	var before, after metav1.PartialObjectMetadata
	_, _ = json.Unmarshal(request.OldObject.Raw, &before), json.Unmarshal(request.Object.Raw, &after)
	kind := classify(request, before.ObjectMeta, after.ObjectMeta)
	if *request.DryRun || !a.springs(kind) {
		return admissionv1.AdmissionResponse{Allowed: true}
	}
	before.SetGroupVersionKind(schema.GroupVersionKind(request.Kind))
	before.Namespace, before.Name = request.Namespace, request.Name
	verdict := make(chan bool, 1)
	a.caught <- write{kind: kind, object: before, verdict: verdict}
	select {
	case allowed := <-verdict:
		return admissionv1.AdmissionResponse{Allowed: allowed}
	case <-time.After(30 * time.Second):
		return admissionv1.AdmissionResponse{}
	}
}

func classify(request *admissionv1.AdmissionRequest, before, after metav1.ObjectMeta) writeKind {
	const hook, admitted = controlplanev1.PreTerminateHookCleanupAnnotation, v1alpha1.AdmittedRevisionAnnotation
	switch resource := request.Resource.Resource; {
	case request.Operation == admissionv1.Create:
		return map[string]writeKind{"labmachines": createInfraMachine, "kubeadmconfigs": createConfig, "machines": createMachine}[resource]
	case request.Operation == admissionv1.Delete:
		if resource == "machines" && before.DeletionTimestamp == nil {
			return deleteMachine
		}
	case metav1.HasAnnotation(before, hook) && !metav1.HasAnnotation(after, hook):
		return releaseHook
	case before.Annotations[admitted] != after.Annotations[admitted]:
		return admitRevision
	case !metav1.HasAnnotation(before, v1alpha1.StoppingAnnotation) && metav1.HasAnnotation(after, v1alpha1.StoppingAnnotation):
		return recordStop
	}
	return ""
}

// awaitLanding waits until a write that was allowed is stored.
func (s story) awaitLanding(w write) {
	s.t.Helper()
	s.Eventually(func() bool {
		stored := w.object.DeepCopy()
		err := env.Client.Get(s.ctx, client.ObjectKeyFromObject(stored), stored)
		if w.object.UID == "" {
			return err == nil
		}
		return apierrors.IsNotFound(err) || (err == nil && stored.ResourceVersion != w.object.ResourceVersion)
	}).Should(gomega.BeTrue(), "the write to %s did not land", w.kind)
}
