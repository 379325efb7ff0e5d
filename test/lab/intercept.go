package lab

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/certs"
)

// Answer is a webhook's verdict on one write. It may take half a minute.
type Answer func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse

// Intercept puts a mutating webhook in front of the writes to one cluster's objects, from a moment later until stop is called.
func (l *Lab) Intercept(ctx context.Context, cluster string, operation registrationv1.OperationType, resources []string, answer Answer) (stop func() error, err error) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = new(answer(review.Request))
		review.Response.UID = review.Request.UID
		_ = json.NewEncoder(w).Encode(review) // The API server may have been killed meanwhile.
	}))
	webhook := &registrationv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{GenerateName: cluster + "-"}, Webhooks: []registrationv1.MutatingWebhook{{
		Name:           "intercept.example.com",
		ClientConfig:   registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: certs.EncodeCertPEM(server.Certificate())},
		ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{clusterv1.ClusterNameLabel: cluster}},
		SideEffects:    new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"}, TimeoutSeconds: new(int32(30)),
		Rules: []registrationv1.RuleWithOperations{{
			Operations: []registrationv1.OperationType{operation},
			Rule:       registrationv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"v1beta2"}, Resources: resources},
		}},
	}}}
	if err := l.Client.Create(ctx, webhook); err != nil {
		server.Close()
		return nil, err
	}
	return func() error {
		defer server.Close()
		return l.Client.Delete(context.WithoutCancel(ctx), webhook)
	}, nil
}
