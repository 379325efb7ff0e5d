// Package versionfacts reads the facts that packages versions and components judge by.
package versionfacts

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/blang/semver/v4"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/rules/versions"
)

// +kubebuilder:rbac:groups=cluster.x-k8s.io,resources=machines;machinedeployments;machinepools,verbs=get;list;watch

// RemoteClusters hands out clients for the workload clusters that it is connected to.
type RemoteClusters interface {
	GetUncachedClient(ctx context.Context, cluster client.ObjectKey) (client.Client, error)
}

// Inspector gathers versions.Facts.
type Inspector struct {
	// Client reads Machines, KubeadmConfigs, MachineDeployments and MachinePools. It may be a cache.
	Client client.Reader
	// APIReader reads Nodes, Secrets and the installed release, none of which is cached.
	APIReader client.Reader
	// Clusters may be nil. Without a connection from it, a cluster is reached through its kubeconfig Secret.
	Clusters RemoteClusters
	// Blocked is the value of --blocked-management-versions.
	Blocked versions.Ranges
}

// Facts gathers what is needed to judge a move to target. It asks the cluster itself only about a minor that no
// control-plane Machine runs, and waits for that no longer than roleTimeout: no answer is the role versions.Unknown.
func (i *Inspector) Facts(ctx context.Context, cluster *clusterv1.Cluster, kcp *controlplanev1.KubeadmControlPlane,
	target semver.Version) (versions.Facts, error) {
	machines := &clusterv1.MachineList{}
	if err := i.Client.List(ctx, machines, inCluster(cluster)...); err != nil {
		return versions.Facts{}, fmt.Errorf("listing Machines: %w", err)
	}
	joined, err := i.joinedControlPlane(ctx, machines.Items)
	if err != nil {
		return versions.Facts{}, err
	}
	facts := versions.Facts{Running: versionsOf(joined), Blocked: i.Blocked, Allowed: allowedMinors(cluster, kcp)}
	minor := versions.MinorOf(target)
	if len(facts.Running) > 0 && versions.MinorOf(slices.MaxFunc(facts.Running, semver.Version.Compare)) == minor {
		return facts, nil // No rule looks any further at the newest minor that runs.
	}

	if facts.Workers, err = i.workers(ctx, cluster, machines.Items); err != nil {
		return versions.Facts{}, err
	}
	// Until a Machine has joined there is no cluster for Cluster API to run on.
	if len(joined) > 0 && !facts.Runs(minor) {
		facts.Role, facts.ClusterAPI = i.role(ctx, client.ObjectKeyFromObject(cluster), joined)
	}
	return facts, nil
}

// APIServers returns the version of each control-plane Machine that has joined, deleting ones included.
func (i *Inspector) APIServers(ctx context.Context, cluster *clusterv1.Cluster) ([]semver.Version, error) {
	machines, err := i.controlPlaneMachines(ctx, cluster)
	if err != nil {
		return nil, err
	}
	joined, err := i.joinedControlPlane(ctx, machines)
	return versionsOf(joined), err
}

func (i *Inspector) controlPlaneMachines(ctx context.Context, cluster *clusterv1.Cluster) ([]clusterv1.Machine, error) {
	machines := &clusterv1.MachineList{}
	if err := i.Client.List(ctx, machines, append(inCluster(cluster), client.HasLabels{clusterv1.MachineControlPlaneLabel})...); err != nil {
		return nil, fmt.Errorf("listing control-plane Machines: %w", err)
	}
	return machines.Items, nil
}

// workers lists groups before Machines, since a group is what its owner edits. A group counts even at zero replicas.
func (i *Inspector) workers(ctx context.Context, cluster *clusterv1.Cluster, machines []clusterv1.Machine) ([]versions.Worker, error) {
	deployments, pools := &clusterv1.MachineDeploymentList{}, &clusterv1.MachinePoolList{}
	if err := i.Client.List(ctx, deployments, inCluster(cluster)...); err != nil {
		return nil, fmt.Errorf("listing MachineDeployments: %w", err)
	}
	if err := i.Client.List(ctx, pools, inCluster(cluster)...); err != nil && !meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("listing MachinePools: %w", err)
	}

	var groups, singles []versions.Worker
	for _, deployment := range deployments.Items {
		groups = appendWorker(groups, "MachineDeployment", &deployment, deployment.Spec.Template.Spec.Version)
	}
	for _, pool := range pools.Items {
		groups = appendWorker(groups, "MachinePool", &pool, pool.Spec.Template.Spec.Version)
	}
	for _, machine := range machines {
		if IsControlPlane(&machine) {
			continue
		}
		version := machine.Spec.Version
		// A MachinePool's Machines may have no version of their own, and a kubelet may not be the one asked for.
		if info := machine.Status.NodeInfo; info != nil && info.KubeletVersion != "" {
			version = info.KubeletVersion
		}
		singles = appendWorker(singles, "Machine", &machine, version)
	}
	// A cache lists in no fixed order, and a message that changes would be written again and again.
	byName := func(a, b versions.Worker) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	}
	slices.SortFunc(groups, byName)
	slices.SortFunc(singles, byName)
	return append(groups, singles...), nil
}

