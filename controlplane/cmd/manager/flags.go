package main

import (
	"errors"
	"flag"
	"time"

	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/logs"
	logsv1 "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register" // For --logging-format=json.
	"sigs.k8s.io/cluster-api/feature"
	capiflags "sigs.k8s.io/cluster-api/util/flags"

	"github.com/keelson/keelson/internal/rules/versions"
)

// options has every flag of upstream's manager, with its default, so that a Deployment's arguments carry over.
type options struct {
	blocked         versions.Ranges
	showVersion     bool
	nodeHelperImage string

	namespace, watchFilter                          string
	leaderElect                                     bool
	leaseDuration, renewDeadline, retryPeriod       time.Duration
	concurrency, clusterConcurrency                 int
	qps, clusterQPS                                 float32
	burst, clusterBurst                             int
	syncPeriod, gracePeriod                         time.Duration
	etcdDialTimeout, etcdCallTimeout                time.Duration
	webhookPort                                     int
	webhookCertDir, webhookCertName, webhookKeyName string
	healthAddress, profilerAddress                  string
	extensionCertFile, extensionKeyFile             string
	contentionProfiling                             bool
	skipMigrationPhases                             []string

	diagnostics capiflags.ManagerOptions
	logs        *logsv1.LoggingConfiguration
}

func parseFlags() (*options, error) {
	o, fs := &options{logs: logs.NewOptions()}, pflag.CommandLine
	fs.Var(&o.blocked, "blocked-management-versions",
		"Kubernetes minors that a management cluster must not move to, such as 1.35,>=1.38, or none.")
	fs.StringVar(&o.nodeHelperImage, "node-helper-image", "",
		"The image from which workload nodes run keelson-node, or self for the manager's own.")
	fs.BoolVar(&o.showVersion, "version", false, "Print the version and exit.")

	fs.StringVar(&o.namespace, "namespace", "", "Serve only this namespace.")
	fs.StringVar(&o.watchFilter, "watch-filter", "", "Serve only objects whose cluster.x-k8s.io/watch-filter label has this value.")
	fs.BoolVar(&o.leaderElect, "leader-elect", false, "Act only while holding a Lease in POD_NAMESPACE, so that replicas can stand by.")
	fs.DurationVar(&o.leaseDuration, "leader-elect-lease-duration", time.Minute,
		"How long a standby waits before it takes a Lease that is not renewed.")
	fs.DurationVar(&o.renewDeadline, "leader-elect-renew-deadline", 40*time.Second,
		"How long the leader tries to renew its Lease before it exits.")
	fs.DurationVar(&o.retryPeriod, "leader-elect-retry-period", 5*time.Second, "The pause between tries to take or renew the Lease.")
	fs.IntVar(&o.concurrency, "kubeadmcontrolplane-concurrency", 100, "How many control planes are reconciled at once.")
	fs.IntVar(&o.clusterConcurrency, "clustercache-concurrency", 100, "How many workload clusters are connected to or probed at once.")
	fs.Float32Var(&o.qps, "kube-api-qps", 100, "The rate limit for the management cluster, in requests a second.")
	fs.IntVar(&o.burst, "kube-api-burst", 200, "The burst allowed above --kube-api-qps.")
	fs.Float32Var(&o.clusterQPS, "clustercache-client-qps", 20, "The rate limit for each workload cluster, in requests a second.")
	fs.IntVar(&o.clusterBurst, "clustercache-client-burst", 30, "The burst allowed above --clustercache-client-qps.")
	fs.DurationVar(&o.syncPeriod, "sync-period", 10*time.Minute, "How often every control plane is looked at even if nothing changed.")
	fs.DurationVar(&o.gracePeriod, "remote-conditions-grace-period", 5*time.Minute,
		"How long an unreachable cluster's health is shown as last known. At least 2m.")
	fs.DurationVar(&o.etcdDialTimeout, "etcd-dial-timeout-duration", 10*time.Second,
		"How long an etcd member gets to connect and answer before it counts as dead.")
	fs.DurationVar(&o.etcdCallTimeout, "etcd-call-timeout-duration", 15*time.Second, "How long any other request to etcd may take.")
	fs.IntVar(&o.webhookPort, "webhook-port", 9443, "The port of the webhooks.")
	fs.StringVar(&o.webhookCertDir, "webhook-cert-dir", "/tmp/k8s-webhook-server/serving-certs/",
		"The directory with the webhooks' certificate and key.")
	fs.StringVar(&o.webhookCertName, "webhook-cert-name", "tls.crt", "The certificate's file name.")
	fs.StringVar(&o.webhookKeyName, "webhook-key-name", "tls.key", "The key's file name.")
	fs.StringVar(&o.healthAddress, "health-addr", ":9440", "Where /healthz and /readyz are served.")
	fs.StringVar(&o.profilerAddress, "profiler-address", "", "Where pprof is served, if anywhere.")
	fs.BoolVar(&o.contentionProfiling, "contention-profiling", false, "Record blocking events for pprof.")
	fs.StringSliceVar(&o.skipMigrationPhases, "skip-crd-migration-phases", nil,
		"CRD migration phases to leave out: StorageVersionMigration, CleanupManagedFields.")
	fs.String("etcd-client-log-level", "info", "No effect: etcd probes are logged at -v=4.")
	fs.StringVar(&o.extensionCertFile, "runtime-extension-client-cert-file", "", "A certificate with which to call runtime extensions.")
	fs.StringVar(&o.extensionKeyFile, "runtime-extension-client-key-file", "", "That certificate's key.")

	o.logs.Verbosity = 2
	logsv1.AddFlags(o.logs, fs)
	capiflags.AddManagerOptions(fs, &o.diagnostics)
	feature.MutableGates.AddFlag(fs)
	fs.AddGoFlagSet(flag.CommandLine)
	fs.SetNormalizeFunc(cliflag.WordSepNormalizeFunc)
	pflag.Parse()

	switch {
	case o.gracePeriod < 2*time.Minute:
		return nil, errors.New("--remote-conditions-grace-period is shorter than it takes to notice a lost connection: use 2m or more")
	case o.etcdDialTimeout <= 0 || o.etcdCallTimeout <= 0:
		return nil, errors.New("--etcd-dial-timeout-duration and --etcd-call-timeout-duration would count every member as dead: " +
			"make both positive")
	}
	return o, logsv1.ValidateAndApply(o.logs, nil)
}
