package versionfacts

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/blang/semver/v4"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/internal/rules/versions"
	"github.com/keelson/keelson/internal/workload/workloadconfig"
)

// +kubebuilder:rbac:groups="",resources=nodes;secrets,verbs=get

// roleTimeout leaves admission time to answer within three seconds.
const roleTimeout = 1800 * time.Millisecond

const clusterCRDName = "clusters.cluster.x-k8s.io"

var crdKind = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

type roleAnswer struct {
	role    versions.Role
	release semver.Version
}

// role says whether the cluster runs Cluster API, and which release.
func (i *Inspector) role(ctx context.Context, cluster client.ObjectKey, joined []*clusterv1.Machine) (versions.Role, semver.Version) {
	ctx, cancel := context.WithTimeout(ctx, roleTimeout)
	defer cancel()
	// The goroutine may outlive this call, and the Machines may belong to a cache or to the caller.
	nodes := map[string]string{}
	for _, machine := range joined {
		if machine.Status.NodeRef.IsDefined() {
			nodes[machine.Status.NodeRef.Name] = machine.Spec.ProviderID
		}
	}
	answer, err := limit.Time(ctx, func() (roleAnswer, error) { return i.askRole(ctx, cluster, nodes) })
	if err != nil {
		ctrl.LoggerFrom(ctx).Info("Could not tell whether the cluster is a management cluster", "Cluster", cluster, "cause", err.Error())
		return versions.Unknown, semver.Version{}
	}
	return answer.role, answer.release
}

func (i *Inspector) askRole(ctx context.Context, cluster client.ObjectKey, nodes map[string]string) (roleAnswer, error) {
	// After a failed read the remote check still finds the Cluster CRD.
	if local, _ := HasLocalNode(ctx, i.APIReader, nodes); local {
		release, err := installedRelease(ctx, i.APIReader)
		return roleAnswer{role: versions.SelfHosted, release: release}, err
	}
	remote, err := i.remoteReader(ctx, cluster)
	if err != nil {
		return roleAnswer{}, err
	}
	crd := &metav1.PartialObjectMetadata{}
	crd.SetGroupVersionKind(crdKind)
	switch err := remote.Get(ctx, client.ObjectKey{Name: clusterCRDName}, crd); {
	case isAbsent(err):
		return roleAnswer{role: versions.Workload}, nil
	case err != nil:
		return roleAnswer{}, fmt.Errorf("looking for the Cluster CRD: %w", err)
	}
	release, err := installedRelease(ctx, remote)
	return roleAnswer{role: versions.Management, release: release}, err
}

// HasLocalNode reports whether one of these Nodes, given as provider IDs by name, is part of this cluster.
// Names alone repeat across clusters.
func HasLocalNode(ctx context.Context, management client.Reader, nodes map[string]string) (_ bool, failure error) {
	for name, providerID := range nodes {
		node := &corev1.Node{}
		err := management.Get(ctx, client.ObjectKey{Name: name}, node)
		if err == nil && providerID != "" && node.Spec.ProviderID == providerID {
			return true, nil
		}
		failure = cmp.Or(failure, client.IgnoreNotFound(err))
	}
	return false, failure
}

func (i *Inspector) remoteReader(ctx context.Context, cluster client.ObjectKey) (client.Reader, error) {
	// Only the elected leader is connected, while every replica serves webhooks.
	if i.Clusters != nil {
		if connected, err := i.Clusters.GetUncachedClient(ctx, cluster); err == nil {
			return connected, nil
		}
	}
	config, err := workloadconfig.Read(ctx, i.APIReader, cluster)
	if err != nil {
		return nil, err
	}
	config.Timeout = roleTimeout

	// A fixed mapping spares the discovery requests.
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(crdKind, meta.RESTScopeRoot)
	mapper.Add(appsv1.SchemeGroupVersion.WithKind("Deployment"), meta.RESTScopeNamespace)
	for _, source := range releaseSources {
		mapper.Add(source.kind, meta.RESTScopeNamespace)
	}
	remote, err := client.New(config, client.Options{Mapper: mapper})
	if err != nil {
		return nil, fmt.Errorf("making a client from the kubeconfig Secret: %w", err)
	}
	return remote, nil
}

// isAbsent reports whether the API server has no such object, or no such kind.
func isAbsent(err error) bool {
	return apierrors.IsNotFound(err) || meta.IsNoMatchError(err)
}
