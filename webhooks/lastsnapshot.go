package webhooks

import (
	"context"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/internal/fleet"
)

// guardLastSnapshot refuses the two deletions that take a cluster's Secrets and Machines all at once, so that no last snapshot
// can be taken: that of its namespace, and its own in the foreground. The API server sends it no other.
func (w *handlers) guardLastSnapshot(ctx context.Context, request admission.Request) admission.Response {
	refusals, err := w.checkLastSnapshots(ctx, request)
	return respond(request.Kind, request.Name, refusals, err)
}

func (w *handlers) checkLastSnapshots(ctx context.Context, request admission.Request) (field.ErrorList, error) {
	if request.Kind.Kind == "Cluster" {
		cluster := &clusterv1.Cluster{}
		if err := w.decoder.DecodeRaw(request.OldObject, cluster); err != nil {
			return nil, err
		}
		return w.protectLastSnapshot(ctx, cluster, "delete it in the background, as kubectl does, and not in the foreground")
	}
	clusters, err := clustersIn(ctx, w.live, request.Name)
	if err != nil {
		return nil, err
	}
	for i := range clusters {
		refusals, err := w.protectLastSnapshot(ctx, &clusters[i], "delete the Cluster first, and its namespace once the control plane has gone")
		if len(refusals) > 0 || err != nil {
			return refusals, err
		}
	}
	return nil, nil
}

// protectLastSnapshot refuses for as long as a cluster that has run has a control plane with an etcd to save.
func (w *handlers) protectLastSnapshot(ctx context.Context, cluster *clusterv1.Cluster, wayOut string) (field.ErrorList, error) {
	if !hasKubeadmControlPlane(cluster) || !ptr.Deref(cluster.Status.Initialization.ControlPlaneInitialized, false) {
		return nil, nil
	}
	wanted, err := fleet.EtcdPolicyOf(ctx, w.live, cluster)
	if err != nil || wanted.Snapshots == nil {
		return nil, err
	}
	kcp := &controlPlane{}
	if err := w.live.Get(ctx, controlPlaneKey(cluster), kcp); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.Etcd.External.IsDefined() {
		return nil, nil
	}
	return forbidDeletion("that would destroy Cluster %s before EtcdPolicy %s can take its last snapshot: %s. "+
		"To go without that snapshot, take the Cluster out of the policy", cluster.Name, wanted.SnapshotsBy, wayOut), nil
}
