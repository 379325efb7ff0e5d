// Package cli is the root command of kubectl keelson. Each verb has a package below this one, over the shared package plugin.
package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/cli/approve"
	"github.com/keelson/keelson/internal/cli/buildinfo"
	"github.com/keelson/keelson/internal/cli/doctor"
	"github.com/keelson/keelson/internal/cli/history"
	"github.com/keelson/keelson/internal/cli/hold"
	"github.com/keelson/keelson/internal/cli/plan"
	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/restart"
	"github.com/keelson/keelson/internal/cli/snapshot"
	"github.com/keelson/keelson/internal/cli/status"
)

// The exit codes, which are those of kubectl diff.
const (
	exitOK = iota
	exitNo
	exitError
)

// Run runs the plugin and returns its exit code.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	// The libraries' logs can quote objects.
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())

	a := &plugin.App{Streams: streams}
	root := Root(a)
	root.SetArgs(args)
	// A Cluster can have a topology only where this gate is on.
	err := feature.MutableGates.SetFromMap(map[string]bool{string(feature.ClusterTopology): true})
	if err == nil {
		err = root.ExecuteContext(ctx)
	}
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, plugin.ErrNo):
		return exitNo
	case !errors.Is(err, plugin.ErrReported):
		a.Tell("error: %v", err)
	}
	return exitError
}

// Root returns the plugin's command, with its verbs.
func Root(a *plugin.App) *cobra.Command {
	root := &cobra.Command{
		Use:           "kubectl-keelson",
		Short:         "See, preview and steer the rollouts of Cluster API control planes",
		Version:       buildinfo.Version(),
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl keelson"},
		SilenceErrors: true, SilenceUsage: true,
		SuggestionsMinimumDistance: 2,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("there is no command %q: try %s", args[0], strings.Join(near, " or "))
			}
			return fmt.Errorf("there is no command %q: see kubectl keelson --help", args[0])
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	root.SetIn(a.Streams.In)
	root.SetOut(a.Streams.Out)
	root.SetErr(a.Streams.ErrOut)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see %s --help", err, cmd.CommandPath())
	})
	a.AddKubeFlags(root)
	// kubectl's own flags would bury each command's.
	const inherited = "Global Flags:\n{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}"
	root.SetUsageTemplate(strings.NewReplacer(
		inherited, "It also takes kubectl's flags, such as -n, --context and --kubeconfig.",
		".LocalFlags.FlagUsages", ".LocalFlags.FlagUsagesWrapped 80",
	).Replace(root.UsageTemplate()))
	root.AddCommand(status.Command(a), plan.Command(a), approve.Command(a), hold.Command(a), hold.ResumeCommand(a), restart.Command(a))
	root.AddCommand(history.Command(a), history.UndoCommand(a), doctor.Command(a))
	root.AddCommand(snapshot.Command(a), snapshot.ListCommand(a), snapshot.RestoreCommand(a))
	return root
}
