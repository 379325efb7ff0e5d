package integration_test

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

func interceptCreates(t *testing.T, cluster, resource string, answer lab.Answer) {
	s := storyOf(t, nil)
	stop, err := env.Intercept(s.ctx, cluster, registrationv1.Create, []string{resource}, answer)
	s.must(err)
	t.Cleanup(func() { s.must(stop()) })
}

//keelson:core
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
	var tried, announced []string
	interceptCreates(t, name, "machines", func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		mu.Lock()
		defer mu.Unlock()
		var stored kcp
		if env.Client.Get(t.Context(), client.ObjectKey{Namespace: name, Name: name}, &stored) == nil && strings.Contains(stored.Annotations[v1alpha1.NextMachineAnnotation], request.Name) {
			announced = append(announced, request.Name)
		}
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
		s.Expect(announced).To(Equal(tried), "each name was stored first, so a crash would not lose it")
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
		s.Expect(s.keelson("status", name)).To(And(exits(0, "a dry run"), HaveField("Text", Not(ContainSubstring("Deleting Machine")))))
		s.expectUntouched(history)
		log, err := os.ReadFile(env.LogFile(string(env.Controller())))
		s.must(err)
		s.Expect(bytes.Contains(log, []byte("spec.files (FieldValueInvalid)"))).To(BeTrue(), "the log names the field")
		s.Expect(bytes.Contains(log, []byte(refusedContent))).To(BeFalse(), "the log has the file's content")
	})
}

func TestACreateThatIsGivenUpLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "abandon"})
	s.settle()
	s.interceptFromNowOn("machines", func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		return admissionv1.AdmissionResponse{Result: &apierrors.NewTimeoutError("the write may yet land", 0).ErrStatus}
	})
	dependents := func() (names []string) {
		for _, kind := range []string{"kubeadmconfigs", "devmachines"} {
			out, err := env.Kubectl(s.ctx, "get", kind, "-n", "abandon", "-o", "name")
			s.must(err)
			names = append(names, strings.Fields(out)...)
		}
		return names
	}
	before := dependents()
	s.patch(func(k *kcp) { k.Spec.Replicas = new(int32(3)) })
	s.Eventually(s.events).Should(ContainElement(HavePrefix("FailedCreateMachine")))
	s.Expect(dependents()).To(HaveLen(4))

	s.patch(func(k *kcp) { k.Spec.Replicas = new(int32(1)) })
	s.Eventually(s.condition(v1alpha1.WaitingCondition)).Should(HavePrefix("True/WaitingForLateCreate"))
	s.Expect(dependents()).To(HaveLen(4), "a Machine that lands late would need them")
	s.Eventually(s.annotation(v1alpha1.NextMachineAnnotation)).WithPolling(2 * time.Second).Should(BeEmpty())
	s.Eventually(dependents).Should(Equal(before))
}

// interceptFromNowOn returns once the API server consults the webhook, which it shows with a dry run of a copy of the first Machine's object.
func (s story) interceptFromNowOn(resource string, answer lab.Answer) {
	s.t.Helper()
	var consulted atomic.Bool
	interceptCreates(s.t, s.cluster.Name, resource, func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		consulted.Store(true)
		return answer(request)
	})
	var probe client.Object = s.infraMachine(s.names()[0])
	if resource == "machines" {
		probe = s.machine(probe.GetName())
	}
	probe.SetResourceVersion("")
	s.Eventually(func() bool {
		_ = env.Client.Create(s.ctx, probe, client.DryRunAll) // The object exists already, but admission comes first.
		return consulted.Load()
	}).Should(BeTrue())
}
