package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/rules/versions"
)

const (
	keelsonWebhook = "validation.kubeadmcontrolplane.keelson.cluster.x-k8s.io"
	blockedFlag    = "blocked-management-versions"
)

// installation is which control-plane providers a management cluster has.
type installation struct {
	keelson bool
	// upstreamLease is set while upstream's manager renews its Lease.
	upstreamLease *observe.Lease
	// blocked is the manager's --blocked-management-versions.
	blocked versions.Ranges
	// unseen names what the user may not read, so that the fields above are a guess.
	unseen []string
}

func (i installation) controller() report.Controller {
	if i.keelson && i.upstreamLease == nil {
		return report.Keelson
	}
	return report.Upstream
}

// findInstallation needs no right beyond discovery, but knows more with them.
func findInstallation(ctx context.Context, c client.Client) (found installation, err error) {
	allowForbidden := func(what string, err error) error {
		if apierrors.IsForbidden(err) {
			found.unseen = append(found.unseen, what)
		} else if err != nil {
			return fmt.Errorf("listing %s to see which controller runs: %w", what, err)
		}
		return nil
	}
	lease, active, err := observe.ActiveLease(ctx, c, observe.UpstreamLease)
	if err := allowForbidden("Leases, ClusterRoles, ClusterRoleBindings", err); err != nil {
		return found, err
	}
	if active {
		found.upstreamLease = &lease
	}

	// Keelson's CRD outlives a swap back, and a manager can run without a Lease. Its webhook is the surest sign.
	var webhooks admissionv1.ValidatingWebhookConfigurationList
	err = c.List(ctx, &webhooks)
	for _, configuration := range webhooks.Items {
		found.keelson = found.keelson || slices.ContainsFunc(configuration.Webhooks, func(w admissionv1.ValidatingWebhook) bool { return w.Name == keelsonWebhook })
	}
	if apierrors.IsForbidden(err) {
		_, mappingErr := c.RESTMapper().RESTMapping(v1alpha1.GroupVersion.WithKind("RolloutPolicy").GroupKind())
		found.keelson = !meta.IsNoMatchError(mappingErr)
	}
	if err := allowForbidden("ValidatingWebhookConfigurations", err); err != nil || !found.keelson {
		return found, err
	}

	var deployments appsv1.DeploymentList
	err = c.List(ctx, &deployments, client.HasLabels{clusterv1.ProviderNameLabel})
	found.blocked = blockedBy(deployments.Items)
	err = allowForbidden("Deployments", err)
	return found, err
}

// blockedBy reads --blocked-management-versions from the providers' Deployments.
func blockedBy(deployments []appsv1.Deployment) (blocked versions.Ranges) {
	for _, deployment := range deployments {
		for _, container := range deployment.Spec.Template.Spec.Containers {
			args := slices.Concat(container.Command, container.Args)
			for i, arg := range args {
				value, found := strings.CutPrefix(arg, "--"+blockedFlag+"=")
				if arg == "--"+blockedFlag && i+1 < len(args) {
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
