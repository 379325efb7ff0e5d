package versionfacts

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/internal/rules/versions"
)

const startupCheckTimeout = 30 * time.Second

// CheckManagementCluster applies the start-up rule to the cluster that the manager runs against. On a blocked minor it
// returns an error for a fresh install, and only a warning if control planes exist: they would be left without repair.
func CheckManagementCluster(ctx context.Context, config *rest.Config, reader client.Reader,
	blocked versions.Ranges) (warning string, err error) {
	ctx, cancel := context.WithTimeout(ctx, startupCheckTimeout)
	defer cancel()

	minor, err := serverMinor(ctx, config)
	if err != nil {
		return "", fmt.Errorf("reading the management cluster's Kubernetes version: %w", err)
	}
	release, err := installedRelease(ctx, reader)
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Could not read the installed Cluster API release", "assuming", versions.BuiltOn.String())
	}
	cause, remedy := versions.BlockCause(minor, release, blocked)
	if cause == "" {
		return "", nil
	}

	existing := &metav1.PartialObjectMetadataList{}
	existing.SetGroupVersionKind(controlplanev1.GroupVersion.WithKind("KubeadmControlPlaneList"))
	switch err := reader.List(ctx, existing, client.Limit(1)); {
	case err != nil && !isAbsent(err):
		// Listing can need the conversion webhook, which this very manager is about to serve.
		return fmt.Sprintf("%s, and this cluster runs it; "+
			"Keelson starts because it could not rule out that control planes exist: %v", cause, err), nil
	case len(existing.Items) > 0:
		return fmt.Sprintf("%s, and this cluster runs it; Keelson keeps serving the control planes that exist: %s", cause, remedy), nil
	default:
		return "", fmt.Errorf("%s, and this cluster runs it: install Keelson on a cluster of another minor, or %s", cause, remedy)
	}
}

func serverMinor(ctx context.Context, config *rest.Config) (versions.Minor, error) {
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return versions.Minor{}, err
	}
	info, err := limit.Time(ctx, server.ServerVersion)
	if err != nil {
		return versions.Minor{}, err
	}
	parsed, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return versions.Minor{}, err
	}
	return versions.Minor{Major: uint64(parsed.Major()), Minor: uint64(parsed.Minor())}, nil
}
