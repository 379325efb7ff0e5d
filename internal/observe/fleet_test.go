package observe

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache/informertest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllertest"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/scheme"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/policy"
	"github.com/keelson/keelson/internal/record"
)

var stageScheme = scheme.New()

// laggingWorld is an earlier stage of two control planes, and a watch that brings their changes only when it is told to.
type laggingWorld struct {
	client.Client
	blind    blindness
	policies []policy.Policy
	stored   []controlPlane
	clusters []clusterv1.Cluster
	version  int
	// inFlight are the versions that the watch has yet to bring, and heard the last that it brought of each control plane.
	inFlight []*controlPlane
	heard    map[string]*controlPlane
	watch    *controllertest.FakeInformer
	index    *fleet.Watched
	// wholeLists counts the lists of every control plane.
	wholeLists int
}

// blindness takes one of the two guards away, to show that the search needs it.
type blindness struct{ toOwnWrites, toHolders bool }

func newLaggingWorld(ctx context.Context, g Gomega, blind blindness) *laggingWorld {
	in := func(stage string) policy.Scope {
		return policy.Scope{Clusters: labels.Set{"stage": stage}.AsSelector()}
	}
	w := &laggingWorld{blind: blind, heard: map[string]*controlPlane{}, stored: make([]controlPlane, 2)}
	w.policies = []policy.Policy{{Name: "dev", Scope: in("dev")}, {Name: "production", Scope: in("production"), After: "dev"}}
	informers := &informertest.FakeInformers{Scheme: stageScheme}
	var err error
	w.index, err = fleet.Watch(ctx, informers, Member)
	g.Expect(err).NotTo(HaveOccurred())
	w.index.SetPolicies(w.policies)
	informerOf := func(kind client.Object) *controllertest.FakeInformer {
		informer, err := informers.FakeInformerFor(ctx, kind)
		g.Expect(err).NotTo(HaveOccurred())
		return informer
	}
	informerOf(&corev1.Namespace{}).Add(&corev1.Namespace{})
	w.watch = informerOf(&controlPlane{})
	for i := range w.stored {
		cluster := clusterv1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i), Labels: map[string]string{"stage": "dev"}}}
		cluster.Spec.ControlPlaneRef.Kind, cluster.Spec.ControlPlaneRef.Name = "KubeadmControlPlane", cluster.Name
		w.clusters = append(w.clusters, cluster)
		informerOf(&cluster).Add(&cluster)
		w.store(i, settles)
		w.deliver()
	}
	g.Expect(w.index.Synced()).To(BeTrue())
	return w
}

type turnOfEvents string

const settles, stalls, goesDown turnOfEvents = "settles", "stalls", "goes down"

func (w *laggingWorld) store(i int, turn turnOfEvents) *controlPlane {
	w.version++
	kcp := &controlPlane{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i), ResourceVersion: strconv.Itoa(w.version)}}
	stored, now := plan.Record{Admitted: "a"}, time.Unix(int64(w.version), 0).UTC()
	switch turn {
	case settles:
		stored.Settled = plan.Since{Revision: "a", Time: now}
		kcp.Status.Conditions = []metav1.Condition{{Type: clusterv1.AvailableCondition, Status: metav1.ConditionTrue}}
	case stalls:
		stored.Replacement = plan.Replacement{Revision: "a", Started: now}
		kcp.Status.Conditions = []metav1.Condition{{Type: v1alpha1.RolloutStalledCondition, Status: metav1.ConditionTrue}}
	case goesDown:
	}
	record.Write(&kcp.ObjectMeta, stored)
	w.stored[i], w.inFlight = *kcp, append(w.inFlight, kcp)
	return kcp
}

func (w *laggingWorld) deliver() {
	if len(w.inFlight) == 0 {
		return
	}
	next := w.inFlight[0]
	if last := w.heard[next.Name]; last != nil {
		w.watch.Update(last, next)
	} else {
		w.watch.Add(next)
	}
	w.heard[next.Name], w.inFlight = next, w.inFlight[1:]
}

// List serves what is stored, as the API server would.
func (w *laggingWorld) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	selector := (&client.ListOptions{}).ApplyOptions(options).LabelSelector
	switch list := list.(type) {
	case *clusterv1.ClusterList:
		list.Items = w.clusters
	case *controlplanev1.KubeadmControlPlaneList:
		if selector == nil {
			w.wholeLists++
		}
		list.Items = slices.DeleteFunc(slices.Clone(w.stored), func(kcp controlPlane) bool {
			return selector != nil && (w.blind.toHolders || !selector.Matches(labels.Set(kcp.Labels)))
		})
	}
	return nil
}

// stageAsRead is the earlier stage in the reading that would admit a revision of the later one.
func (w *laggingWorld) stageAsRead(ctx context.Context, index *fleet.Watched) []plan.Stage {
	state := &State{KCP: &controlPlane{ObjectMeta: metav1.ObjectMeta{Name: "asker"}}, policies: w.policies}
	state.Observation.Spec.Name, state.Observation.Fleet.Policies = "pending", w.policies[1:]
	(&Observer{Live: w, Fleet: index}).others(ctx, state, PastCacheWithStages)
	return state.Observation.Fleet.Stages
}

type move struct {
	name string
	make func(*laggingWorld)
}

func movesOfALaggingWorld() []move {
	moves := []move{{"the watch brings one change", (*laggingWorld).deliver}}
	for i := range 2 {
		for _, turn := range []turnOfEvents{settles, stalls, goesDown} {
			moves = append(moves, move{fmt.Sprint(i, " ", turn), func(w *laggingWorld) {
				if kcp := w.store(i, turn); !w.blind.toOwnWrites {
					w.index.Wrote(kcp)
				}
			}})
		}
		moves = append(moves, move{fmt.Sprint(i, " stalls under another manager"), func(w *laggingWorld) { w.store(i, stalls) }})
	}
	return moves
}

// searchForStaleStage tries every order of some moves. It returns the first after which the reading differs from a list of
// the whole fleet, or makes such a list although the watch is not behind.
func searchForStaleStage(t *testing.T, blind blindness, made []move, more int) (trace []string) {
	t.Helper()
	w := newLaggingWorld(t.Context(), NewWithT(t), blind)
	for _, m := range made {
		m.make(w)
		trace = append(trace, m.name)
	}
	read := w.stageAsRead(t.Context(), w.index)
	wasteful := w.wholeLists > 0 && len(w.inFlight) == 0
	if same, _ := Equal(w.stageAsRead(t.Context(), nil)).Match(read); !same || wasteful || len(read[0].Members) == 0 {
		return append(trace, "the promotion is read")
	}
	if more == 0 {
		return nil
	}
	for _, m := range movesOfALaggingWorld() {
		if trace := searchForStaleStage(t, blind, append(slices.Clone(made), m), more-1); trace != nil {
			return trace
		}
	}
	return nil
}

func TestAPromotionSeesWhatKeelsonHasStoredHoweverTheWatchLags(t *testing.T) {
	g := NewWithT(t)
	g.Expect(searchForStaleStage(t, blindness{}, nil, 4)).To(BeEmpty())
	g.Expect(searchForStaleStage(t, blindness{toOwnWrites: true}, nil, 1)).To(ContainElement("0 settles"))
	g.Expect(searchForStaleStage(t, blindness{toHolders: true}, nil, 1)).To(ContainElement("0 stalls under another manager"))
}
