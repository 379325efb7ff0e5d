package integration_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/secret"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

func TestAnotherClustersCACostsNoMachine(t *testing.T) {
	t.Parallel()
	s := newCluster(t, lab.ClusterSpec{Name: "wrongca", Replicas: 3, MaxSurge: new(int32(0)), Mutate: withFile("first")})
	s.settle()
	history, restore := s.record(), s.swapAuthority(secret.ClusterCA)
	s.patch(withFile("second"))
	s.expectUntouched(history)
	s.Eventually(s.condition(v1alpha1.WaitingCondition)).Should(ContainSubstring("Secret wrongca-ca is not the one that the cluster uses"))
	s.Eventually(s.condition(v1alpha1.WrongAuthorityCondition)).Should(And(HavePrefix("True"), ContainSubstring("wrongca-ca")))
	restore()
	s.Eventually(s.files).Should(ContainElement("second"))
}

// age makes a Machine seem to have been made so long ago that its certificates, which last a year, have this long left.
func (s story) age(name string, left time.Duration) {
	const year = 365 * 24 * time.Hour
	machine, config, expiry := s.machine(name), s.config(name), time.Now().UTC().Add(left)
	s.change(machine, func() { machine.Annotations[v1alpha1.CreatedAnnotation] = expiry.Add(-year).Format(time.RFC3339) })
	s.change(config, func() {
		config.Annotations[clusterv1.MachineCertificatesExpiryDateAnnotation] = expiry.Format(time.RFC3339)
	})
	s.Eventually(func() time.Time { return s.machine(name).Status.CertificatesExpiryDate.Time }).Should(BeTemporally("~", expiry, time.Second))
}

func TestCertificatesAreRenewedUnderAHold(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	s := newCluster(t, lab.ClusterSpec{Name: "yearlong", Mutate: withFile("first")})
	s.settle()
	old, history := s.names()[0], s.record()
	s.Eventually(func() bool { return s.machine(old).Status.CertificatesExpiryDate.IsZero() }).Should(BeFalse())
	s.age(old, 30*day)
	s.expectUntouched(history)
	warning, metrics := s.condition(v1alpha1.CertificatesExpiringCondition)(), s.metrics()

	s.annotate(v1alpha1.HoldAnnotation, "for a year")
	s.patch(withFile("held"))
	s.Eventually(history).WithTimeout(time.Minute).Should(HaveField("Deleted", ConsistOf(old)))
	s.Eventually(s.files).Should(ConsistOf("first"))
	s.Expect(warning).To(And(HavePrefix("True/"+v1alpha1.MachineCertificatesExpireReason), ContainSubstring("nothing renews them")))
	for _, kind := range []string{"machine", "authority"} {
		s.Expect(metrics).To(ContainSubstring(`keelson_earliest_expiry_timestamp_seconds{kind="` + kind + `"}`))
	}
	s.Eventually(s.condition(v1alpha1.CertificatesExpiringCondition)).Should(BeEmpty())
}
