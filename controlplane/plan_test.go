package controlplane

import (
	"testing"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"

	"github.com/keelson/keelson/internal/observe"
)

func TestOnlyTheEndOfUpstreamsOwnLeaseWakesTheFleet(t *testing.T) {
	g, watch := NewWithT(t), &upstreamWatch{}
	wakes := func(namespace string) bool {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: observe.UpstreamLease}}
		return watch.endsYielding(event.DeleteEvent{Object: lease})
	}
	g.Expect(wakes("tenant")).To(BeFalse())
	watch.yieldedTo.Store(&client.ObjectKey{Namespace: "providers", Name: observe.UpstreamLease})
	g.Expect(wakes("tenant")).To(BeFalse())
	g.Expect(wakes("providers")).To(BeTrue())
}
