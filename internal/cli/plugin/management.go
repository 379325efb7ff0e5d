package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/scheme"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/rules/versions"
	"github.com/keelson/keelson/internal/workload/etcd"
)

// ControlPlane is the object that every verb is about.
type ControlPlane = controlplanev1.KubeadmControlPlane

// The kinds that several verbs name.
var (
	ControlPlaneKind = controlplanev1.GroupVersion.WithKind("KubeadmControlPlane")
	ClusterKind      = clusterv1.GroupVersion.WithKind("Cluster").GroupKind()
)

const (
	// answerTimeout bounds each request to a workload cluster, which the user's machine may have no route to.
	answerTimeout = 5 * time.Second
	// parallelism is how many control planes are read at once.
	parallelism = 16
	// MostAsked is how many workload clusters one command asks about their health. From a pipeline, each may cost a timeout.
	MostAsked = 10
	// BlockedFlag is the manager's flag, which doctor takes too.
	BlockedFlag    = "blocked-management-versions"
	keelsonWebhook = "validation.kubeadmcontrolplane.keelson.cluster.x-k8s.io"
)

// Management is a connection to the management cluster.
type Management struct {
	*App
	Client client.WithWatch
	// Rights is the client at the bottom of any that wrap it.
	Rights *Rights
	Config *rest.Config
	// Namespace is that of -n, if NamespaceGiven, and otherwise the context's.
	Namespace      string
	NamespaceGiven bool
	// SkipWorkloads keeps a forecast from asking the workload cluster, and takes its Machines as healthy.
	SkipWorkloads bool
	etcd          *etcd.Pool
	look          *observe.OneLook

	// Controller is the one in charge. Keelson may be installed and yet stand aside, while upstream's manager renews UpstreamLease.
	Controller       report.Controller
	KeelsonInstalled bool
	UpstreamLease    *observe.Lease
	// Blocked is the manager's --blocked-management-versions.
	Blocked versions.Ranges
	// Unseen names what the user may not read, so that the four fields above are a guess.
	Unseen []string
}

// dial makes a client, and no request yet.
func (a *App) dial() (m *Management, err error) {
	m = &Management{App: a, Rights: &Rights{}, Controller: report.Upstream}
	m.etcd = &etcd.Pool{DialTimeout: answerTimeout, CallTimeout: answerTimeout}
	if m.Config, err = a.kube.ToRESTConfig(); err == nil {
		m.Namespace, m.NamespaceGiven, err = a.kube.ToRawKubeConfigLoader().Namespace()
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w: check --kubeconfig and --context", err)
	}
	// No more than parallelism requests are open at once, which paces a fleet better than a rate would.
	m.Config.QPS = -1
	m.Config.WarningHandler, m.Config.WarningHandlerWithContext = nil, warningRouter{}
	m.Client = m.Rights
	m.Rights.WithWatch, err = client.NewWithWatch(m.Config, client.Options{Scheme: scheme.New()})
	return m, err
}

func (a *App) connect(ctx context.Context) (*Management, error) {
	m, err := a.dial()
	if err != nil {
		return nil, err
	}
	switch _, err := m.Client.RESTMapper().RESTMapping(ControlPlaneKind.GroupKind(), ControlPlaneKind.Version); {
	case meta.IsNoMatchError(err):
		return nil, fmt.Errorf("%s serves no KubeadmControlPlane %s: point --context at a management cluster with Cluster API v1.11 or later",
			m.Config.Host, ControlPlaneKind.Version)
	case err != nil:
		return nil, fmt.Errorf("cannot reach the management cluster: %w: check --kubeconfig and --context", err)
	}
	return m, m.findInstallation(ctx)
}

// Find finds a control plane by its own name, or by its Cluster's: a ClusterClass gives it a random one.
func (m *Management) Find(ctx context.Context, name string) (*ControlPlane, error) {
	kcp, cluster := &ControlPlane{}, &clusterv1.Cluster{}
	key := client.ObjectKey{Namespace: m.Namespace, Name: name}
	err := m.Client.Get(ctx, key, kcp)
	if apierrors.IsNotFound(err) && m.Client.Get(ctx, key, cluster) == nil && cluster.Spec.ControlPlaneRef.Kind == ControlPlaneKind.Kind {
		key.Name = cluster.Spec.ControlPlaneRef.Name
		err = m.Client.Get(ctx, key, kcp)
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("there is no control plane %q in namespace %s: kubectl keelson status -A lists them", name, m.Namespace)
	case err != nil:
		return nil, fmt.Errorf("reading control plane %s: %w", key, err)
	}
	return kcp, nil
}

// Owner returns a control plane's Cluster, or nil if it has none yet.
func (m *Management) Owner(ctx context.Context, kcp *ControlPlane) (*clusterv1.Cluster, error) {
	cluster, err := util.GetOwnerCluster(ctx, m.Client, kcp.ObjectMeta)
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the Cluster of %s: %w", kcp.Name, err)
	}
	return cluster, nil
}

func (m *Management) requireOwner(ctx context.Context, kcp *ControlPlane) (*clusterv1.Cluster, error) {
	cluster, err := m.Owner(ctx, kcp)
	if cluster == nil {
		return nil, cmp.Or(err, fmt.Errorf("%s: %s", kcp.Name, NoOwner))
	}
	return cluster, nil
}

