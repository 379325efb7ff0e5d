package workloadconfig_test

import (
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/cluster-api/util/kubeconfig"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/keelson/keelson/internal/workload/workloadconfig"
)

func TestClusterCacheGetsOnlyWhatWasChecked(t *testing.T) {
	g, cluster := NewWithT(t), client.ObjectKey{Namespace: "team", Name: "prod"}
	asClusterCacheReads := func(user string) ([]byte, error) {
		stored := kubeconfig.GenerateSecretWithOwner(cluster, kubeconfigWith("", user), metav1.OwnerReference{})
		management := fake.NewClientBuilder().WithObjects(stored).Build()
		return kubeconfig.FromSecret(t.Context(), workloadconfig.Secrets{Management: management}, cluster)
	}
	g.Expect(asClusterCacheReads("token: inline")).To(And(ContainSubstring("token: inline"), Not(ContainSubstring("people"))))
	g.Expect(asClusterCacheReads("tokenFile: token")).Error().To(MatchError(ContainSubstring("sets tokenFile")))
}
