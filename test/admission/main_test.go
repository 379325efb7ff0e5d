// Package admission_test tries Keelson's webhooks as a user does: through a real API server and the real manager.
//
// Most rules need no running cluster, so their objects are made by hand and carry the paused annotation, which keeps
// every controller away. Tests that change what the whole lab shares do not call t.Parallel.
package admission_test

import (
	"flag"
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

var controller = flag.String("controller", string(lab.Keelson), "the manager to test: released shows that a test fails on the last release")

func TestMain(m *testing.M) {
	flag.Parse()
	SetDefaultEventuallyTimeout(30 * time.Second)
	SetDefaultEventuallyPollingInterval(250 * time.Millisecond)
	options := lab.Options{Nodes: lab.Simulated, Controller: lab.Controller(*controller), ManagerArgs: []string{blockFlag}}
	os.Exit(lab.Main(m, options, &env))
}
