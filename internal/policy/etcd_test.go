package policy_test

import (
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/policy"
)

func etcdPolicy(t *testing.T, name, spec string) v1alpha1.EtcdPolicy {
	var object v1alpha1.EtcdPolicy
	object.Name = name
	NewWithT(t).Expect(yaml.UnmarshalStrict([]byte(spec), &object.Spec)).To(Succeed())
	return object
}

func TestABadEtcdPolicyNamesItsField(t *testing.T) {
	for spec, field := range map[string]string{
		`snapshots: {store: {endpoint: "s3.example.com"}}`:                         "spec.snapshots.store.endpoint",
		`snapshots: {store: {endpoint: "https://me:hunter2@s3.example.com"}}`:      "spec.snapshots.store.endpoint",
		`snapshots: {store: {endpoint: "https://s3.example.com/etcd"}}`:            "spec.snapshots.store.endpoint",
		`snapshots: {store: {endpoint: "https://s3.example.com/", prefix: ../a}}`:  "spec.snapshots.store.prefix",
		`snapshots: {store: {endpoint: "https://s3.example.com", caBundle: LS0t}}`: "spec.snapshots.store.caBundle",
		`snapshots: {store: {endpoint: "https://s3.example.com"}, every: 10s}`:     "spec.snapshots.every",
		`defragment: {minSize: 100MB}`:                                             "spec.defragment.minSize",
	} {
		object := etcdPolicy(t, "p", spec)
		_, errs := policy.ParseEtcd(&object)
		NewWithT(t).Expect(errs).To(ConsistOf(And(HaveField("Field", field), Not(MatchError(ContainSubstring("hunter2"))))), spec)
	}
}

func TestTheFirstEtcdPolicyByNameCountsForEachPart(t *testing.T) {
	const store = `snapshots: {store: {endpoint: "https://s3.example.com"}}`
	chosen := policy.EtcdFor([]v1alpha1.EtcdPolicy{
		etcdPolicy(t, "c", "{"+store+", defragment: {freePercent: 50, minSize: 1Ki}}"),
		etcdPolicy(t, "b", store),
		etcdPolicy(t, "a", "{"+store+", clusterSelector: {matchLabels: {env: dev}}}"),
	}, policy.Subject{ClusterLabels: map[string]string{"env": "production"}})
	NewWithT(t).Expect(chosen).To(And(HaveField("SnapshotsBy", "b"), HaveField("Defragment", policy.Defragment{FreePercent: 50, MinSize: 1024})))
}
