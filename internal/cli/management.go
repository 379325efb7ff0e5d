package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/scheme"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/workload/etcd"
)

var controlPlaneKind = controlplanev1.GroupVersion.WithKind("KubeadmControlPlane")

const (
	// answerTimeout bounds each request to a workload cluster, which the user's machine may have no route to.
	answerTimeout = 5 * time.Second
	// parallelism is how many control planes are read at once.
	parallelism = 16
)

// management is a connection to the management cluster.
type management struct {
	client client.WithWatch
	// rights is the client at the bottom of any that wrap it.
	rights *rights
	config *rest.Config
	// namespace is that of -n, if namespaceGiven, and otherwise the context's.
	namespace      string
	namespaceGiven bool

	installation
	etcd *etcd.Pool
	// skipWorkloads keeps a forecast from asking the workload cluster, and takes its Machines as healthy.
	skipWorkloads bool
}

// dial makes a client, and no request yet.
func dial(kube *genericclioptions.ConfigFlags) (m *management, err error) {
	m = &management{etcd: &etcd.Pool{DialTimeout: answerTimeout, CallTimeout: answerTimeout}}
	if m.config, err = kube.ToRESTConfig(); err == nil {
		m.namespace, m.namespaceGiven, err = kube.ToRawKubeConfigLoader().Namespace()
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w: check --kubeconfig and --context", err)
	}
	// No more than parallelism requests are open at once, which paces a fleet better than a rate would.
	m.config.QPS = -1
	m.config.WarningHandler, m.config.WarningHandlerWithContext = nil, warningRouter{}
	m.rights = &rights{}
	m.client = m.rights
	m.rights.WithWatch, err = client.NewWithWatch(m.config, client.Options{Scheme: scheme.New()})
	return m, err
}

func connect(ctx context.Context, kube *genericclioptions.ConfigFlags) (*management, error) {
	m, err := dial(kube)
	if err != nil {
		return nil, err
	}
	switch _, err := m.client.RESTMapper().RESTMapping(controlPlaneKind.GroupKind(), controlPlaneKind.Version); {
	case meta.IsNoMatchError(err):
		return nil, fmt.Errorf("%s serves no KubeadmControlPlane %s: point --context at a management cluster with Cluster API v1.11 or later", m.config.Host, controlPlaneKind.Version)
	case err != nil:
		return nil, fmt.Errorf("cannot reach the management cluster: %w: check --kubeconfig and --context", err)
	}
	m.installation, err = findInstallation(ctx, m.client)
	return m, err
}

// controlPlane finds a control plane by its own name, or by its Cluster's: a ClusterClass gives it a random one.
func (m *management) controlPlane(ctx context.Context, name string) (*controlplanev1.KubeadmControlPlane, error) {
	kcp, cluster, key := &controlplanev1.KubeadmControlPlane{}, &clusterv1.Cluster{}, client.ObjectKey{Namespace: m.namespace, Name: name}
	err := m.client.Get(ctx, key, kcp)
	if apierrors.IsNotFound(err) && m.client.Get(ctx, key, cluster) == nil && cluster.Spec.ControlPlaneRef.Kind == controlPlaneKind.Kind {
		key.Name = cluster.Spec.ControlPlaneRef.Name
		err = m.client.Get(ctx, key, kcp)
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("there is no control plane %q in namespace %s: kubectl keelson status -A lists them", name, m.namespace)
	case err != nil:
		return nil, fmt.Errorf("reading control plane %s: %w", key, err)
	}
	return kcp, nil
}

// owner returns a control plane's Cluster, or nil if it has none yet.
func (m *management) owner(ctx context.Context, kcp *controlplanev1.KubeadmControlPlane) (*clusterv1.Cluster, error) {
	cluster, err := util.GetOwnerCluster(ctx, m.client, kcp.ObjectMeta)
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading the Cluster of %s: %w", kcp.Name, err)
	}
	return cluster, nil
}

// requireKeelson keeps a command from seeming to work where nothing would heed it.
func (m *management) requireKeelson(command string) error {
	if m.controller() == report.Keelson {
		return nil
	}
	return fmt.Errorf("%s needs Keelson, and Cluster API's own controller is in charge here: see kubectl keelson doctor, and swap first", command)
}

// selection is the flags that choose many control planes.
type selection struct {
	allNamespaces bool
	selector      string
}

func (s *selection) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&s.allNamespaces, "all-namespaces", "A", false, "Look in every namespace.")
	cmd.Flags().StringVarP(&s.selector, "selector", "l", "", "Match labels of control plane or Cluster.")
}

func (s selection) namespace(m *management) string {
	if s.allNamespaces {
		return ""
	}
	return m.namespace
}

// controlPlanes returns the one with this name, or with no name all that the selection matches.
func (m *management) controlPlanes(ctx context.Context, name string, s selection) ([]*controlplanev1.KubeadmControlPlane, error) {
	if name != "" {
		if s != (selection{}) {
			return nil, errors.New("a name cannot be combined with -A or -l: drop one, and use -n for the namespace")
		}
		kcp, err := m.controlPlane(ctx, name)
		return []*controlplanev1.KubeadmControlPlane{kcp}, err
	}
	selector, err := labels.Parse(s.selector)
	if err != nil {
		return nil, fmt.Errorf("-l: %w: write it as for kubectl get, such as env=production", err)
	}
	var list controlplanev1.KubeadmControlPlaneList
	if err := m.client.List(ctx, &list, client.InNamespace(s.namespace(m))); err != nil {
		return nil, fmt.Errorf("listing control planes: %w", err)
	}
	// Policies select by the Cluster's labels, so those are the ones that a fleet has.
	clusterLabels := map[client.ObjectKey]labels.Set{}
	if !selector.Empty() {
		var clusters clusterv1.ClusterList
		if err := m.client.List(ctx, &clusters, client.InNamespace(s.namespace(m))); err != nil {
			return nil, fmt.Errorf("listing Clusters for -l: %w", err)
		}
		for _, cluster := range clusters.Items {
			clusterLabels[client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Spec.ControlPlaneRef.Name}] = cluster.Labels
		}
	}
	var selected []*controlplanev1.KubeadmControlPlane
	for i := range list.Items {
		if kcp := &list.Items[i]; selector.Matches(labels.Merge(clusterLabels[client.ObjectKeyFromObject(kcp)], kcp.Labels)) {
			selected = append(selected, kcp)
		}
	}
	return selected, nil
}
