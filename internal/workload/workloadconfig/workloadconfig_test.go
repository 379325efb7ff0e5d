package workloadconfig_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/workload/workloadconfig"
)

// kubeconfigWith has a second context, whose user logs in through a program and whose CA is a file.
func kubeconfigWith(cluster, user string) []byte {
	return fmt.Appendf(nil, `{current-context: a,
  contexts: [{name: a, context: {cluster: a, user: a}}, {name: people, context: {cluster: people, user: people}}],
  clusters: [{name: a, cluster: {server: "https://127.0.0.1", %s}}, {name: people, cluster: {certificate-authority: people.crt}}],
  users: [{name: a, user: {%s}}, {name: people, user: {exec: {command: people-login}}}]}`, cluster, user)
}

func TestOnlyCredentialsInTheKubeconfigItselfAreUsed(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	present := filepath.Join(dir, "present")
	g.Expect(os.WriteFile(present, []byte("local"), 0o600)).To(Succeed())
	// The answer is the same for a file that is missing, which shows that none is opened, and tells a tenant nothing.
	for _, path := range []string{present, filepath.Join(dir, "missing")} {
		for _, c := range []struct{ field, cluster, user string }{
			{field: "auth-provider", user: "auth-provider: {name: oidc}"},
			{field: "exec", user: "exec: {apiVersion: client.authentication.k8s.io/v1, command: PATH, interactiveMode: Never}"},
			{field: "tokenFile", user: "tokenFile: PATH"},
			{field: "tokenFile", user: "token: inline, tokenFile: PATH"},
			{field: "client-certificate", user: "client-certificate: PATH, client-key-data: a2V5"},
			{field: "client-key", user: "client-certificate-data: Y2VydA==, client-key: PATH"},
			{field: "certificate-authority", cluster: "certificate-authority: PATH", user: "token: inline"},
		} {
			text := strings.ReplaceAll(string(kubeconfigWith(c.cluster, c.user)), "PATH", path)
			refusal := And(ContainSubstring("sets "+c.field+", which would use a local program or file"), Not(ContainSubstring(dir)))
			g.Expect(workloadconfig.Parse([]byte(text))).Error().To(MatchError(refusal), text)
		}
	}
}

func TestASelfContainedKubeconfigKeepsItsSettings(t *testing.T) {
	g := NewWithT(t)
	config, err := workloadconfig.Parse(kubeconfigWith(
		`certificate-authority-data: Y2E=, tls-server-name: api.example, proxy-url: "http://127.0.0.1:3128",
  extensions: [{name: x, extension: {a: b}}]`,
		"token: inline, client-certificate-data: Y2VydA==, client-key-data: a2V5, as: admin",
	))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(config).To(And(
		HaveField("Host", "https://127.0.0.1"), HaveField("ServerName", "api.example"), HaveField("Proxy", Not(BeNil())),
		HaveField("CAData", []byte("ca")), HaveField("CertData", []byte("cert")), HaveField("KeyData", []byte("key")),
		HaveField("BearerToken", "inline"), HaveField("Impersonate.UserName", "admin"),
	))
}

func TestWhatIsNoKubeconfigIsRefusedUnquoted(t *testing.T) {
	g := NewWithT(t)
	// With no current context, client-go would fall back on the cluster and the user that have no name.
	const nameless = `{clusters: [{name: "", cluster: {server: "https://127.0.0.1"}}], users: [{name: "", user: {tokenFile: token}}]}`
	for _, text := range []string{"", "secret: [", nameless, "{current-context: a, contexts: [{name: a, context: {cluster: gone}}]}"} {
		g.Expect(workloadconfig.Parse([]byte(text))).Error().To(MatchError(workloadconfig.ErrInvalid), text)
	}
	swelling := "token: &a " + strings.Repeat("x", 100_000) + ", as-groups: [" + strings.Repeat("*a, ", 20) + "]"
	g.Expect(workloadconfig.Parse(kubeconfigWith("", swelling))).Error().To(MatchError(ContainSubstring("aliases")))
}
