// Package certmanager stands in for cert-manager, as far as Cluster API's providers use it:
// it signs Certificates that name a self-signed Issuer, and injects them into CRDs and webhook configurations.
package certmanager

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/keelson/keelson/test/lab/pki"
)

// Module is the Go module that has cert-manager's CRDs, under CRDs.
const (
	Module = "github.com/cert-manager/cert-manager@v1.21.3"
	CRDs   = "deploy/crds/cert-manager.io_*.yaml"
)

const (
	injectAnnotation = "cert-manager.io/inject-ca-from"
	caKey            = "ca.crt"
)

// again polls, since a provider's objects arrive in any order.
var again = ctrl.Result{RequeueAfter: 500 * time.Millisecond}

type certificateSpec struct {
	SecretName string   `json:"secretName"`
	DNSNames   []string `json:"dnsNames"`
	IssuerRef  struct {
		Name string `json:"name"`
	} `json:"issuerRef"`
}

type standIn struct{ client.Client }

// Setup adds the stand-in to a manager whose cluster has cert-manager's CRDs.
func Setup(manager ctrl.Manager) error {
	s := standIn{manager.GetClient()}
	err := ctrl.NewControllerManagedBy(manager).For(newObject("Certificate")).Complete(reconcile.Func(s.issue))
	return errors.Join(err,
		injector(manager, s, &apiextensionsv1.CustomResourceDefinition{}, func(crd *apiextensionsv1.CustomResourceDefinition, ca []byte) {
			if conversion := crd.Spec.Conversion; conversion != nil && conversion.Webhook != nil {
				conversion.Webhook.ClientConfig.CABundle = ca
			}
		}),
		injector(manager, s, &admissionv1.MutatingWebhookConfiguration{}, func(c *admissionv1.MutatingWebhookConfiguration, ca []byte) {
			for i := range c.Webhooks {
				c.Webhooks[i].ClientConfig.CABundle = ca
			}
		}),
		injector(manager, s, &admissionv1.ValidatingWebhookConfiguration{}, func(c *admissionv1.ValidatingWebhookConfiguration, ca []byte) {
			for i := range c.Webhooks {
				c.Webhooks[i].ClientConfig.CABundle = ca
			}
		}),
	)
}

func newObject(kind string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(schema.GroupVersionKind{Group: "cert-manager.io", Version: "v1", Kind: kind})
	return object
}

func (s standIn) certificate(ctx context.Context, key client.ObjectKey) (certificateSpec, error) {
	object := newObject("Certificate")
	if err := s.Get(ctx, key, object); err != nil {
		return certificateSpec{}, err
	}
	var certificate struct {
		Spec certificateSpec `json:"spec"`
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &certificate)
	return certificate.Spec, err
}

// issue leaves an existing Secret alone. As with cert-manager, a Secret outlives its Certificate.
func (s standIn) issue(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	spec, err := s.certificate(ctx, request.NamespacedName)
	if err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	issuer := newObject("Issuer")
	if err := s.Get(ctx, client.ObjectKey{Namespace: request.Namespace, Name: spec.IssuerRef.Name}, issuer); err != nil {
		return again, client.IgnoreNotFound(err)
	}
	if _, selfSigned, _ := unstructured.NestedMap(issuer.Object, "spec", "selfSigned"); !selfSigned {
		return ctrl.Result{}, reconcile.TerminalError(fmt.Errorf("the Issuer %s is not selfSigned, the only kind that the lab serves", issuer.GetName()))
	}
	pair, err := pki.SelfSigned(spec.DNSNames...)
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, client.IgnoreAlreadyExists(s.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: request.Namespace, Name: spec.SecretName},
		Type:       corev1.SecretTypeTLS,
		Data:       map[string][]byte{corev1.TLSCertKey: pair.Cert, corev1.TLSPrivateKeyKey: pair.Key, caKey: pair.Cert},
	}))
}

func injector[T client.Object](manager ctrl.Manager, s standIn, kind T, inject func(T, []byte)) error {
	return ctrl.NewControllerManagedBy(manager).For(kind).Complete(reconcile.Func(func(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
		stored := kind.DeepCopyObject().(T)
		if err := s.Get(ctx, request.NamespacedName, stored); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
		namespace, name, wanted := strings.Cut(stored.GetAnnotations()[injectAnnotation], "/")
		if !wanted {
			return ctrl.Result{}, nil
		}
		spec, err := s.certificate(ctx, client.ObjectKey{Namespace: namespace, Name: name})
		secret := &corev1.Secret{}
		if err == nil {
			err = s.Get(ctx, client.ObjectKey{Namespace: namespace, Name: spec.SecretName}, secret)
		}
		if err != nil {
			return again, client.IgnoreNotFound(err)
		}
		injected := stored.DeepCopyObject().(T)
		if inject(injected, secret.Data[caKey]); equality.Semantic.DeepEqual(stored, injected) {
			return ctrl.Result{}, nil
		}
		return ctrl.Result{}, s.Update(ctx, injected)
	}))
}
