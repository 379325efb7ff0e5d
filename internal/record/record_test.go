package record_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/record"
)

// These annotations are stored in users' clusters, and the last is shared with upstream's controller.
func TestRecordKeepsItsStoredForm(t *testing.T) {
	g := NewWithT(t)
	at := time.Date(2026, time.March, 4, 12, 0, 0, 0, time.UTC)
	whole := plan.Record{
		Admitted: "a", Pending: "b", WaitingSince: at, Claim: true, Origin: plan.Origin{UID: "u", Initialized: true},
		NextMachine: plan.NextMachine{Name: "m2", Revision: "a", Init: true, FailureDomain: "z", InfrastructureKind: "VM.example.com", Abandoned: at},
		Replacement: plan.Replacement{Started: at, Revision: "a", Due: 3, NodesReady: true},
		Remediation: plan.Remediation{Machine: "m", At: at, Retries: 2},
		Details: plan.Details{
			Digest: "d", Approved: plan.Approval{Revision: "b", Digest: "e", Given: at}, Expedited: plan.Approval{Revision: "a", Spent: true},
			Policies: "p q", AwaitedPolicies: "r", PastRestores: "outage/s",
		},
	}
	kcp := &controlplanev1.KubeadmControlPlane{}
	record.Write(&kcp.ObjectMeta, whole)
	g.Expect(kcp.Annotations).To(Equal(map[string]string{
		"keelson.cluster.x-k8s.io/admitted-revision": "a",
		"keelson.cluster.x-k8s.io/pending-revision":  "b",
		"keelson.cluster.x-k8s.io/record": `{"version":1,"digest":"d","approved":{"revision":"b","digest":"e","given":"2026-03-04T12:00:00Z"},` +
			`"expedited":{"revision":"a","spent":true},"policies":"p q","awaitedPolicies":"r","pastRestores":"outage/s"}`,
		"keelson.cluster.x-k8s.io/slot-claim":                   "true",
		"keelson.cluster.x-k8s.io/origin":                       `{"uid":"u","initialized":true}`,
		"keelson.cluster.x-k8s.io/next-machine":                 `{"name":"m2","revision":"a","init":true,"failureDomain":"z","infrastructureKind":"VM.example.com","abandoned":"2026-03-04T12:00:00Z"}`,
		"keelson.cluster.x-k8s.io/waiting-since":                "2026-03-04T12:00:00Z",
		"keelson.cluster.x-k8s.io/replacement":                  `{"started":"2026-03-04T12:00:00Z","revision":"a","due":3,"nodesReady":true}`,
		"controlplane.cluster.x-k8s.io/remediation-in-progress": `{"machine":"m","timestamp":"2026-03-04T12:00:00Z","retryCount":2}`,
	}))
	// The planner compares records with ==, which is stricter about times than Equal.
	g.Expect(record.Read(kcp) == whole).To(BeTrue())

	record.Write(&kcp.ObjectMeta, plan.Record{})
	g.Expect(kcp.Annotations).To(BeEmpty())
}

func TestAGarbledRecordCountsAsAbsent(t *testing.T) {
	for _, text := range []string{"{", "7", `{"name":"../other","started":3,"uid":[],"retryCount":"x"}`} {
		kcp := &metav1.ObjectMeta{Annotations: map[string]string{}}
		for _, key := range []string{v1alpha1.OriginAnnotation, v1alpha1.ReplacementAnnotation, v1alpha1.NextMachineAnnotation, v1alpha1.SlotClaimAnnotation,
			v1alpha1.WaitingSinceAnnotation, v1alpha1.RecordAnnotation, controlplanev1.RemediationInProgressAnnotation} {
			kcp.Annotations[key] = text
		}
		NewWithT(t).Expect(record.Read(kcp) == plan.Record{}).To(BeTrue(), text)
	}
}
