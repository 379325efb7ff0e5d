// Command manager runs Keelson's controllers and webhooks. The binary must be named manager:
// that is the field manager of its plain patches, as it is of upstream's.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	_ "golang.org/x/crypto/x509roots/fallback" // The image has no files but the programs.
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/cluster-api/controllers/crdmigrator"
	"sigs.k8s.io/cluster-api/controllers/remote"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util/apiwarnings"
	capiflags "sigs.k8s.io/cluster-api/util/flags"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/keelson/keelson/controlplane"
	"github.com/keelson/keelson/controlplane/metrics"
	"github.com/keelson/keelson/internal/capi/extension"
	"github.com/keelson/keelson/internal/capi/scheme"
	"github.com/keelson/keelson/internal/cli/buildinfo"
	"github.com/keelson/keelson/internal/fleet"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/internal/workload/etcd"
	"github.com/keelson/keelson/webhooks"
	"github.com/keelson/keelson/webhooks/preview"
)

// For the diagnostics endpoint, which checks who asks.
// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create

// For the CRD migrator.
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions;customresourcedefinitions/status,verbs=update;patch,resourceNames=kubeadmcontrolplanes.controlplane.cluster.x-k8s.io;kubeadmcontrolplanetemplates.controlplane.cluster.x-k8s.io
// +kubebuilder:rbac:groups=controlplane.cluster.x-k8s.io,resources=kubeadmcontrolplanetemplates,verbs=get;list;watch;patch;update

const name = "keelson-manager"

