package integration_test

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/certs"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
)

// interceptCreates puts a webhook in front of the creation of one cluster's objects of a resource. It takes effect a moment later.
func interceptCreates(t *testing.T, cluster, resource string, answer func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = new(answer(review.Request))
		review.Response.UID = review.Request.UID
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(server.Close)
	webhook := &registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: cluster + "-" + resource}, Webhooks: []registrationv1.MutatingWebhook{{
		Name:           "intercept.example.com",
		ClientConfig:   registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: certs.EncodeCertPEM(server.Certificate())},
		ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{clusterv1.ClusterNameLabel: cluster}},
		SideEffects:    new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{registrationv1.Create},
			Rule:       registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"v1beta2"}, Resources: []string{resource}},
		}},
	}}}
	g := NewWithT(t)
	g.Expect(env.Client.Create(t.Context(), webhook)).To(Succeed())
	t.Cleanup(func() { g.Expect(env.Client.Delete(context.Background(), webhook)).To(Succeed()) })
}

func TestCreatesThatFail(t *testing.T) {
	t.Parallel()
	const name, refusedContent = "creates", "content-that-a-provider-quotes"
	interceptCreates(t, name, "kubeadmconfigs", func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		var config bootstrapv1.KubeadmConfig
		if json.Unmarshal(request.Object.Raw, &config) == nil && config.Spec.Files[0].Content != refusedContent {
			return admissionv1.AdmissionResponse{Allowed: true}
		}
		refusal := apierrors.NewInvalid(schema.GroupKind{Kind: "KubeadmConfig"}, config.Name, field.ErrorList{field.Invalid(field.NewPath("spec", "files"), refusedContent, "no")})
		return admissionv1.AdmissionResponse{Result: &refusal.ErrStatus}
	})
	var mu sync.Mutex
	var tried []string
	interceptCreates(t, name, "machines", func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		mu.Lock()
		defer mu.Unlock()
		if tried = append(tried, request.Name); len(tried) == 2 {
			return admissionv1.AdmissionResponse{Result: &apierrors.NewTimeoutError("the write may yet land", 0).ErrStatus}
		}
		return admissionv1.AdmissionResponse{Allowed: true}
	})
	s := newCluster(t, lab.ClusterSpec{Name: name, Replicas: 3, MaxSurge: new(int32(0)), Mutate: withFile("good")})
	s.settle()

	t.Run("one that went unanswered is repeated under its name", func(t *testing.T) {
		s := storyOf(t, s.cluster)
		mu.Lock()
		defer mu.Unlock()
		s.Expect(tried).To(HaveLen(4))
		s.Expect(slices.Compact(tried)).To(ConsistOf(s.names()))
		var configs bootstrapv1.KubeadmConfigList
		s.must(env.Client.List(s.ctx, &configs, client.InNamespace(name)))
		s.Expect(configs.Items).To(HaveLen(3))
	})

	t.Run("one that would be refused costs no Machine, and shows no content", func(t *testing.T) {
		s := storyOf(t, s.cluster)
		history := s.record()
		s.patch(withFile(refusedContent))
		s.Eventually(s.condition(clusterv1.RollingOutCondition)).Should(ContainSubstring("a dry run"))
		s.expectUntouched(history)
		log, err := os.ReadFile(env.LogFile("keelson"))
		s.must(err)
		s.Expect(bytes.Contains(log, []byte("spec.files (FieldValueInvalid)"))).To(BeTrue(), "the log names the field")
		s.Expect(bytes.Contains(log, []byte(refusedContent))).To(BeFalse(), "the log has the file's content")
	})
}
