package observe

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/workload/etcd"
	"github.com/keelson/keelson/internal/workload/kubeadmconfig"
	"github.com/keelson/keelson/internal/workload/nodehelper"
	"github.com/keelson/keelson/internal/workload/workloadconfig"
)

// answerWithin bounds the reads of a workload cluster's API, so that one which hangs delays only its own status.
const answerWithin = 10 * time.Second

// Clusters connects to workload clusters. Cluster API's ClusterCache is one.
type Clusters interface {
	GetClient(ctx context.Context, cluster client.ObjectKey) (client.Client, error)
	GetUncachedClient(ctx context.Context, cluster client.ObjectKey) (client.Client, error)
	GetRESTConfig(ctx context.Context, cluster client.ObjectKey) (*rest.Config, error)
}

// Workload is a workload cluster that has just answered.
type Workload struct {
	// Cached is for Nodes and static Pods only: it would start a watch for any other kind.
	Cached client.Client
	Client client.Client
	Config *rest.Config
	// Etcd is nil when etcd is external. EtcdProblem says why its members are not known, if they are not.
	Etcd        *etcd.Cluster
	EtcdProblem error

	// KubeadmConfig is the ConfigMap as it should be, and how it differs. ConfigProblem says why no Machine can join with it.
	KubeadmConfig kubeadmconfig.Alignment
	ConfigProblem error
	// StoredKubeadmConfig is that ConfigMap as it is, and Order the Secret of an update in place. Either may be nil.
	StoredKubeadmConfig *corev1.ConfigMap
	Order               *corev1.Secret
	// DNSWithheld is true if KubeadmConfig leaves out the spec's dns settings, because CoreDNS cannot be moved to them.
	DNSWithheld bool
	// UncheckedAuthorities names the Secrets that could not be compared with what the cluster trusts.
	UncheckedAuthorities []string
}

// WithWorkload returns a State that also has what the workload cluster says. One that does not answer leaves all health unknown.
func (o *Observer) WithWorkload(ctx context.Context, state *State) *State {
	state = state.Copy()
	o.workload(ctx, state, nil)
	return state
}

// workload reads past the caches if there is an earlier reading to confirm.
func (o *Observer) workload(ctx context.Context, state, earlier *State) {
	s := &state.Observation
	o.letters(ctx, state)
	if o.staysSilent(ctx, state) {
		return
	}
	if s.Unmanageable != "" || len(s.Machines) == 0 {
		s.Recovery.AnswersAnew = o.answersAnew(ctx, state, answerWithin)
		return
	}
	w, machines, err := o.connect(ctx, state, earlier != nil)
	if err != nil {
		// ClusterCache logs why it is not connected.
		if !errors.Is(err, clustercache.ErrClusterNotConnected) {
			log.FromContext(ctx).V(2).Info("The workload cluster does not answer", "err", err)
		}
		s.KubeconfigRefusal = o.kubeconfigRefusal(ctx, state)
		s.APILacksEtcd, s.Recovery.AnswersAnew = o.apiLacksEtcd(ctx, state), o.answersAnew(ctx, state, answerWithin)
		return
	}
	state.Workload, s.Reachable, s.Machines, s.KubeadmConfig = w, true, machines, w.configState()
	if s.KubeadmConfig == plan.ConfigBlank && !s.ConfigUsable() {
		w.ConfigProblem = errEmptiedKubeadmConfig
	}
	state.checkAuthorities(ctx, earlier)
	if !s.ExternalEtcd && s.Initialized() {
		s.Etcd, w.EtcdProblem = o.probe(ctx, state, earlier)
		etcdSpace(ctx, state)
	}
	if err := o.restoredData(ctx, state); err != nil {
		log.FromContext(ctx).V(2).Info("Cannot tell whether the cluster serves its snapshot", "err", err)
	}
	for i := range s.Machines {
		dateHealth(state, i)
	}
}

const byUpload = ", for example with kubeadm init phase upload-config kubeadm"

var (
	errNoKubeadmConfig      = errors.New("it does not exist: restore it" + byUpload)
	errEmptiedKubeadmConfig = errors.New("its ClusterConfiguration has been emptied: restore that" + byUpload)
)

func (w *Workload) configState() plan.ConfigState {
	switch {
	case errors.Is(w.ConfigProblem, errNoKubeadmConfig):
		return plan.ConfigMissing
	case w.ConfigProblem != nil:
		return plan.ConfigUnreadable
	case w.KubeadmConfig.Blank:
		return plan.ConfigBlank
	case len(w.KubeadmConfig.Drift) > 0:
		return plan.ConfigDrifted
	}
	return plan.ConfigSynced
}

