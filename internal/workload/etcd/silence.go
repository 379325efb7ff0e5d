package etcd

import (
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/keelson/keelson/internal/plan"
)

// silence says why a member's Status failed, or named no leader if there is no error. It uses a few fixed phrases: an
// error's own text differs at each try, and a status that followed it would be written without end.
func (c *Cluster) silence(node string, err error) plan.Silence {
	if err == nil {
		return plan.Silence{Node: node, Cause: "the member answers but has no leader", Leaderless: true}
	}
	// gRPC keeps only the text of an error in dialling.
	has := func(text string) bool { return strings.Contains(err.Error(), text) }
	late := status.Code(err) == codes.DeadlineExceeded
	cause := "the API server cannot reach the kubelet: check that the kubelet runs, and that its port is open"
	switch _, forwarded := c.forwarded.Load(node); {
	case forwarded && (has("x509:") || has("tls:")):
		cause = "TLS fails: check that the etcd CA Secret is the cluster's own, and that the member's certificate has not expired"
	case forwarded && late:
		cause = "the member does not answer in time"
	case forwarded:
		cause = "the member's port refuses the connection"
	case has("answers 401"), has("answers 403"):
		cause = "the port-forward is forbidden: check the rights of the kubeconfig Secret's user, and those of the API server at the kubelet"
	case has("answers 404"):
		cause = "there is no etcd Pod"
	case !late && !has("answers "):
		cause = "the connection to the API server fails"
	}
	return plan.Silence{Node: node, Cause: cause}
}
