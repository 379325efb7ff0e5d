package webhooks

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/record/approval"
)

// recordControlPlaneApprovals writes down who gave an approval, which only the API server's request shows.
func (w *handlers) recordControlPlaneApprovals(ctx context.Context, request admission.Request) admission.Response {
	before, after := &controlPlane{}, &controlPlane{}
	if err := w.decode(request, before, after); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	given := signed(approval.Given(before.Annotations, after.Annotations), request)
	if len(given) > 0 {
		if err := w.describeApprovals(ctx, given, before, after); err != nil {
			return admission.Errored(http.StatusInternalServerError, unchecked(err))
		}
	}
	return recordApprovals(given, before.Annotations, after.Annotations)
}

// describeApprovals notes on each approval what it was given for.
func (w *handlers) describeApprovals(ctx context.Context, given approval.Log, before, after *controlPlane) error {
	observer := observe.Observer{Cached: w.uncached, Live: w.uncached}
	spec, err := observer.SpecRevision(ctx, after)
	var cluster *clusterv1.Cluster
	if owners := ownerNames(before, "Cluster"); err == nil && len(owners) > 0 {
		cluster, err = getCluster(ctx, w.live, before.Namespace, owners[0])
	}
	if err != nil {
		return err
	}
	for i := range given {
		if cluster != nil {
			given[i] = throughTopology(given[i], cluster)
		}
		given[i].Version = after.Spec.Version
		if given[i].Through == after.Spec.Version {
			given[i].Through = ""
		}
		// A name is too short to stand for the content, so the approval is tied to what the approver has before them.
		given[i].Digest = spec.DigestIfNamed(given[i].Revision)
		// A change of the workers has no digest to show that it is the one that waits.
		waits := given[i].Revision == before.Annotations[v1alpha1.PendingRevisionAnnotation]
		if earlier, ok := approval.Read(before.Annotations).PutBack(given[i]); ok && !waits {
			given[i] = earlier
		}
	}
	return nil
}

// throughTopology bounds the upgrade that an approval covers. If Cluster API is only copying the approval from the
// topology, the approval is that of whoever put it there.
func throughTopology(given approval.Approval, cluster *clusterv1.Cluster) approval.Approval {
	original, ok := approval.Read(cluster.Annotations).Of(given.Value(), given.Expedited)
	if ok && approval.Parse(handedDown(cluster)[given.Key()], given.Expedited).Value() == given.Value() {
		return original
	}
	given.Through = cluster.Spec.Topology.Version
	return given
}

// recordClusterApprovals records an approval that is put into a topology, for Cluster API to copy to the control plane.
func (w *handlers) recordClusterApprovals(_ context.Context, request admission.Request) admission.Response {
	before, after := &clusterv1.Cluster{}, &clusterv1.Cluster{}
	if err := w.decode(request, before, after); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	given := signed(approval.Given(handedDown(before), handedDown(after)), request)
	for i := range given {
		given[i].Through = after.Spec.Topology.Version
	}
	return recordApprovals(given, before.Annotations, after.Annotations)
}

func (w *handlers) decode(request admission.Request, before, after runtime.Object) error {
	return errors.Join(w.decoder.DecodeRaw(request.OldObject, before), w.decoder.DecodeRaw(request.Object, after))
}

// handedDown returns the annotations that a Cluster's topology gives its control plane.
func handedDown(cluster *clusterv1.Cluster) map[string]string {
	return cluster.Spec.Topology.ControlPlane.Metadata.Annotations
}

func signed(given approval.Log, request admission.Request) approval.Log {
	for i := range given {
		// The time tells one approval of a revision from the next.
		given[i].By, given[i].At = request.UserInfo.Username, time.Now().UTC().Truncate(time.Millisecond)
	}
	return given
}

// recordApprovals adds to the stored log. Whatever the edit itself did to the log is undone, so nobody can sign for another.
func recordApprovals(given approval.Log, before, after map[string]string) admission.Response {
	for _, a := range given {
		if err := a.Check(); err != nil {
			return admission.Denied(err.Error())
		}
	}
	log := before[v1alpha1.ApprovalsAnnotation]
	if len(given) > 0 {
		log = append(given, approval.Read(before)...).Encode()
	}
	if log == after[v1alpha1.ApprovalsAnnotation] {
		return admission.Allowed("")
	}
	annotations := map[string]string{}
	maps.Copy(annotations, after)
	annotations[v1alpha1.ApprovalsAnnotation] = log
	if log == "" {
		delete(annotations, v1alpha1.ApprovalsAnnotation)
	}
	return admission.Patched("", jsonpatch.NewOperation("add", "/metadata/annotations", annotations))
}
