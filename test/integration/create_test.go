package integration_test

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
)

func interceptCreates(t *testing.T, cluster, resource string, answer lab.Answer) {
	s := storyOf(t, nil)
	stop, err := env.Intercept(s.ctx, cluster, registrationv1.Create, []string{resource}, answer)
	s.must(err)
	t.Cleanup(func() { s.must(stop()) })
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
