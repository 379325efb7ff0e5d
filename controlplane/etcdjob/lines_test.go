package etcdjob_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/etcdjob"
	"github.com/keelson/keelson/internal/capi/scheme"
)

// jobs is a running controller of EtcdSnapshots, each of which stalls until its context ends.
type jobs struct {
	client.WithWatch
	*WithT
	ctx     context.Context
	running sync.Map
}

func (j *jobs) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	if err := j.Get(ctx, request.NamespacedName, &v1alpha1.EtcdSnapshot{}); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	j.running.Store(request.Name, true)
	defer j.running.Delete(request.Name)
	<-ctx.Done()
	return ctrl.Result{}, nil
}

// oneInformer is a cache that has only its informer.
type oneInformer struct {
	cache.Cache
	informer toolscache.SharedIndexInformer
}

func (c oneInformer) GetInformer(context.Context, client.Object, ...cache.InformerGetOption) (cache.Informer, error) {
	return c.informer, nil
}
func (c oneInformer) WaitForCacheSync(context.Context) bool { return true }
func (c oneInformer) Start(ctx context.Context) error {
	c.informer.RunWithContext(ctx)
	return nil
}

func start(t *testing.T) *jobs {
	j := &jobs{WithWatch: fake.NewClientBuilder().WithScheme(scheme.New()).Build(), WithT: NewWithT(t), ctx: t.Context()}
	j.SetDefaultEventuallyTimeout(10 * time.Second)
	changes, err := j.Watch(j.ctx, &v1alpha1.EtcdSnapshotList{})
	j.Expect(err).NotTo(HaveOccurred())
	source := toolscache.ToListWatcherWithWatchListSemantics(&toolscache.ListWatch{
		ListFunc:  func(metav1.ListOptions) (runtime.Object, error) { return &v1alpha1.EtcdSnapshotList{}, nil },
		WatchFunc: func(metav1.ListOptions) (watch.Interface, error) { return changes, nil },
	}, j)
	informer := toolscache.NewSharedIndexInformer(source, &v1alpha1.EtcdSnapshot{}, 0, nil)
	unused := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(unused.Close)
	mgr, err := ctrl.NewManager(&rest.Config{Host: unused.URL}, ctrl.Options{
		Scheme: scheme.New(), Metrics: server.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
		NewClient: func(*rest.Config, client.Options) (client.Client, error) { return j, nil },
		NewCache:  func(*rest.Config, cache.Options) (cache.Cache, error) { return oneInformer{informer: informer}, nil },
	})
	j.Expect(err).NotTo(HaveOccurred())
	j.Expect(etcdjob.Run(mgr, &v1alpha1.EtcdSnapshot{}, j)).To(Succeed())
	ended := make(chan error)
	go func() { ended <- mgr.Start(j.ctx) }()
	t.Cleanup(func() { j.Expect(<-ended).To(Succeed()) })
	return j
}

// IsWatchListSemanticsUnSupported has the informer list and then watch.
func (j *jobs) IsWatchListSemanticsUnSupported() bool { return true }

func (j *jobs) ask(cluster, name, takenFor string) *v1alpha1.EtcdSnapshot {
	job := &v1alpha1.EtcdSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name}}
	job.Spec.ClusterName, job.Annotations = cluster, map[string]string{v1alpha1.TakenForAnnotation: takenFor}
	j.Expect(j.Create(j.ctx, job)).To(Succeed())
	return job
}

func (j *jobs) names() (names []string) {
	for name := range j.running.Range {
		names = append(names, name.(string))
	}
	return names
}

func TestAJobWaitsBehindNoOtherCluster(t *testing.T) {
	j := start(t)
	for i := range 20 {
		j.ask("stalled", fmt.Sprint("stalled-", i), "")
	}
	for i := range 10 {
		j.ask(fmt.Sprint("other-", i), fmt.Sprint("other-", i), "")
	}
	j.ask("stalled", "before", "restore outage")
	j.Eventually(j.names).Should(And(HaveLen(12), ContainElements("before", "other-0", "other-9")))
}

func TestAJobEndsWithItsRequestAndTheNextOneRuns(t *testing.T) {
	j := start(t)
	first := j.ask("prod", "first", "")
	j.Eventually(j.names).Should(ConsistOf("first"))
	withdrawn := j.ask("prod", "withdrawn", "")
	j.ask("prod", "last", "")
	j.Expect(j.Delete(j.ctx, withdrawn)).To(Succeed())
	j.Expect(j.Delete(j.ctx, first)).To(Succeed())
	j.Eventually(j.names).Should(ConsistOf("last"))
}
