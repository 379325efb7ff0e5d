package observe

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/revision"
)

// host is what a provider has said about the computer behind a Machine.
type host struct {
	providerID string
	// absent is true if the InfraMachine has none of the signs that Cluster API's contract gives a host.
	// A bare-metal provider may set the providerID only once the Node has joined, but lists the host's addresses before.
	absent bool
}

// hostOf asks the InfraMachine until Cluster API has copied the providerID, which it never does to a deleting Machine.
func (o *Observer) hostOf(ctx context.Context, state *State, m revision.Machine) (host, error) {
	if m.Spec.ProviderID != "" || m.Infra == nil {
		return host{providerID: m.Spec.ProviderID}, nil
	}
	return state.results.hosts.get(objectVersion{m.Infra.UID, m.Infra.ResourceVersion}, func() (host, error) {
		whole := &unstructured.Unstructured{}
		whole.SetGroupVersionKind(m.Infra.GroupVersionKind())
		if err := o.Live.Get(ctx, client.ObjectKeyFromObject(m.Infra), whole); err != nil {
			return host{}, client.IgnoreNotFound(err)
		}
		return hostIn(whole.Object), nil
	})
}

func hostIn(infraMachine map[string]any) host {
	providerID, _, _ := unstructured.NestedString(infraMachine, "spec", "providerID")
	addresses, _, _ := unstructured.NestedSlice(infraMachine, "status", "addresses")
	provisioned, _, _ := unstructured.NestedBool(infraMachine, "status", "initialization", "provisioned")
	ready, _, _ := unstructured.NestedBool(infraMachine, "status", "ready")
	return host{providerID: providerID, absent: providerID == "" && len(addresses) == 0 && !provisioned && !ready}
}
