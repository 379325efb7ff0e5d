package integration_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"path"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	hooksv1 "sigs.k8s.io/cluster-api/api/runtime/hooks/v1alpha1"
	runtimev1 "sigs.k8s.io/cluster-api/api/runtime/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// fileExtension is a runtime extension that can change files and the version, and nothing else.
type fileExtension struct {
	// failing has it fail CanUpdateMachine, and slow has it leave each UpdateMachine under way.
	failing, slow atomic.Bool
	sawToken      atomic.Bool
}

func (e *fileExtension) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	success := hooksv1.CommonResponse{Status: hooksv1.ResponseStatusSuccess}
	var response any
	switch path.Base(r.URL.Path) {
	case "discovery":
		handler := func(name, hook string) hooksv1.ExtensionHandler {
			return hooksv1.ExtensionHandler{Name: name, RequestHook: hooksv1.GroupVersionHook{APIVersion: hooksv1.GroupVersion.String(), Hook: hook}}
		}
		response = hooksv1.DiscoveryResponse{CommonResponse: success, Handlers: []hooksv1.ExtensionHandler{handler("can", "CanUpdateMachine"), handler("do", "UpdateMachine")}}
	case "can":
		var request hooksv1.CanUpdateMachineRequest
		var current, desired bootstrapv1.KubeadmConfig
		if json.NewDecoder(r.Body).Decode(&request) != nil || json.Unmarshal(request.Desired.BootstrapConfig.Raw, &desired) != nil ||
			json.Unmarshal(request.Current.BootstrapConfig.Raw, &current) != nil || e.failing.Load() {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		e.sawToken.CompareAndSwap(false, current.Spec.JoinConfiguration.Discovery.BootstrapToken.Token != "")
		files, _ := json.Marshal([]jsonpatch.Operation{jsonpatch.NewOperation("replace", "/spec/files", desired.Spec.Files)})
		version, _ := json.Marshal(map[string]any{"spec": map[string]string{"version": request.Desired.Machine.Spec.Version}})
		response = hooksv1.CanUpdateMachineResponse{
			CommonResponse:       success,
			BootstrapConfigPatch: hooksv1.Patch{PatchType: hooksv1.JSONPatchType, Patch: files},
			MachinePatch:         hooksv1.Patch{PatchType: hooksv1.JSONMergePatchType, Patch: version},
		}
	case "do":
		done := hooksv1.UpdateMachineResponse{CommonRetryResponse: hooksv1.CommonRetryResponse{CommonResponse: success}}
		if e.slow.Load() {
			done.RetryAfterSeconds = 1
		}
		response = done
	}
	_ = json.NewEncoder(w).Encode(response)
}

// serveExtension registers one for the story's namespace, and turns the feature gate on in core and in Keelson.
func (s story) serveExtension() *fileExtension {
	const gates = "--feature-gates=InPlaceUpdates=true,RuntimeSDK=true"
	s.must(env.RestartCore(s.ctx, gates))
	s.must(env.SwapController(s.ctx, lab.Keelson, gates))
	extension := &fileExtension{}
	server := httptest.NewTLSServer(extension)
	config := &runtimev1.ExtensionConfig{ObjectMeta: metav1.ObjectMeta{Name: "files"}}
	config.Spec.ClientConfig = runtimev1.ClientConfig{URL: server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})}
	config.Spec.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.cluster.Namespace}}
	s.Eventually(func() error { return env.Client.Create(s.ctx, config) }).Should(Succeed())
	s.t.Cleanup(func() {
		ctx := context.Background()
		s.Expect([]error{env.Client.Delete(ctx, config), env.RestartCore(ctx), env.SwapController(ctx, lab.Keelson)}).To(HaveEach(Succeed()))
		server.Close()
	})
	s.Eventually(func() *runtimev1.ExtensionConfig { return get(s, config.Name, config) }).Should(HaveField("Status.Handlers", HaveLen(2)))
	return extension
}

func (s story) handedOver() (names []string) {
	for _, m := range s.machines() {
		if metav1.HasAnnotation(m.ObjectMeta, clusterv1.UpdateInProgressAnnotation) {
			names = append(names, m.Name)
		}
	}
	return names
}

func TestARuntimeExtensionUpdatesMachinesInPlace(t *testing.T) {
	spec := lab.ClusterSpec{Name: "extension", Namespace: "extension", Replicas: 3, Version: lab.OldVersion, MaxSurge: new(int32(0)), Mutate: withFile("old")}
	extension := storyOf(t, env.Cluster(spec.Namespace, spec.Name)).serveExtension()
	s := newCluster(t, spec)
	s.settle()
	history := s.record()

	// The gates are in front, and no answer is no reason to replace a Machine.
	s.annotate(v1alpha1.HoldAnnotation, "freeze")
	extension.failing.Store(true)
	s.patch(withFile("new"))
	s.awaitHeld(v1alpha1.ManualHoldReason)
	s.annotate(v1alpha1.HoldAnnotation, "")
	s.Eventually(s.condition(v1alpha1.WaitingCondition)).Should(ContainSubstring("Waiting for the runtime extension to say"))
	s.Expect(s.files()).To(HaveEach("old"))

	extension.slow.Store(true)
	extension.failing.Store(false)
	s.Eventually(s.files).Should(ConsistOf("new", "old", "old"))
	s.Consistently(s.handedOver).Should(HaveLen(1))
	s.Expect(s.kcp().Status.UpToDateReplicas).To(HaveValue(BeZero()))
	extension.slow.Store(false)
	s.settle()
	s.Expect(s.files()).To(HaveEach("new"))
	s.Expect(s.handedOver()).To(BeEmpty())
	s.Expect(history().Events).To(BeEmpty())
	s.Expect(extension.sawToken.Load()).To(BeFalse())
	for _, name := range s.names() {
		s.Expect(s.config(name).Spec.InitConfiguration).To(BeZero())
		s.Expect(s.machine(name).Annotations).To(HaveKeyWithValue(v1alpha1.RevisionAnnotation, s.annotation(v1alpha1.AdmittedRevisionAnnotation)()))
	}

	// What the extension's patches do not cover is replaced.
	old := s.names()
	s.patch(func(k *kcp) { k.Spec.KubeadmConfigSpec.PreKubeadmCommands = []string{"true"} })
	s.awaitReplaced(history, old...)
	s.settle()

	// A simulated kubelet keeps its version, so only the hand-over of an upgrade can be seen.
	history = s.record()
	s.patch(func(k *kcp) { k.Spec.Version = lab.NewVersion })
	s.Eventually(s.machines).Should(ContainElement(HaveField("Spec.Version", lab.NewVersion)))
	s.Expect(s.kubeadmConfigText()).To(ContainSubstring(lab.NewVersion))
	s.Expect(history()).To(And(HaveField("Created", BeEmpty()), HaveField("Deleted", BeEmpty())))
}
