// Package webhooks is Keelson's admission: the stock defaulting, validation and conversion of a KubeadmControlPlane,
// and the rules that take knowledge of the live cluster.
package webhooks

import (
	"errors"
	"fmt"
	"time"

	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/rules/versionfacts"
	"github.com/keelson/keelson/webhooks/preview"
)

// Conversion to v1beta1 reads the contract labels of an infrastructure provider's CRDs.
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=get;list;watch

// budget bounds the work on one request, so that the answer reaches kubectl within three seconds.
const budget = 2400 * time.Millisecond

// Options configures Setup.
type Options struct {
	// Inspector reads the live cluster. It is required.
	Inspector *versionfacts.Inspector
	// Preview may be nil.
	Preview Preview
}

// Setup registers the webhooks for control planes, their templates, Clusters and workers, and those that only warn.
func Setup(mgr ctrl.Manager, opts Options) error {
	if opts.Inspector == nil {
		return errors.New("the webhooks need an Inspector")
	}
	upstream.SetConversionReader(mgr.GetClient())

	if err := mgr.Add(cacheWarmer{mgr.GetCache()}); err != nil {
		return fmt.Errorf("adding the webhooks' informers: %w", err)
	}
	// prompt is only for the kinds that cacheWarmer starts.
	reader := mgr.GetAPIReader()
	prompt := promptReader{live: reader, cache: opts.Inspector.Client}
	inspector := *opts.Inspector
	inspector.Client = prompt

	controlPlanes := &controlPlaneWebhook{cache: prompt.cache, reader: prompt, live: reader, inspector: &inspector, preview: opts.Preview}
	workers := workerRule{reader: prompt, inspector: &inspector}
	server, scheme := mgr.GetWebhookServer(), mgr.GetScheme()
	server.Register(defaultsPath, defaultsWebhook(scheme))
	server.Register(scalePath, &admission.Webhook{Handler: &scaleWebhook{reader: reader, decoder: admission.NewDecoder(scheme)}})
	server.Register(clusterPath, admission.WithValidator[*clusterv1.Cluster](scheme, &clusterWebhook{live: readingFrom{mgr.GetClient(), cachedCRDs{reader, prompt.cache}}, inspector: &inspector, preview: opts.Preview}))
	server.Register(overwritePath, &admission.Webhook{Handler: admission.HandlerFunc(keepThroughOverwrite)})
	server.Register(deletionPath, &admission.Webhook{Handler: deletionGuard{reader: reader, decoder: admission.NewDecoder(scheme)}})
	server.Register(machinePath, admission.WithValidator[*clusterv1.Machine](scheme, &machineWebhook{rule: workers}))
	server.Register(machinePoolPath, admission.WithValidator[*clusterv1.MachinePool](scheme, &machinePoolWebhook{rule: workers}))
	server.Register(poolDeferralPath, &admission.Webhook{Handler: &poolDeferral{rule: workers, decoder: admission.NewDecoder(scheme)}})
	server.Register(lentSkipPath, &admission.Webhook{Handler: admission.HandlerFunc(guardLentSkip)})
	server.Register(restrictedPath, &admission.Webhook{Handler: &restrictedWebhook{reader: reader, writer: mgr.GetClient(), decoder: admission.NewDecoder(scheme)}})
	uncached := readingFrom{mgr.GetClient(), cachedCRDs{reader, prompt.cache}}
	approvals := approvalRecorder{reader: reader, observer: &observe.Observer{Cached: uncached, Live: uncached}, decoder: admission.NewDecoder(scheme)}
	server.Register(controlPlaneApprovalsPath, &admission.Webhook{Handler: admission.HandlerFunc(approvals.onControlPlane)})
	server.Register(clusterApprovalsPath, &admission.Webhook{Handler: admission.HandlerFunc(approvals.onCluster)})

	releases := preview.Releases{Cached: readingFrom{mgr.GetClient(), prompt.cache}, Live: readingFrom{mgr.GetClient(), reader}}
	server.Register(policyAdvicePath, admission.WithValidator[*v1alpha1.RolloutPolicy](scheme, policyAdvice{releases: releases}))
	server.Register(clusterAdvicePath, admission.WithValidator[*clusterv1.Cluster](scheme, clusterAdvice{releases: releases}))
	server.Register(classAdvicePath, admission.WithValidator[*clusterv1.ClusterClass](scheme, classAdvice{}))

	if err := ctrl.NewWebhookManagedBy(mgr, &controlplanev1.KubeadmControlPlane{}).
		WithValidator(controlPlanes).
		WithConverter(upstream.ControlPlaneConverter).
		Complete(); err != nil {
		return fmt.Errorf("registering the KubeadmControlPlane webhooks: %w", err)
	}
	if err := ctrl.NewWebhookManagedBy(mgr, &controlplanev1.KubeadmControlPlaneTemplate{}).
		WithValidator(&templateWebhook{reader: reader}).
		WithConverter(upstream.TemplateConverter).
		Complete(); err != nil {
		return fmt.Errorf("registering the KubeadmControlPlaneTemplate webhooks: %w", err)
	}
	return nil
}
