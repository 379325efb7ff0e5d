package observe_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
)

// These annotations are stored in users' clusters, and the last is shared with upstream's controller.
func TestRecordKeepsItsStoredForm(t *testing.T) {
	g := NewWithT(t)
	at := time.Date(2026, time.March, 4, 12, 0, 0, 0, time.UTC)
	record := plan.Record{
		Admitted: "a", Pending: "b", WaitingSince: at,
		Replacement: plan.Replacement{Started: at, Revision: "a", Due: 3, NodesReady: true},
		Remediation: plan.Remediation{Machine: "m", At: at, Retries: 2},
	}
	kcp := &controlplanev1.KubeadmControlPlane{}
	observe.WriteRecord(kcp, record)
	g.Expect(kcp.Annotations).To(Equal(map[string]string{
		"keelson.cluster.x-k8s.io/admitted-revision":            "a",
		"keelson.cluster.x-k8s.io/pending-revision":             "b",
		"keelson.cluster.x-k8s.io/waiting-since":                "2026-03-04T12:00:00Z",
		"keelson.cluster.x-k8s.io/replacement":                  `{"started":"2026-03-04T12:00:00Z","revision":"a","due":3,"nodesReady":true}`,
		"controlplane.cluster.x-k8s.io/remediation-in-progress": `{"machine":"m","timestamp":"2026-03-04T12:00:00Z","retryCount":2}`,
	}))
	// The planner compares records with ==, which is stricter about times than Equal.
	g.Expect(observe.ReadRecord(kcp) == record).To(BeTrue())

	observe.WriteRecord(kcp, plan.Record{})
	g.Expect(kcp.Annotations).To(BeEmpty())
}
