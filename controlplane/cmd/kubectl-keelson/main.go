// Command kubectl-keelson is Keelson's kubectl plugin. See docs/plugin.md.
package main

import (
	"context"
	"os"
	"runtime/debug"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The kubeconfigs that kubectl takes.

	"github.com/keelson/keelson/internal/cli"
)

// collectAt keeps garbage from doubling the memory that the largest input needs. It is no cap: the collector only runs sooner.
const collectAt = 640 << 20

func main() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(collectAt)
	}
	os.Exit(cli.Run(context.Background(), os.Args[1:], genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