// appendWorker leaves out a worker that states no version.
func appendWorker(workers []versions.Worker, kind string, object metav1.Object, version string) []versions.Worker {
	parsed, err := semver.ParseTolerant(version)
	if err != nil {
		return workers
	}
	_, followsTopology := object.GetLabels()[clusterv1.ClusterTopologyOwnedLabel]
	return append(workers, versions.Worker{Kind: kind, Name: object.GetName(), Version: parsed, FollowsTopology: followsTopology})
}

// IsControlPlane reports whether a Machine belongs to a control plane.
func IsControlPlane(machine *clusterv1.Machine) bool {
	_, labelled := machine.Labels[clusterv1.MachineControlPlaneLabel]
	return labelled
}

// HasServed reports whether a Machine's API server has ever answered, going by its KubeadmConfig, which may be nil.
// Unlike a nodeRef, or any other status, that survives clusterctl move and a restore.
func HasServed(config *bootstrapv1.KubeadmConfig) bool {
	return config != nil && config.Annotations[clusterv1.MachineCertificatesExpiryDateAnnotation] != ""
}

func (i *Inspector) joinedControlPlane(ctx context.Context, machines []clusterv1.Machine) (joined []*clusterv1.Machine, err error) {
	for _, machine := range machines {
		if !IsControlPlane(&machine) {
			continue
		}
		var config *bootstrapv1.KubeadmConfig
		if !machine.Status.NodeRef.IsDefined() {
			if config, err = i.configOf(ctx, &machine); client.IgnoreNotFound(err) != nil {
				return nil, err
			}
		}
		if machine.Status.NodeRef.IsDefined() || HasServed(config) {
			joined = append(joined, &machine)
		}
	}
	return joined, nil
}

// configOf returns nil for a Machine of another bootstrap provider.
func (i *Inspector) configOf(ctx context.Context, machine *clusterv1.Machine) (*bootstrapv1.KubeadmConfig, error) {
	ref := machine.Spec.Bootstrap.ConfigRef
	if ref.Kind != "KubeadmConfig" {
		return nil, nil
	}
	config := &bootstrapv1.KubeadmConfig{}
	if err := i.Client.Get(ctx, client.ObjectKey{Namespace: machine.Namespace, Name: ref.Name}, config); err != nil {
		return nil, fmt.Errorf("reading the KubeadmConfig of Machine %s: %w", machine.Name, err)
	}
	return config, nil
}

func versionsOf(machines []*clusterv1.Machine) (list []semver.Version) {
	for _, machine := range machines {
		if version, err := semver.ParseTolerant(machine.Spec.Version); err == nil {
			list = append(list, version)
		}
	}
	semver.Sort(list)
	return list
}

func inCluster(cluster *clusterv1.Cluster) []client.ListOption {
	return []client.ListOption{client.InNamespace(cluster.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: cluster.Name}}
}

// +kubebuilder:rbac:groups=clusterctl.cluster.x-k8s.io,resources=providers,verbs=list
// +kubebuilder:rbac:groups=operator.cluster.x-k8s.io,resources=coreproviders,verbs=list

// releaseSources lists where installers record the release of core Cluster API.
var releaseSources = []struct {
	kind schema.GroupVersionKind
	// name is empty where every object of the kind describes core.
	name  string
	field []string
}{
	{schema.FromAPIVersionAndKind("clusterctl.cluster.x-k8s.io/v1alpha3", "Provider"), "cluster-api", []string{"version"}},
	{schema.FromAPIVersionAndKind("operator.cluster.x-k8s.io/v1alpha2", "CoreProvider"), "", []string{"status", "installedVersion"}},
}

// installedRelease returns the release of Cluster API in a cluster, or zero where no installer has recorded it.
func installedRelease(ctx context.Context, reader client.Reader) (semver.Version, error) {
	for _, source := range releaseSources {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(source.kind.GroupVersion().WithKind(source.kind.Kind + "List"))
		if err := reader.List(ctx, list); err != nil && !isAbsent(err) {
			return semver.Version{}, fmt.Errorf("listing %s: %w", source.kind.GroupKind(), err)
		}
		for _, item := range list.Items {
			text, _, _ := unstructured.NestedString(item.Object, source.field...) // A field that is missing parses as no version.
			if release, err := semver.ParseTolerant(text); err == nil && (source.name == "" || item.GetName() == source.name) {
				return release, nil
			}
		}
	}
	return semver.Version{}, nil
}
