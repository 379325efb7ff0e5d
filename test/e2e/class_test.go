package e2e

import (
	"testing"

	"github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
)

// checkout is what a tenant keeps in Git.
type checkout struct {
	class   *lab.Class
	cluster *clusterv1.Cluster
}

// newClassCluster returns a story that is told by a tenant. Its cluster exists from the first commit on.
func newClassCluster(t *testing.T, name string, nodes lab.ClusterSpec, topology lab.TopologySpec, rights ...rbacv1.PolicyRule) (story, checkout) {
	t.Helper()
	s := storyOf(t, env.Cluster(name, name))
	var err error
	s.user, err = env.Tenant(s.ctx, name, rights...)
	s.must(err)
	class := s.user.NewClass(name, name)
	// The topology controller takes no template with an empty spec.
	for _, template := range []*unstructured.Unstructured{class.Infrastructure, class.Machine, class.WorkerMachine} {
		s.must(unstructured.SetNestedField(template.Object, "any", "spec", "template", "spec", "region"))
	}
	nodes.Name, topology.Name = name, name
	class.ControlPlane.Spec.Template.Spec.KubeadmConfigSpec = env.NewKCP(nodes).Spec.KubeadmConfigSpec
	return s, checkout{class, class.NewCluster(topology)}
}

// commit applies the checkout as Flux does, with the tenant's rights.
func (c checkout) commit(s story) {
	s.t.Helper()
	c.class.Objects()
	for _, objects := range [][]client.Object{c.class.Templates(), {c.class.ClusterClass, c.cluster}} {
		s.Eventually(func() error {
			_, err := s.user.Kustomization(c.cluster.Name).Apply(s.ctx, objects...)
			return err
		}).Should(gomega.Succeed())
	}
}
