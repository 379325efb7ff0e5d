package controlplane

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestAnEventsMessageIsBounded(t *testing.T) {
	g, r := NewWithT(t), &reconciler{client: fake.NewFakeClient(), clock: clock.RealClock{}}
	kcp := &controlplanev1.KubeadmControlPlane{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "prod"}}
	r.event(t.Context(), kcp, corev1.EventTypeNormal, "Long", strings.Repeat("long ", 10_000))
	var events corev1.EventList
	g.Expect(r.client.List(t.Context(), &events)).To(Succeed())
	g.Expect(events.Items).To(HaveLen(1))
	g.Expect(len(events.Items[0].Message)).To(BeNumerically("<=", 4096))
}
