package etcd_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/cluster-api/util/secret"

	"github.com/keelson/keelson/internal/workload/etcd"
)

func TestProbeSaysWhyEachMemberIsSilent(t *testing.T) {
	g := NewWithT(t)
	codes := map[string]int{"forbidden": http.StatusForbidden, "missing": http.StatusNotFound, "refused": http.StatusInternalServerError}
	// Each Node is named for what the API server makes of a port-forward to it.
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for node, code := range codes {
			if strings.Contains(r.URL.Path, "/etcd-"+node+"/") {
				w.WriteHeader(code)
				return
			}
		}
		<-t.Context().Done()
	}))
	t.Cleanup(server.Close)
	ca := &secret.Certificate{Purpose: secret.EtcdCA}
	g.Expect(ca.Generate()).To(Succeed())
	cluster, err := (&etcd.Pool{DialTimeout: 3 * time.Second}).Cluster("uid", &rest.Config{Host: server.URL}, ca.KeyPair)
	g.Expect(err).NotTo(HaveOccurred())

	state, err := cluster.Probe(t.Context(), []string{"forbidden", "missing", "refused", "dropped"}, nil)
	g.Expect(err).To(HaveOccurred())
	for node, cause := range map[string]string{"forbidden": "is forbidden", "missing": "no etcd Pod", "refused": "cannot reach the kubelet", "dropped": "cannot reach the kubelet"} {
		g.Expect(state.SilenceOn(node)).To(ContainSubstring(cause), node)
	}
	g.Expect(state.Silent).To(HaveEach(HaveField("Leaderless", false)))
}
