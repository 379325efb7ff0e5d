// Package admission_test tries Keelson's webhooks as a user does: through a real API server and the real manager.
//
// Most rules need no running cluster, so their objects are made by hand and carry the paused annotation, which keeps
// every controller away. Tests that change what the whole lab shares do not call t.Parallel.
package admission_test

import (
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/test/lab"
)

const (
	blockFlag = "--blocked-management-versions=1.35"

	allowVersion = "keelson.cluster.x-k8s.io/allow-version"
	allowGates   = "keelson.cluster.x-k8s.io/allow-feature-gates"
)

var env *lab.Lab

func TestMain(m *testing.M) {
	SetDefaultEventuallyTimeout(30 * time.Second)
	SetDefaultEventuallyPollingInterval(250 * time.Millisecond)
	os.Exit(lab.Main(m, lab.Options{Nodes: lab.Simulated, Controller: lab.Keelson, ManagerArgs: []string{blockFlag}}, &env))
}
