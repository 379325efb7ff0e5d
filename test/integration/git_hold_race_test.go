package integration_test

import (
	"encoding/json"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// A merge patch that removes the last annotation its sender saw says "annotations: null", which also removes any
// that were written since.
//
//keelson:core
func TestHoldSurvivesAStalePatch(t *testing.T) {
	t.Parallel()
	r := newRepository(t, "stale-patch", true)
	r.settle()
	old, history := r.names(), r.record()
	annotations := func() map[string]string {
		var cluster clusterv1.Cluster
		r.must(env.Client.Get(r.ctx, client.ObjectKeyFromObject(r.manifest), &cluster))
		return cluster.Annotations
	}

	t.Log("a hold is committed just as Cluster API removes its own annotation of an upgrade")
	r.Expect(r.keelson("hold", r.name)).To(exits(0))
	r.setVersion(lab.NewVersion)
	held := r.manifest.DeepCopy()
	held.Annotations = onHold("from Git")
	overtaken := r.overtakeRemovalOf(clusterv1.ClusterTopologyUpgradeStepAnnotation, func() error {
		_, err := r.flux.Apply(r.ctx, held)
		return err
	})
	r.reconcile()
	r.Eventually(overtaken).Should(Receive(Succeed()))
	r.Eventually(annotations).ShouldNot(HaveKey(clusterv1.ClusterTopologyUpgradeStepAnnotation))
	r.Expect(annotations()).To(Equal(onHold("from Git")))
	r.annotate(v1alpha1.HoldAnnotation, "")
	r.Eventually(r.condition(v1alpha1.RolloutHeldCondition)).Should(saying("True/ManualHold", "from Git"))
	r.expectUntouched(history)

	t.Log("resume removes its one annotation, and not one that is written meanwhile")
	r.Expect(r.keelson("hold", r.name)).To(exits(0))
	r.reconcile()
	r.kubectl("annotate", "cluster", r.name, v1alpha1.HoldAnnotation+"=by hand")
	overtaken = r.overtakeRemovalOf(v1alpha1.HoldAnnotation, func() error {
		_, err := r.tenant.Kubectl(r.ctx, "annotate", "cluster", r.name, "example.com/owner=team-a")
		return err
	})
	r.Expect(r.keelson("resume", r.name)).To(exits(0, "no longer on hold"))
	r.Expect(overtaken).To(Receive(Succeed()))
	r.Expect(annotations()).To(Equal(map[string]string{"example.com/owner": "team-a"}))
	r.awaitReplaced(history, old...)
}

// overtakeRemovalOf keeps the first write that removes an annotation from the Cluster waiting while another write is
// made, as a busy machine would. The channel gets the result of that other write.
func (r *repository) overtakeRemovalOf(key string, otherWrite func() error) <-chan error {
	has := func(raw []byte) bool {
		var cluster metav1.PartialObjectMetadata
		return json.Unmarshal(raw, &cluster) == nil && metav1.HasAnnotation(cluster.ObjectMeta, key)
	}
	var listening, overtaken atomic.Bool
	result := make(chan error, 1)
	stop, err := env.Intercept(r.ctx, r.name, registrationv1.Update, []string{"clusters"}, func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		listening.Store(true)
		if !ptr.Deref(request.DryRun, false) && has(request.OldObject.Raw) && !has(request.Object.Raw) && overtaken.CompareAndSwap(false, true) {
			result <- otherWrite()
		}
		return admissionv1.AdmissionResponse{Allowed: true}
	})
	r.must(err)
	r.t.Cleanup(func() { r.must(stop()) })
	r.Eventually(func() bool {
		r.kubectl("annotate", "cluster", r.name, "example.com/probe=", "--dry-run=server")
		return listening.Load()
	}).Should(BeTrue())
	return result
}
