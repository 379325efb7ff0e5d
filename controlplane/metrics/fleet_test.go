package metrics

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/scheme"
)

func TestAScrapeCountsWhatTheControlPlanesReport(t *testing.T) {
	reporting := func(name, condition, reason string) *controlplanev1.KubeadmControlPlane {
		kcp := &controlplanev1.KubeadmControlPlane{ObjectMeta: metav1.ObjectMeta{Name: name}}
		since := metav1.NewTime(time.Now().Add(-time.Hour))
		kcp.Status.Conditions = []metav1.Condition{{Type: condition, Status: metav1.ConditionTrue, Reason: reason, LastTransitionTime: since}}
		return kcp
	}
	held := reporting("held", v1alpha1.RolloutHeldCondition, "Frozen")
	held.Annotations = map[string]string{v1alpha1.PendingRevisionAnnotation: "next"}
	down := reporting("down", v1alpha1.OutageCondition, v1alpha1.QuorumLostReason)
	g, registry := NewWithT(t), prometheus.NewPedanticRegistry()
	registry.MustRegister(fleet{fake.NewClientBuilder().WithScheme(scheme.New()).WithObjects(held, down).Build()})
	families, err := registry.Gather()
	g.Expect(err).NotTo(HaveOccurred())
	values := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := family.GetName()
			for _, label := range metric.GetLabel() {
				name += " " + label.GetValue()
			}
			values[name] = metric.GetGauge().GetValue()
		}
	}
	for name, want := range map[string]float64{
		" current": 0, " held": 1, " down": 1, "_held Frozen": 1, "_pending": 1, "_outage " + v1alpha1.QuorumLostReason: 1,
	} {
		g.Expect(values).To(HaveKeyWithValue("keelson_control_planes"+name, want))
	}
	g.Expect(values["keelson_oldest_pending_change_seconds"]).To(BeNumerically("~", 3600, 60))
}
