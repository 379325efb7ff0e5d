// Command kubectl-keelson is Keelson's kubectl plugin. See docs/plugin.md.
package main

import (
	"context"
	"os"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // The kubeconfigs that kubectl takes.

	"github.com/keelson/keelson/internal/plugin"
)

func main() {
	os.Exit(plugin.Run(context.Background(), os.Args[1:], genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