// FindOwned returns a control plane and its Cluster, for a command that needs Keelson.
func (m *Management) FindOwned(ctx context.Context, command, name string) (*ControlPlane, *clusterv1.Cluster, error) {
	if err := m.RequireKeelson(command); err != nil {
		return nil, nil, err
	}
	kcp, err := m.Find(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	cluster, err := m.requireOwner(ctx, kcp)
	return kcp, cluster, err
}

// RequireKeelson keeps a command from seeming to work where nothing would heed it.
func (m *Management) RequireKeelson(command string) error {
	if m.Controller == report.Keelson {
		return nil
	}
	return fmt.Errorf("%s needs Keelson, and Cluster API's own controller is in charge here: see kubectl keelson doctor, and swap first",
		command)
}

// Selection is the flags that choose many control planes.
type Selection struct {
	allNamespaces bool
	selector      string
}

// AddFlags adds -A and -l.
func (s *Selection) AddFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&s.allNamespaces, "all-namespaces", "A", false, "Look in every namespace.")
	cmd.Flags().StringVarP(&s.selector, "selector", "l", "", "Match labels of control plane or Cluster.")
}

// Many reports whether -A or -l was given.
func (s Selection) Many() bool { return s != Selection{} }

// Namespace returns the one to look in, or nothing for all.
func (s Selection) Namespace(m *Management) string {
	if s.allNamespaces {
		return ""
	}
	return m.Namespace
}

// Select returns the one with this name, or with no name all that the selection matches.
func (m *Management) Select(ctx context.Context, name string, s Selection) ([]*ControlPlane, error) {
	if name != "" {
		if s.Many() {
			return nil, errors.New("a name cannot be combined with -A or -l: drop one, and use -n for the namespace")
		}
		kcp, err := m.Find(ctx, name)
		return []*ControlPlane{kcp}, err
	}
	selector, err := labels.Parse(s.selector)
	if err != nil {
		return nil, fmt.Errorf("-l: %w: write it as for kubectl get, such as env=production", err)
	}
	var list controlplanev1.KubeadmControlPlaneList
	if err := m.Client.List(ctx, &list, client.InNamespace(s.Namespace(m))); err != nil {
		return nil, fmt.Errorf("listing control planes: %w", err)
	}
	// Policies select by the Cluster's labels, so those are the ones that a fleet has.
	clusterLabels := map[client.ObjectKey]labels.Set{}
	if !selector.Empty() {
		var clusters clusterv1.ClusterList
		if err := m.Client.List(ctx, &clusters, client.InNamespace(s.Namespace(m))); err != nil {
			return nil, fmt.Errorf("listing Clusters for -l: %w", err)
		}
		for _, cluster := range clusters.Items {
			clusterLabels[client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Spec.ControlPlaneRef.Name}] = cluster.Labels
		}
	}
	var selected []*ControlPlane
	for i := range list.Items {
		if kcp := &list.Items[i]; selector.Matches(labels.Merge(clusterLabels[client.ObjectKeyFromObject(kcp)], kcp.Labels)) {
			selected = append(selected, kcp)
		}
	}
	return selected, nil
}

// InParallel works on several items at once, so that a cluster that is slow to answer does not delay the others.
func InParallel[Item any](items []Item, work func(i int, item Item) error) error {
	var group errgroup.Group
	group.SetLimit(parallelism)
	for i, item := range items {
		group.Go(func() error { return work(i, item) })
	}
	return group.Wait()
}

// findInstallation needs no right beyond discovery, but knows more with them.
func (m *Management) findInstallation(ctx context.Context) error {
	allowForbidden := func(what string, err error) error {
		if apierrors.IsForbidden(err) {
			m.Unseen = append(m.Unseen, what)
		} else if err != nil {
			return fmt.Errorf("listing %s to see which controller runs: %w", what, err)
		}
		return nil
	}
	lease, active, err := observe.ActiveLease(ctx, m.Client, observe.UpstreamLease)
	if err := allowForbidden("Leases, ClusterRoles, ClusterRoleBindings", err); err != nil {
		return err
	}

	// Keelson's CRD outlives a swap back, and a manager can run without a Lease. Its webhook is the surest sign.
	var webhooks admissionv1.ValidatingWebhookConfigurationList
	err = m.Client.List(ctx, &webhooks)
	m.KeelsonInstalled = slices.ContainsFunc(webhooks.Items, func(c admissionv1.ValidatingWebhookConfiguration) bool {
		return slices.ContainsFunc(c.Webhooks, func(w admissionv1.ValidatingWebhook) bool { return w.Name == keelsonWebhook })
	})
	if apierrors.IsForbidden(err) {
		_, mappingErr := m.Client.RESTMapper().RESTMapping(v1alpha1.GroupVersion.WithKind("RolloutPolicy").GroupKind())
		m.KeelsonInstalled = !meta.IsNoMatchError(mappingErr)
	}
	if active {
		m.UpstreamLease = &lease
	} else if m.KeelsonInstalled {
		m.Controller = report.Keelson
	}
	if err := allowForbidden("ValidatingWebhookConfigurations", err); err != nil || !m.KeelsonInstalled {
		return err
	}

	var deployments appsv1.DeploymentList
	err = m.Client.List(ctx, &deployments, client.HasLabels{clusterv1.ProviderNameLabel})
	m.Blocked = blockedBy(deployments.Items)
	return allowForbidden("Deployments", err)
}

// blockedBy reads --blocked-management-versions from the providers' Deployments.
func blockedBy(deployments []appsv1.Deployment) (blocked versions.Ranges) {
	for _, deployment := range deployments {
		for _, container := range deployment.Spec.Template.Spec.Containers {
			args := slices.Concat(container.Command, container.Args)
			for i, arg := range args {
				value, found := strings.CutPrefix(arg, "--"+BlockedFlag+"=")
				if arg == "--"+BlockedFlag && i+1 < len(args) {
					value, found = args[i+1], true
				}
				if found {
					_ = blocked.Set(value) // A manager with a bad value does not start, and so blocks nothing.
				}
			}
		}
	}
	return blocked
}