func (o *Observer) connect(ctx context.Context, state *State, uncached bool) (w *Workload, machines []plan.Machine, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	key := client.ObjectKeyFromObject(state.Cluster)
	w = &Workload{}
	if w.Config, err = o.Clusters.GetRESTConfig(ctx, key); err != nil {
		return nil, nil, err
	}
	if w.Cached, err = o.Clusters.GetClient(ctx, key); err != nil {
		return nil, nil, err
	}
	if w.Client, err = o.Clusters.GetUncachedClient(ctx, key); err != nil {
		return nil, nil, err
	}

	// This read is also the proof that the cluster answers now: a cache would go on answering without it.
	configMap := &corev1.ConfigMap{}
	switch err := w.Client.Get(ctx, kubeadmconfig.Key, configMap); {
	case apierrors.IsNotFound(err):
		w.ConfigProblem = errNoKubeadmConfig
	case err != nil:
		return nil, nil, err
	default:
		w.StoredKubeadmConfig = configMap
		state.alignUsable(ctx, w, configMap)
	}
	// The Order comes first, so that the health which is read is no older than the node's report.
	if state.Observation.Order, err = w.readOrder(ctx, &state.Observation); err != nil {
		return nil, nil, err
	}

	machines, err = w.readMachines(ctx, state, uncached)
	return w, machines, err
}

// readMachines returns the Observation's Machines with what their Nodes and Pods show.
func (w *Workload) readMachines(ctx context.Context, state *State, uncached bool) ([]plan.Machine, error) {
	reader := w.Cached
	if uncached {
		reader = w.Client
	}
	pods, err := staticPods(ctx, reader)
	if err != nil {
		return nil, err
	}
	machines := slices.Clone(state.Observation.Machines)
	for i := range machines {
		m := &machines[i]
		if m.Node == "" {
			m.Node, err = nodeByProviderID(ctx, w.Cached, state.details[i].host.providerID)
		}
		if err == nil {
			err = nodeHealth(ctx, reader, m, pods, state.Observation.ExternalEtcd)
		}
		if err == nil && state.Observation.AsksAboutAPIServer(*m) {
			err = w.askAboutAPIServer(ctx, m, state.Machines[i].APIServerPort())
		}
		if err != nil {
			return nil, err
		}
	}
	if state.Observation.ComparesNodes() {
		findLacks(ctx, state, reader, w.Client, machines)
	}
	return machines, nil
}

// askAboutAPIServer finds out how far the stop of a leaving Machine's API server has come.
func (w *Workload) askAboutAPIServer(ctx context.Context, m *plan.Machine, port int32) (err error) {
	// In this order, a Pod that was deleted just after it ran is not taken for one that never did.
	if m.StopPod, err = nodehelper.ReadStopPod(ctx, w.Client, m.Name); err == nil {
		m.APIServer = nodehelper.ProbeAPIServer(ctx, w.Config, m.Node, port)
	}
	return err
}

// nodeByProviderID finds a Node that Cluster API has yet to link, or never will because the Machine is deleting.
func nodeByProviderID(ctx context.Context, reader client.Reader, providerID string) (string, error) {
	if providerID == "" {
		return "", nil
	}
	var nodes corev1.NodeList
	if err := reader.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return "", err
	}
	for i := range nodes.Items {
		if nodes.Items[i].Spec.ProviderID == providerID {
			return nodes.Items[i].Name, nil
		}
	}
	return "", nil
}

// kubeconfigRefusal says why no connection is made with a cluster's kubeconfig Secret. ClusterCache would only log that.
// It is empty if the Secret is sound, or is missing, which upkeep mends.
func (o *Observer) kubeconfigRefusal(ctx context.Context, state *State) string {
	_, err := workloadconfig.Read(ctx, o.Cached, client.ObjectKeyFromObject(state.Cluster))
	refusal, _ := errors.AsType[workloadconfig.Refusal](err)
	return string(refusal)
}

// apiLacksEtcd asks a cluster that has failed a read whether etcd is the cause, since an API server's readiness needs no
// etcd to be served. Each API server knows only its own member, so this asks on several new connections, which a load
// balancer sends to a healthy one if it has any. Only an outage that has been reported, with no known cause, is worth the wait.
func (o *Observer) apiLacksEtcd(ctx context.Context, state *State) bool {
	if last := state.Observation.LastOutage.Reason; last == "" || last == v1alpha1.QuorumLostReason {
		return false
	}
	config, err := o.Clusters.GetRESTConfig(ctx, client.ObjectKeyFromObject(state.Cluster))
	if err != nil {
		return false
	}
	config = rest.CopyConfig(config)
	// An API server gives etcd two seconds.
	config.NextProtos, config.Timeout = []string{"http/1.1"}, 5*time.Second
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return false
	}
	for range state.Observation.Machines {
		// The answer that matters comes with an error.
		checks, _ := server.RESTClient().Get().AbsPath("/readyz").SetHeader("Connection", "close").DoRaw(ctx)
		if !bytes.Contains(checks, []byte("[-]etcd failed")) {
			return false
		}
	}
	return len(state.Observation.Machines) > 0
}
