package plan

import (
	"context"
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/keelson/keelson/internal/cli/manifest"
)

func TestAWebhookThatRunsOutOfTimeIsAskedAgain(t *testing.T) {
	document := manifest.Document{Unstructured: &unstructured.Unstructured{
		Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "any"}},
	}}
	refusalAfter := func(failures int) (string, error) {
		busy := interceptor.Funcs{Create: func(context.Context, client.WithWatch, client.Object, ...client.CreateOption) error {
			if failures--; failures >= 0 {
				return apierrors.NewInternalError(errors.New("try it again"))
			}
			return nil
		}}
		tried, err := applier{client: fake.NewClientBuilder().WithInterceptorFuncs(busy).Build()}.dryRun(t.Context(), document, func(error) bool { return false })
		return tried.refusal, err
	}
	NewWithT(t).Expect(refusalAfter(dryRunTries - 1)).To(BeEmpty())
	NewWithT(t).Expect(refusalAfter(dryRunTries)).To(ContainSubstring("try it again"))
}
