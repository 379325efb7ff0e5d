package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// timeAdmission times an edit that keeps the version and replaces every Machine, so that the preview has work to do.
func (f *fleet) timeAdmission(ctx context.Context) error {
	const edits, limitMillis = 1000, 20
	defaulting, validating, err := f.webhooks(ctx)
	if err != nil {
		return err
	}
	var inWebhooks, inAll sample
	for i := range edits {
		before := &controlplanev1.KubeadmControlPlane{}
		if err := f.Client.Get(ctx, f.clusters[i%len(f.clusters)].Key(), before); err != nil {
			return err
		}
		before.SetGroupVersionKind(controlplanev1.GroupVersion.WithKind("KubeadmControlPlane"))
		after := before.DeepCopy()
		after.Spec.KubeadmConfigSpec.Files = []bootstrapv1.File{{Path: "/etc/motd", Content: fmt.Sprint("edit ", i)}}

		start := time.Now()
		_, defaultErr := review(ctx, defaulting, before, after)
		warnings, err := review(ctx, validating, before, after)
		inWebhooks = append(inWebhooks, 1000*time.Since(start).Seconds())
		if len(warnings) == 0 {
			err = errors.Join(err, errors.New("the edit got no preview"))
		}

		start = time.Now()
		patchErr := f.Client.Patch(ctx, after, client.MergeFrom(before), client.DryRunAll)
		inAll = append(inAll, 1000*time.Since(start).Seconds())
		if err := errors.Join(defaultErr, err, patchErr); err != nil {
			return err
		}
	}
	slow := inWebhooks.percentile(99)
	printRow("Both webhooks, median and 99th percentile, ms", number(inWebhooks.median())+", "+number(slow), verdict(fmt.Sprint("under ", limitMillis), slow < limitMillis))
	printRow("The whole edit through the API server, ms", number(inAll.median())+", "+number(inAll.percentile(99)), "")
	return nil
}

// webhooks returns clients of the two webhooks that the API server calls for a control plane.
func (b bench) webhooks(ctx context.Context) (defaulting, validating *rest.RESTClient, err error) {
	var mutations registrationv1.MutatingWebhookConfigurationList
	var validations registrationv1.ValidatingWebhookConfigurationList
	if err := errors.Join(b.Client.List(ctx, &mutations), b.Client.List(ctx, &validations)); err != nil {
		return nil, nil, err
	}
	byName := map[string]registrationv1.WebhookClientConfig{}
	for _, configuration := range mutations.Items {
		for _, hook := range configuration.Webhooks {
			byName[hook.Name] = hook.ClientConfig
		}
	}
	for _, configuration := range validations.Items {
		for _, hook := range configuration.Webhooks {
			byName[hook.Name] = hook.ClientConfig
		}
	}
	connect := func(name string) (*rest.RESTClient, error) {
		hook := byName[name+".kubeadmcontrolplane.keelson.cluster.x-k8s.io"]
		if hook.URL == nil {
			return nil, fmt.Errorf("the %s webhook is not registered", name)
		}
		return rest.UnversionedRESTClientFor(&rest.Config{
			Host: *hook.URL, TLSClientConfig: rest.TLSClientConfig{CAData: hook.CABundle}, QPS: -1,
			ContentConfig: rest.ContentConfig{NegotiatedSerializer: scheme.Codecs},
		})
	}
	defaulting, defaultErr := connect("default")
	validating, err = connect("validation")
	return defaulting, validating, errors.Join(defaultErr, err)
}

// review asks a webhook about an edit, as the API server would, and returns its warnings.
func review(ctx context.Context, webhook *rest.RESTClient, before, after client.Object) ([]string, error) {
	body, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			UID: before.GetUID(), Operation: admissionv1.Update, Namespace: before.GetNamespace(), Name: before.GetName(),
			OldObject: runtime.RawExtension{Object: before}, Object: runtime.RawExtension{Object: after},
		},
	})
	if err != nil {
		return nil, err
	}
	if body, err = webhook.Post().SetHeader("Content-Type", "application/json").Body(body).DoRaw(ctx); err != nil {
		return nil, err
	}
	answer := admissionv1.AdmissionReview{Response: &admissionv1.AdmissionResponse{}}
	if err := json.Unmarshal(body, &answer); err != nil || !answer.Response.Allowed {
		return nil, errors.Join(fmt.Errorf("the edit was not allowed: %v", answer.Response.Result), err)
	}
	return answer.Response.Warnings, nil
}
