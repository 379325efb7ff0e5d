package webhooks

import (
	"context"
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"

	"github.com/keelson/keelson/webhooks/preview"
)

func TestAPreviewThatComesTooLateSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), budget)
		defer cancel()
		before, after := &controlplanev1.KubeadmControlPlane{}, &controlplanev1.KubeadmControlPlane{}
		before.Spec.Version, after.Spec.Version = "v1.33.4", "v1.34.3"
		answer := make(chan struct{})
		defer close(answer)
		var found findings
		found.addPreview(ctx, func(context.Context, preview.Edit) []string {
			<-answer
			return nil
		}, preview.Edit{Before: before, After: after})
		NewWithT(t).Expect(found.warnings).To(ConsistOf(And(ContainSubstring("may replace"), ContainSubstring("v1.34.3"), ContainSubstring("in time"))))
	})
}
