package observe

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

// withLeasesIn returns a cluster in which each of the namespaces has a Lease of upstream's name that is being renewed.
func withLeasesIn(namespaces ...string) *fake.ClientBuilder {
	byName := func(lease client.Object) []string { return []string{lease.GetName()} }
	builder := fake.NewClientBuilder().WithIndex(&coordinationv1.Lease{}, "metadata.name", byName)
	for _, namespace := range namespaces {
		builder.WithObjects(&coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: UpstreamLease},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity: new("a"), LeaseDurationSeconds: new(int32(3600)), RenewTime: new(metav1.NowMicro()),
			},
		})
	}
	return builder
}

// grant gives a service account one rule in every namespace.
func grant(namespace string, rule rbacv1.PolicyRule) []client.Object {
	name := metav1.ObjectMeta{Name: namespace}
	role := rbacv1.RoleRef{Kind: "ClusterRole", Name: namespace}
	subject := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: "any"}
	return []client.Object{
		&rbacv1.ClusterRole{ObjectMeta: name, Rules: []rbacv1.PolicyRule{rule}},
		&rbacv1.ClusterRoleBinding{ObjectMeta: name, RoleRef: role, Subjects: []rbacv1.Subject{subject}},
	}
}

func ruleFor(group, resource, verb string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: []string{verb}, ResourceNames: names}
}

const controlPlaneGroup = "controlplane.cluster.x-k8s.io"

func TestOnlyALeaseBesideAManagerCounts(t *testing.T) {
	for name, c := range map[string]struct {
		rule   rbacv1.PolicyRule
		counts bool
	}{
		"upstream's role":          {ruleFor(controlPlaneGroup, "*", "patch"), true},
		"a narrowed role":          {ruleFor(controlPlaneGroup, "kubeadmcontrolplanes/status", "patch"), true},
		"cluster-admin":            {ruleFor("*", "*", "*"), true},
		"a viewer":                 {ruleFor("*", "*", "list"), false},
		"an editor of specs":       {ruleFor(controlPlaneGroup, "kubeadmcontrolplanes", "patch"), false},
		"another group's manager":  {ruleFor("cluster.x-k8s.io", "*", "*"), false},
		"one control plane's only": {ruleFor(controlPlaneGroup, "*", "*", "prod"), false},
	} {
		t.Run(name, func(t *testing.T) {
			// The tenant's Lease is listed first, and must not hide the other.
			g, cluster := NewWithT(t), withLeasesIn("a-tenant", "providers").WithObjects(grant("providers", c.rule)...).Build()
			lease, active, err := ActiveLease(t.Context(), cluster, UpstreamLease)
			g.Expect(active, err).To(Equal(c.counts))
			if c.counts {
				g.Expect(lease.Key.Namespace).To(Equal("providers"))
			}
		})
	}
}

func TestATenantsLeaseCostsFewRequestsAndANewManagerIsSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, cluster, lists := NewWithT(t), withLeasesIn("team").Build(), 0
		count := func(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			lists++
			return c.List(ctx, list, options...)
		}
		finder := &LeaseFinder{Live: interceptor.NewClient(cluster, interceptor.Funcs{List: count})}
		isActive := func() (bool, error) {
			_, active, err := finder.Active(t.Context(), cluster, UpstreamLease)
			return active, err
		}
		for range 100 {
			g.Expect(isActive()).To(BeFalse())
		}
		g.Expect(lists).To(Equal(2))

		for _, object := range grant("team", ruleFor(controlPlaneGroup, "*", "patch")) {
			g.Expect(cluster.Create(t.Context(), object)).To(Succeed())
		}
		time.Sleep(namespacesFreshFor) // The clock is synctest's.
		g.Expect(isActive()).To(BeTrue())
	})
}

func TestRightsThatCannotBeReadMatterOnlyWhileThereIsALease(t *testing.T) {
	g, denied := NewWithT(t), errors.New("denied")
	deny := func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error { return denied }
	finder := &LeaseFinder{Live: interceptor.NewClient(fake.NewFakeClient(), interceptor.Funcs{List: deny})}
	g.Expect(finder.Active(t.Context(), withLeasesIn().Build(), UpstreamLease)).To(BeZero())
	g.Expect(finder.Active(t.Context(), withLeasesIn("providers").Build(), UpstreamLease)).Error().To(MatchError(denied))
}
