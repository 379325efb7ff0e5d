package integration_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"filippo.io/age"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// serveOneManifest is a store that denies everything until it is up, and then has one object and forgets what it is given.
func serveOneManifest(up *atomic.Bool, key string) http.HandlerFunc {
	return func(out http.ResponseWriter, request *http.Request) {
		out.Header().Set("ETag", `"tag"`)
		out.Header().Set("Last-Modified", "Sun, 09 Sep 2001 01:46:40 GMT")
		switch query := request.URL.Query(); {
		case !up.Load():
			out.WriteHeader(http.StatusForbidden)
		case query.Has("list-type") && strings.HasPrefix(key, query.Get("prefix")):
			_, _ = fmt.Fprintf(out, "<Result><Contents><Key>%s</Key></Contents></Result>", key)
		case query.Has("list-type"), request.Method == http.MethodPut, strings.HasSuffix(request.URL.Path, "/probe"):
			_, _ = fmt.Fprint(out, "<Result></Result>")
		case strings.HasSuffix(request.URL.Path, key):
			_, _ = fmt.Fprint(out, `{"format": 2, "name": "old", "takenAt": "2001-09-09T01:46:40Z"}`)
		default:
			out.WriteHeader(http.StatusNotFound)
			_, _ = fmt.Fprint(out, "<Error><Code>NoSuchKey</Code></Error>")
		}
	}
}

//keelson:core
func TestAClusterFromGitRunsNoInitUntilItsBucketHasAnswered(t *testing.T) {
	t.Parallel()
	const name, earlier = "predecessor", "0123456789abcdef"
	var up atomic.Bool
	server := httptest.NewServer(serveOneManifest(&up, name+"/"+name+"/"+earlier+"/old.json"))
	t.Cleanup(server.Close)

	s := storyOf(t, nil)
	identity, err := age.GenerateX25519Identity()
	s.must(err)
	s.must(env.EnsureNamespace(s.ctx, lab.KeelsonNamespace))
	s.must(env.Client.Create(s.ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: lab.KeelsonNamespace, Name: name},
		StringData: map[string]string{"identity": identity.String(), "AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"},
	}))
	secret := v1alpha1.SecretReference{Namespace: lab.KeelsonNamespace, Name: name}
	policy := &v1alpha1.EtcdPolicy{ObjectMeta: metav1.ObjectMeta{Name: name}}
	policy.Spec.ClusterSelector.MatchLabels = map[string]string{"test": name}
	policy.Spec.Snapshots = &v1alpha1.Snapshots{
		Store: v1alpha1.Store{Endpoint: server.URL, Bucket: "etcd", Region: "here", Credentials: &secret}, EncryptionKey: secret,
	}
	s.must(env.Client.Create(s.ctx, policy))
	policyConditions := func() ([]metav1.Condition, error) {
		err := env.Client.Get(s.ctx, client.ObjectKeyFromObject(policy), policy)
		return policy.Status.Conditions, err
	}
	s.Eventually(policyConditions).Should(ConsistOf(HaveField("Reason", v1alpha1.StoreUnusableReason)))

	s = newCluster(t, lab.ClusterSpec{Name: name})
	// This runs before the Cluster is deleted, which would wait for a snapshot.
	t.Cleanup(func() { s.must(env.Client.Delete(context.Background(), policy)) })
	expectNothingMade := func() {
		s.Consistently(s.names).Should(BeEmpty())
		s.Expect(env.Kubectl(s.ctx, "get", "secrets", "-n", name, "-o", "name")).To(BeEmpty())
	}
	waiting := s.condition(v1alpha1.WaitingCondition)
	s.Eventually(waiting).Should(And(HavePrefix("True/WaitingForStore"), ContainSubstring("listing bucket etcd")))
	expectNothingMade()

	up.Store(true)
	s.Eventually(waiting).Should(And(ContainSubstring("restore snapshot old"), ContainSubstring(v1alpha1.StartEmptyAnnotation+"="+earlier)))
	s.Eventually(policyConditions).Should(ConsistOf(HaveField("Status", metav1.ConditionTrue)))
	expectNothingMade()
	restoreUnlisted := func() pluginRun { return s.keelson("restore", name, "--snapshot=unlisted", "--dry-run") }
	s.Expect(restoreUnlisted()).To(exits(0, "will look among the earlier clusters"))

	cluster := get(s, name, &clusterv1.Cluster{})
	s.change(cluster, func() { metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, v1alpha1.StartEmptyAnnotation, earlier) })
	s.settle()
	pin := &corev1.Secret{}
	s.Eventually(env.Client.Get).WithArguments(s.ctx, client.ObjectKey{Namespace: name, Name: name + "-snapshot-identity"}, pin).Should(Succeed())
	s.Expect(string(pin.Data["id"])).NotTo(Equal(earlier))
	s.Eventually(s.condition(v1alpha1.RestorableCondition)).Should(HavePrefix("False/No"))
	s.Expect(restoreUnlisted()).To(exits(2, `has no snapshot "unlisted"`))
}
