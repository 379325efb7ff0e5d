package admission_test

import (
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	runtimev1 "sigs.k8s.io/cluster-api/api/runtime/v1beta2"

	"github.com/keelson/keelson/api/v1alpha1"
)

func TestClusterAPIErasesNoAnnotationOfKeelsons(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		// The spec pauses this Cluster, since its annotations come and go.
		f.newCluster(at("spec.paused", true)).store()
		eraseAll := at("metadata.annotations", nil)
		kubectlErasesAll := func(flags ...string) error {
			_, err := env.Kubectl(f.t.Context(), append([]string{
				"patch", "clusters." + f.api + ".cluster.x-k8s.io", name, "-n", f.namespace, "--dry-run=server", "--type=merge", "-p", f.json(eraseAll),
			}, flags...)...)
			return err
		}

		for _, own := range []string{clusterv1.ClusterTopologyUpgradeStepAnnotation, runtimev1.PendingHooksAnnotation} {
			f.patch(clusters, name, annotation(own, "set")).store()
			f.patch(clusters, name, eraseAll).accepted()
			for _, keelsons := range []string{v1alpha1.HoldAnnotation, v1alpha1.AllowFeatureGatesAnnotation} {
				remove := func(key string) request { return f.patch(clusters, name, at("metadata.annotations", object{key: nil})) }
				f.patch(clusters, name, annotation(keelsons, "")).store()
				f.patch(clusters, name, eraseAll).refused("metadata.annotations", keelsons, own, "read the Cluster again")
				f.Expect(kubectlErasesAll()).To(Succeed(), "a person may")
				remove(own).accepted()
				remove(keelsons).store()
			}
			f.patch(clusters, name, eraseAll).store()
		}

		f.t.Log("Cluster API can send the same patch twice, so its account is refused with no annotation of its own left")
		f.patch(clusters, name, annotation(v1alpha1.HoldAnnotation, "freeze")).store()
		f.Expect(kubectlErasesAll("--as=system:serviceaccount:capi-system:capi-manager", "--as-group=system:masters")).
			To(MatchError(ContainSubstring("would remove " + v1alpha1.HoldAnnotation)))
		f.patch(clusters, name, eraseAll).accepted()
	})
}
