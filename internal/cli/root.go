// Package cli is the commands of kubectl keelson. They read through package observe, ask package plan, and
// print through package report.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/klog/v2"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/cli/buildinfo"
	"github.com/keelson/keelson/internal/cli/report"
)

// The exit codes, which are those of kubectl diff.
const (
	exitOK = iota
	exitNo
	exitError
)

// errNo ends a command that worked, has printed its answer, and whose answer a pipeline should stop on.
var errNo = errors.New("the answer is no")

// errReported ends a command that has already printed its errors.
var errReported = errors.New("see the errors above")

// app is what the commands share before there is a connection.
type app struct {
	streams genericiooptions.IOStreams
	kube    *genericclioptions.ConfigFlags
	format  report.Format
}

// Run runs the plugin and returns its exit code.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	// The libraries' logs can quote objects.
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())

	a := &app{streams: streams, kube: genericclioptions.NewConfigFlags(true)}
	root := a.rootCommand()
	root.SetArgs(args)
	// A Cluster can have a topology only where this gate is on.
	err := feature.MutableGates.SetFromMap(map[string]bool{string(feature.ClusterTopology): true})
	if err == nil {
		err = root.ExecuteContext(ctx)
	}
	switch {
	case err == nil:
		return exitOK
	case errors.Is(err, errNo):
		return exitNo
	case errors.Is(err, errReported):
		return exitError
	}
	a.tell("error: %v", err)
	return exitError
}

func (a *app) rootCommand() *cobra.Command {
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
	root.SetIn(a.streams.In)
	root.SetOut(a.streams.Out)
	root.SetErr(a.streams.ErrOut)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w: see %s --help", err, cmd.CommandPath())
	})
	a.kube.AddFlags(root.PersistentFlags())
	// kubectl's own flags would bury each command's.
	root.SetUsageTemplate(strings.NewReplacer(
		"Global Flags:\n{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}", "It also takes kubectl's flags, such as -n, --context and --kubeconfig.",
		".LocalFlags.FlagUsages", ".LocalFlags.FlagUsagesWrapped 80",
	).Replace(root.UsageTemplate()))
	cobra.CheckErr(root.RegisterFlagCompletionFunc("namespace", a.completeNamespaces))
	cobra.CheckErr(root.RegisterFlagCompletionFunc("context", a.completeContexts))
	root.AddCommand(a.statusCommand(), a.planCommand(), a.approveCommand(), a.holdCommand(), a.resumeCommand(),
		a.restartCommand(), a.historyCommand(), a.undoCommand(), a.doctorCommand(), a.snapshotCommand(), a.snapshotsCommand(), a.restoreCommand())
	return root
}

// connected makes a cobra RunE of a function that needs the management cluster. Its name is empty if none was given.
func (a *app) connected(run func(ctx context.Context, m *management, name string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		m, err := connect(cmd.Context(), a.kube)
		if err != nil {
			return err
		}
		var name string
		if len(args) > 0 {
			name = args[0]
		}
		return run(cmd.Context(), m, name)
	}
}

func oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("%s takes the name of one control plane: kubectl keelson status lists them", cmd.Name())
	}
	return nil
}

func optionalName(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return oneName(cmd, args)
}

// addOutputFlag offers JSON, YAML, and any other format that the command's report has.
func (a *app) addOutputFlag(cmd *cobra.Command, others ...report.Format) {
	flag := &report.FormatFlag{Chosen: &a.format, Offered: append([]report.Format{report.JSON, report.YAML}, others...)}
	cmd.Flags().VarP(flag, "output", "o", "Print this instead of text.")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(flag.Names(), cobra.ShellCompDirectiveNoFileComp)))
}

func (a *app) printer() report.Printer {
	return report.Printer{Format: a.format, Color: os.Getenv("NO_COLOR") == "" && printers.AllowsColorOutput(a.streams.Out)}
}

func (a *app) print(r report.Report) error {
	return a.printer().Print(a.streams.Out, r)
}

// say prints a command's result in words.
func (a *app) say(format string, args ...any) error {
	return a.print(report.Message(fmt.Sprintf(format, args...)))
}

// tell writes a line to standard error, where a failure has nowhere to be reported.
func (a *app) tell(format string, args ...any) {
	_, _ = io.WriteString(a.streams.ErrOut, report.Escape(fmt.Sprintf(format, args...))+"\n")
}
