package integration_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// requestSpy is a proxy to the management cluster that notes each request as "METHOD URL".
type requestSpy struct {
	// flag points kubectl at it.
	flag     string
	requests func() []string
}

func newRequestSpy(s story) requestSpy {
	target, err := url.Parse(env.RESTConfig.Host)
	s.must(err)
	var mu sync.Mutex
	var seen []string
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		mu.Lock()
		defer mu.Unlock()
		seen = append(seen, r.In.Method+" "+r.In.URL.String())
		r.SetURL(target)
	}}
	proxy.Transport, err = rest.TransportFor(env.RESTConfig)
	s.must(err)
	server := httptest.NewServer(proxy)
	s.t.Cleanup(server.Close)

	path := filepath.Join(s.t.TempDir(), "kubeconfig")
	s.must(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"spy": {Server: server.URL}},
		Contexts: map[string]*clientcmdapi.Context{"spy": {Cluster: "spy"}}, CurrentContext: "spy",
	}, path))
	return requestSpy{"--kubeconfig=" + path, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}}
}

// TestPluginAcrossControllers stops and swaps the manager, so it has the lab to itself.
func TestPluginAcrossControllers(t *testing.T) {
	spec := lab.ClusterSpec{Name: "plugin-swap", Mutate: withFile("old")}
	s := newCluster(t, spec)
	step := s.steps()
	t.Cleanup(func() { s.must(env.SwapController(context.Background(), lab.Keelson)) })
	s.settle()
	s.annotate(v1alpha1.HoldAnnotation, "freeze")
	// A second generation, so that there is an earlier one.
	s.patch(func(k *kcp) { k.Spec.Remediation.MaxRetry = new(int32(1)) })
	s.Expect(s.keelson("status", "--wait", "--timeout=4m")).To(exits(0))
	s.must(env.StopController())

	step("wait does not trust a status of an earlier generation", func(s story) {
		current := s.kcp()
		stale := current.DeepCopy()
		stale.Status.ObservedGeneration--
		s.must(env.Client.Status().Patch(s.ctx, stale, client.MergeFrom(current)))
		s.Expect(s.keelson("status", "--wait", "--timeout=3s")).To(exits(1, "is unseen"))
		current.ResourceVersion = stale.ResourceVersion
		s.must(env.Client.Status().Update(s.ctx, current))
	})
	step("doctor sees two controllers", func(s story) {
		const installedIn = "other-providers"
		s.must(env.EnsureNamespace(s.ctx, installedIn))
		s.must(env.GrantUpstreamRights(s.ctx, installedIn))
		lease := &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: installedIn, Name: "kubeadm-control-plane-manager-leader-election-capi"},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("upstream"), LeaseDurationSeconds: new(int32(600)), RenewTime: new(metav1.NowMicro())},
		}
		s.must(env.Client.Create(s.ctx, lease))
		defer func() { s.must(env.Client.Delete(s.ctx, lease)) }()
		s.Expect(s.keelson("doctor")).To(exits(1, "TwoControllers", installedIn+"/"+lease.Name))
	})

	s.must(env.SwapController(s.ctx, lab.Upstream))
	s.settle()
	step("under upstream it reads, predicts no hold and writes nothing", func(s story) {
		config := inWorkload(s, "kubeadm-config", &corev1.ConfigMap{})
		config.Data["ClusterConfiguration"] = strings.Replace(config.Data["ClusterConfiguration"], lab.NewVersion, "v1.34.0", 1)
		s.must(s.workload().Update(s.ctx, config))
		const note = "holds and policies do not apply"
		spy, old, path := newRequestSpy(s), s.names(), s.writeManifest(manifestOf(spec, withFile("new")))

		s.Expect(s.keelson("status", spy.flag)).To(exits(0, spec.Name, note))
		s.Expect(s.keelson("status", spec.Name, spy.flag)).To(exits(0, old[0], "leader healthy", note))
		s.Expect(s.keelson("plan", spec.Name, spy.flag)).To(exits(0, "no Machine would change", note))
		s.Expect(s.keelson("plan", "-f", path, spy.flag)).To(exits(1, old[0], "files["+vipPath+"]", "When: the rollout starts now", note))
		s.Expect(s.keelson("doctor", spy.flag)).To(exits(1, "KubeadmConfigDrift", "kubernetesVersion", "Only Keelson heeds its hold"))
		s.Expect(s.keelson("doctor", "--blocked-management-versions=1.34", spy.flag)).To(exits(1, "BlockedMinor", "Kubernetes 1.34 is blocked"))
		s.Expect(s.keelson("hold", spec.Name, spy.flag)).To(exits(2, "needs Keelson"))
		s.Expect(spy.requests()).To(And(ContainElement(HavePrefix(http.MethodPatch)), HaveEach(Or(HavePrefix(http.MethodGet), ContainSubstring("dryRun=All")))))
		s.Expect(inWorkload(s, config.Name, &corev1.ConfigMap{}).Data).To(Equal(config.Data))

		// The hold annotation is still there, and upstream does as the plugin said.
		history := s.record()
		s.kubectlApply(path)
		s.Eventually(history).Should(HaveField("Created", HaveLen(1)))
	})
}
