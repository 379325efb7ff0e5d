package workloadconfig_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/workloadconfig"
)

func TestOnlyCredentialsInTheKubeconfigItselfAreUsed(t *testing.T) {
	g, local := NewWithT(t), filepath.Join(t.TempDir(), "credential")
	g.Expect(os.WriteFile(local, []byte("local"), 0o600)).To(Succeed())
	withUser := func(user string) []byte {
		return fmt.Appendf(nil, `{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
  clusters: [{name: a, cluster: {server: "https://127.0.0.1"}}], users: [{name: a, user: %s}]}`, user)
	}
	g.Expect(workloadconfig.Parse(withUser("{token: inline}"))).To(HaveField("BearerToken", "inline"))
	for _, user := range []string{
		"{auth-provider: {name: oidc}}",
		"{exec: {apiVersion: client.authentication.k8s.io/v1, command: helper, interactiveMode: Never}}",
		fmt.Sprintf("{tokenFile: %q}", local),
		fmt.Sprintf("{client-certificate: %q, client-key: %[1]q}", local),
	} {
		g.Expect(workloadconfig.Parse(withUser(user))).Error().To(MatchError(ContainSubstring("local program or file")), user)
	}
	g.Expect(workloadconfig.Parse([]byte("secret: ["))).Error().To(MatchError(workloadconfig.ErrInvalid))
}
