package integration_test

import (
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// repository is what a tenant keeps in Git for one cluster of one Machine. A test edits its objects, then has Flux apply them.
type repository struct {
	story
	name   string
	tenant *lab.Management
	flux   *lab.Kustomization

	manifest *clusterv1.Cluster
	// A plain cluster has a controlPlane, and the other kind a class.
	controlPlane *kcp
	class        *lab.Class
	others       []client.Object
}

// newRepository applies a cluster at OldVersion, after each prepare has edited it, and does not wait.
func newRepository(t *testing.T, name string, fromClass bool, prepare ...func(*repository)) *repository {
	r := &repository{story: storyOf(t, env.Cluster(name, name)), name: name}
	var err error
	r.tenant, err = env.Tenant(r.ctx, name)
	r.must(err)
	r.flux = r.tenant.Kustomization(name)
	labels := map[string]string{"test": name}
	if fromClass {
		r.class = r.tenant.NewClass(name, name)
		r.manifest = r.class.NewCluster(lab.TopologySpec{Name: name, Version: lab.OldVersion, Labels: labels})
	} else {
		spec := lab.ClusterSpec{Namespace: name, Name: name, Version: lab.OldVersion, Labels: labels}
		r.manifest, r.controlPlane = env.NewCluster(spec), env.NewKCP(spec)
		r.others = []client.Object{env.NewInfrastructureCluster(name, name), env.NewMachineTemplate(name, name)}
	}
	for _, edit := range prepare {
		edit(r)
	}
	r.reconcile()
	r.deleteAtEnd()
	return r
}

// fromGit runs a test on a plain cluster and on one from a ClusterClass, each settled at OldVersion.
func fromGit(t *testing.T, prefix string, test func(*repository), prepare ...func(*repository)) {
	t.Parallel()
	for _, kind := range []string{"plain", "class"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			r := newRepository(t, prefix+"-"+kind, kind == "class", prepare...)
			r.settle()
			test(r)
		})
	}
}

func (r *repository) apply() (warnings []string, err error) {
	objects := append([]client.Object{r.manifest}, r.others...)
	if r.class == nil {
		return r.flux.Apply(r.ctx, append(objects, r.controlPlane)...)
	}
	// Templates have a Kustomization of their own, which the class's depends on: see docs/gitops.md.
	r.class.Objects()
	if _, err := r.tenant.Kustomization(r.name+"-templates").Apply(r.ctx, r.class.Templates()...); err != nil {
		return nil, err
	}
	return r.flux.Apply(r.ctx, append(objects, r.class.ClusterClass)...)
}

// reconcile applies the repository, again after a failure as Flux does, and returns the warnings of the attempt that passed.
func (r *repository) reconcile() (warnings []string) {
	r.t.Helper()
	r.Eventually(func() (err error) {
		warnings, err = r.apply()
		return err
	}, "1m").Should(Succeed())
	return warnings
}

func (r *repository) setVersion(version string) {
	if r.class != nil {
		r.manifest.Spec.Topology.Version = version
	} else {
		r.controlPlane.Spec.Version = version
	}
}

// applied is the object in Git whose edits roll the control plane.
func (r *repository) applied() (kind, name string) {
	if r.class != nil {
		return "cluster", r.name
	}
	return "kubeadmcontrolplane", r.name
}

// kubectl runs as the tenant.
func (r *repository) kubectl(args ...string) string {
	r.t.Helper()
	out, err := r.tenant.Kubectl(r.ctx, args...)
	r.must(err)
	return out
}

func (r *repository) stored() *clusterv1.Cluster { return get(r.story, r.name, &clusterv1.Cluster{}) }

func onHold(reason string) map[string]string {
	return map[string]string{v1alpha1.HoldAnnotation: reason}
}

func saying(phrases ...string) OmegaMatcher {
	var matchers []OmegaMatcher
	for _, phrase := range phrases {
		matchers = append(matchers, ContainSubstring(phrase))
	}
	return And(matchers...)
}
