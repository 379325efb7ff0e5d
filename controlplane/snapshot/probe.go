package snapshot

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/etcdjob"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/store"
)

// +kubebuilder:rbac:groups=keelson.cluster.x-k8s.io,resources=etcdpolicies/status,verbs=patch

// secretsPoll is how often a policy's Secrets are looked at. To watch them, the manager would have to cache every Secret.
const secretsPoll = 5 * time.Second

// prober writes each EtcdPolicy's status. No decision reads that.
type prober struct {
	etcdjob.Runner
	// changed is told of a policy whose Secrets or whose store's answer are no longer what they were.
	changed func(context.Context, client.Object)
	// probes has the last probe of each policy, by name.
	probes sync.Map
}

type probe struct {
	// versions names the state of the policy and of its Secrets.
	versions string
	failure  string
	due      time.Time
	// written is the condition that this manager last stored.
	written metav1.Condition
}

func (p *prober) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	object := &v1alpha1.EtcdPolicy{}
	if err := p.Cached.Get(ctx, request.NamespacedName, object); err != nil {
		p.probes.Delete(request.Name)
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	stored, _ := p.probes.Load(object.Name)
	last, _ := stored.(probe)
	ready := metav1.Condition{Type: v1alpha1.EtcdPolicyReadyCondition, Status: metav1.ConditionFalse, ObservedGeneration: object.Generation}
	wanted, errs := policy.ParseEtcd(object)
	if len(errs) == 0 && wanted.Snapshots != nil {
		last = p.probeIfDue(ctx, object, wanted, last)
	} else {
		last = probe{}
	}
	switch unopened := p.unopened(object.Name); {
	case len(errs) > 0:
		ready.Reason, ready.Message = v1alpha1.EtcdPolicyInvalidReason, etcdjob.Message(errs[0])
	case last.failure != "":
		ready.Reason, ready.Message = v1alpha1.StoreUnusableReason, last.failure
	case unopened != "":
		ready.Reason, ready.Message = v1alpha1.WrongKeyReason, fmt.Sprintf("Snapshot %s: %v", unopened, store.ErrWrongKey)
	default:
		ready.Status, ready.Reason = metav1.ConditionTrue, v1alpha1.EtcdPolicyReadyCondition
	}
	// Shards see different clusters, and would correct each other for ever.
	before := object.DeepCopy()
	if (ready != last.written || len(before.Status.Conditions) == 0) && meta.SetStatusCondition(&object.Status.Conditions, ready) {
		if err := p.Cached.Status().Patch(ctx, object, client.MergeFrom(before)); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
	}
	last.written = ready
	p.probes.Store(object.Name, last)
	return ctrl.Result{RequeueAfter: secretsPoll}, nil
}

func (p *prober) probeIfDue(ctx context.Context, object *v1alpha1.EtcdPolicy, wanted policy.Etcd, last probe) probe {
	next := probe{versions: p.versions(ctx, object), due: time.Now().Add(surveyEvery), written: last.written}
	if next.versions == last.versions && time.Now().Before(last.due) {
		return last
	}
	working, cancel := context.WithTimeout(ctx, surveyRetry)
	defer cancel()
	if err := store.Probe(working, p.Live, wanted); err != nil {
		next.failure, next.due = etcdjob.Message(err), time.Now().Add(surveyRetry)
	}
	if last.versions != "" && (next.versions != last.versions || (next.failure == "") != (last.failure == "")) {
		p.changed(ctx, object)
	}
	return next
}

func (p *prober) versions(ctx context.Context, object *v1alpha1.EtcdPolicy) string {
	versions := fmt.Sprint(object.UID, "/", object.Generation)
	for _, ref := range []*v1alpha1.SecretReference{&object.Spec.Snapshots.EncryptionKey, object.Spec.Snapshots.Store.Credentials} {
		if ref != nil {
			secret := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
			_ = p.Live.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, secret) // The probe words a failure.
			versions += "/" + secret.ResourceVersion
		}
	}
	return versions
}

// unopened names a snapshot of one of a policy's clusters that its key does not open, or is empty.
func (p *prober) unopened(policyName string) string {
	var names []string
	for cluster, survey := range p.Surveys.All {
		if survey.Policy.SnapshotsBy == policyName && survey.Unopened != "" {
			names = append(names, survey.Unopened+" of Cluster "+cluster.String())
		}
	}
	if len(names) == 0 {
		return ""
	}
	return slices.Min(names)
}
