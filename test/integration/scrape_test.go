package integration_test

import (
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
	"github.com/keelson/keelson/test/lab/manifests"
)

// podMonitor is the part of the Prometheus operator's kind that says what is scraped.
type podMonitor struct {
	Spec struct {
		Selector            metav1.LabelSelector
		PodMetricsEndpoints []struct{ Port, Scheme string }
	}
}

func shipped[T any](s story, kind string) *T {
	s.t.Helper()
	objects, err := manifests.Read[T](filepath.Join(env.RepoDir(), "config/prometheus/monitor.yaml"), kind)
	s.Expect(objects, err).To(HaveLen(1), kind)
	return objects[0]
}

// scrapeAsShipped does what Prometheus would with config/prometheus/monitor.yaml, to a manager with the Pod's arguments.
func (s story) scrapeAsShipped() {
	pod := component[appsv1.Deployment](s.t, components(s.t), "Deployment", "keelson-controller-manager").Spec.Template
	container, monitor := pod.Spec.Containers[0], shipped[podMonitor](s, "PodMonitor").Spec
	s.Expect(labels.SelectorFromSet(monitor.Selector.MatchLabels).Matches(labels.Set(pod.Labels))).To(BeTrue())
	s.Expect(pod.Labels).To(HaveKeyWithValue(clusterv1.ProviderNameLabel, "control-plane-keelson"))
	s.Expect(container.Ports).To(ContainElement(And(HaveField("Name", monitor.PodMetricsEndpoints[0].Port), HaveField("ContainerPort", BeEquivalentTo(8443)))))
	s.Expect(container.Args).To(ContainElement("--diagnostics-address=:8443"))

	account := shipped[corev1.ServiceAccount](s, "ServiceAccount")
	for _, object := range []client.Object{account, shipped[rbacv1.ClusterRole](s, "ClusterRole"), shipped[rbacv1.ClusterRoleBinding](s, "ClusterRoleBinding")} {
		s.must(client.IgnoreAlreadyExists(env.Client.Create(s.ctx, object)))
	}
	token, err := env.Kubectl(s.ctx, "create", "token", account.Name, "-n", account.Namespace)
	s.must(err)
	// The lab has its own certificates and ports.
	s.must(env.SwapController(s.ctx, lab.Keelson, slices.DeleteFunc(container.Args, regexp.MustCompile("cert-dir|diagnostics-address|leader-elect").MatchString)...))

	prometheus := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	scrape := func(token string) (string, error) {
		request, err := http.NewRequestWithContext(s.ctx, http.MethodGet, monitor.PodMetricsEndpoints[0].Scheme+"://"+env.MetricsAddress("keelson")+"/metrics", nil)
		s.must(err)
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
		response, err := prometheus.Do(request)
		if err != nil {
			return "", err
		}
		body, err := io.ReadAll(response.Body)
		return string(body), errors.Join(err, response.Body.Close())
	}
	s.Eventually(scrape).WithArguments(token).Should(ContainSubstring("keelson_control_planes{"))
	s.Expect(scrape("")).NotTo(ContainSubstring("keelson_"))
}