func main() {
	if err := run(ctrl.SetupSignalHandler()); err != nil {
		fmt.Fprintln(os.Stderr, "manager:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	o, err := parseFlags()
	if err != nil {
		return err
	}
	if o.showVersion {
		fmt.Println("manager", buildinfo.Version())
		return nil
	}
	ctrl.SetLogger(klog.Background())
	klog.InfoS("Starting Keelson", "version", buildinfo.Version())
	if o.contentionProfiling {
		runtime.SetBlockProfileRate(1)
	}
	election, err := newElection(o)
	if err != nil {
		return err
	}
	mgr, err := newManager(o, election)
	if err != nil {
		return err
	}
	warning, err := versionfacts.CheckManagementCluster(ctx, mgr.GetConfig(), mgr.GetAPIReader(), o.blocked)
	if err != nil {
		return err
	}
	if warning != "" {
		klog.Warning(warning)
	}
	if err := setup(ctx, mgr, o, election); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newManager(o *options, election *election) (ctrl.Manager, error) {
	restConfig, err := ctrl.GetConfig()
	if err != nil {
		return nil, fmt.Errorf("finding the management cluster (use --kubeconfig outside a Pod): %w", err)
	}
	restConfig.QPS, restConfig.Burst, restConfig.UserAgent = o.qps, o.burst, remote.DefaultClusterAPIUserAgent(name)
	restConfig.WarningHandler = apiwarnings.DefaultHandler(klog.Background())
	if err := metrics.MergeWorkloadHosts(restConfig); err != nil {
		return nil, err
	}
	tlsOptions, metricsOptions, err := capiflags.GetManagerOptions(o.diagnostics)
	if err != nil {
		return nil, err
	}
	lock, err := election.lock(restConfig, o)
	if err != nil {
		return nil, fmt.Errorf("preparing leader election: %w", err)
	}
	// A Secret that the cache does not select would look absent.
	uncached := []client.Object{&corev1.Secret{}, &corev1.ConfigMap{}}
	return ctrl.NewManager(restConfig, ctrl.Options{
		Scheme:     scheme.New(),
		Cache:      cacheOptions(o),
		Client:     client.Options{Cache: &client.CacheOptions{Unstructured: true, DisableFor: uncached}},
		Controller: config.Controller{UsePriorityQueue: new(feature.Gates.Enabled(feature.PriorityQueue)), CacheSyncTimeout: 5 * time.Minute},

		LeaderElection: o.leaderElect, LeaderElectionID: observe.KeelsonLease, LeaderElectionResourceLockInterface: lock,
		LeaseDuration: &o.leaseDuration, RenewDeadline: &o.renewDeadline, RetryPeriod: &o.retryPeriod, LeaderElectionReleaseOnCancel: true,

		Metrics: *metricsOptions, HealthProbeBindAddress: o.healthAddress, PprofBindAddress: o.profilerAddress,
		WebhookServer: metrics.CountRefusals(webhook.NewServer(webhook.Options{
			Port: o.webhookPort, CertDir: o.webhookCertDir, CertName: o.webhookCertName, KeyName: o.webhookKeyName, TLSOpts: tlsOptions,
		})),
	})
}

func setup(ctx context.Context, mgr ctrl.Manager, o *options, election *election) error {
	clientOptions := client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()}
	live, err := client.New(mgr.GetConfig(), clientOptions)
	if err != nil {
		return err
	}
	indexed, err := withIndexes(ctx, mgr.GetCache())
	if err != nil {
		return fmt.Errorf("indexing the cache: %w", err)
	}
	clientOptions.Cache = &client.CacheOptions{Reader: indexed, Unstructured: true}
	cached, err := client.New(mgr.GetConfig(), clientOptions)
	if err != nil {
		return err
	}
	clusters, err := connectClusters(ctx, mgr, cached, o)
	if err != nil {
		return err
	}

	index, err := fleet.Watch(ctx, mgr.GetCache(), observe.Member)
	if err != nil {
		return err
	}
	inspector := &versionfacts.Inspector{Client: cached, APIReader: live, Clusters: clusters, Blocked: o.blocked}
	observer := &observe.Observer{
		Cached: cached, Live: live, Clusters: clusters, Versions: inspector, Namespace: o.namespace, PoliciesCached: new(atomic.Bool),
		Fleet: index, TendsEtcd: true, IndexesMachines: true, EtcdKindsCached: new(atomic.Bool),
		Etcd:            &etcd.Pool{DialTimeout: o.etcdDialTimeout, CallTimeout: o.etcdCallTimeout},
		NodeHelperImage: nodeHelperImage(ctx, live, o.nodeHelperImage),
	}
	if feature.Gates.Enabled(feature.InPlaceUpdates) {
		observer.Extensions = &extension.Client{Live: live, CertFile: o.extensionCertFile, KeyFile: o.extensionKeyFile}
	}
	previewer := preview.Previewer{Observer: &observe.Observer{
		Cached: cached, Live: live, Fleet: index, PoliciesCached: observer.PoliciesCached, EtcdKindsCached: observer.EtcdKindsCached,
		NodeHelperImage: observer.NodeHelperImage,
	}}
	if o.namespace != "" {
		// A shard's webhooks are asked about every namespace.
		previewer.Observer.Cached, previewer.Observer.Fleet, previewer.Observer.EtcdKindsCached = live, nil, nil
	}
	migrator := &crdmigrator.CRDMigrator{Client: mgr.GetClient(), APIReader: live, Config: map[client.Object]crdmigrator.ByObjectConfig{
		&controlplanev1.KubeadmControlPlane{}:         {UseStatusForStorageVersionMigration: true},
		&controlplanev1.KubeadmControlPlaneTemplate{}: {},
	}}
	for _, phase := range o.skipMigrationPhases {
		migrator.SkipCRDMigrationPhases = append(migrator.SkipCRDMigrationPhases, crdmigrator.Phase(phase))
	}
	return errors.Join(
		controlplane.Setup(ctx, mgr, controlplane.Options{
			Observer: observer, Clusters: clusters, WatchFilter: o.watchFilter, GracePeriod: o.gracePeriod, Concurrency: o.concurrency,
			ConfirmLead: func(ctx context.Context) error { return election.check(ctx, live) },
		}),
		migrator.SetupWithManager(ctx, mgr, controller.Options{MaxConcurrentReconciles: 1}),
		webhooks.Setup(mgr, *inspector, previewer.Warnings),
		metrics.WatchFleet(mgr.GetCache()),
		mgr.AddHealthzCheck("webhook", mgr.GetWebhookServer().StartedChecker()),
		mgr.AddReadyzCheck("webhook", mgr.GetWebhookServer().StartedChecker()),
	)
}
