package nodehelper_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/workload/nodehelper"
)

// stopPodsOf asks for the stop of some Machines, and returns the Pods that result.
func stopPodsOf(t *testing.T, machines ...string) (client.Client, []corev1.Pod) {
	g, node := NewWithT(t), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", UID: "node-uid"}}
	node.Status.NodeInfo.BootID = "this-boot"
	workload := fake.NewClientBuilder().WithObjects(node).Build()
	for _, machine := range machines {
		g.Expect(nodehelper.CreateStopPod(t.Context(), workload, "keelson", machine, node.Name)).To(Succeed())
	}
	var pods corev1.PodList
	g.Expect(workload.List(t.Context(), &pods)).To(Succeed())
	return workload, pods.Items
}

func TestEachMachineGetsOneStopPodThatIsBoundToOneBoot(t *testing.T) {
	g, long := NewWithT(t), strings.Repeat("a.", 120)
	_, pods := stopPodsOf(t, long+"x", long+"x", long+"y")
	g.Expect(pods).To(HaveLen(2))
	pod := pods[0]
	g.Expect(validation.IsDNS1123Label(pod.Name)).To(BeEmpty())
	g.Expect(pod.Spec.NodeName).To(Equal("node"))
	g.Expect(pod.OwnerReferences).To(ConsistOf(HaveField("UID", BeEquivalentTo("node-uid"))))
	g.Expect(pod.Labels).To(HaveKeyWithValue("cluster.x-k8s.io/drain", "skip"))
	g.Expect(pod.Spec.Containers[0].Command).To(ContainElement("--boot-id=this-boot"))
	g.Expect(pod.Spec.AutomountServiceAccountToken).To(HaveValue(BeFalse()))
}

func TestAStopPodHasAProblemOnlyIfItCannotStart(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	workload, pods := stopPodsOf(t, "first")
	for reason, problem := range map[string]string{"ContainerCreating": "", "ImagePullBackOff": "ImagePullBackOff"} {
		waiting := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
		pods[0].Status.ContainerStatuses = []corev1.ContainerStatus{{State: waiting}}
		g.Expect(workload.Status().Update(ctx, &pods[0])).To(Succeed())
		g.Expect(nodehelper.ReadStopPod(ctx, workload, "first")).To(Equal(plan.StopPod{Exists: true, Problem: problem}))
	}
	for range 2 {
		g.Expect(nodehelper.DeleteStopPod(ctx, workload, "first")).To(Succeed())
	}
	g.Expect(nodehelper.ReadStopPod(ctx, workload, "first")).To(BeZero())
}

func TestOnlyTheProxysWordShowsThatAnAPIServerHasGone(t *testing.T) {
	for _, c := range []struct {
		code    int
		message string
		want    plan.Health
	}{
		{http.StatusOK, "", plan.Healthy},
		{http.StatusUnauthorized, "", plan.Healthy},
		{http.StatusServiceUnavailable, "connect: connection refused", plan.Unhealthy},
		{http.StatusServiceUnavailable, "i/o timeout", plan.Unknown},
	} {
		g := NewWithT(t)
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			g.Expect(r.URL.Path).To(Equal("/api/v1/nodes/https:node:6443/proxy/livez/ping"))
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(c.code)
			_, _ = fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "message": %q}`, c.message)
		}))
		g.Expect(nodehelper.ProbeAPIServer(t.Context(), &rest.Config{Host: proxy.URL}, "node", 6443)).To(Equal(c.want), "%d", c.code)
		proxy.Close()
	}

	refusing := &rest.Config{Host: "http://proxy.invalid", Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, syscall.ECONNREFUSED
	}, Proxy: func(*http.Request) (*url.URL, error) { return nil, nil }}
	NewWithT(t).Expect(nodehelper.ProbeAPIServer(t.Context(), refusing, "node", 6443)).To(Equal(plan.Unknown), "the proxy itself refuses")
}
