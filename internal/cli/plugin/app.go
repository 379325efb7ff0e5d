// Package plugin is what the verbs of kubectl keelson share: the terminal, the connection to the management cluster, the user's
// rights, observing and forecasting a control plane, and asking before a write.
package plugin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/limit"
)

// ErrNo ends a command that worked, has printed its answer, and whose answer a pipeline should stop on.
var ErrNo = errors.New("the answer is no")

// ErrReported ends a command that has already printed its errors.
var ErrReported = errors.New("see the errors above")

// App is what the commands share before there is a connection.
type App struct {
	Streams genericiooptions.IOStreams
	Format  report.Format
	kube    *genericclioptions.ConfigFlags
}

// Connected completes a command that takes the name of a control plane. Run gets an empty name if none was given.
func (a *App) Connected(cmd *cobra.Command, run func(ctx context.Context, m *Management, name string) error) *cobra.Command {
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return a.completeNames(cmd.Context(), ControlPlaneKind)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		m, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		name, err := m.takeNamespace(cmd.Flags().Arg(0))
		if err != nil {
			return err
		}
		return run(cmd.Context(), m, name)
	}
	return cmd
}

// takeNamespace reads NAMESPACE/NAME, as the plugin prints it, and returns the name.
func (m *Management) takeNamespace(argument string) (string, error) {
	namespace, name, hasNamespace := strings.Cut(argument, "/")
	switch {
	case !hasNamespace:
		return argument, nil
	case namespace == "" || name == "" || strings.Contains(name, "/"):
		return "", fmt.Errorf("%q names no control plane: write NAME or NAMESPACE/NAME", argument)
	case m.NamespaceGiven && namespace != m.Namespace:
		return "", fmt.Errorf("%q is not in namespace %s, which -n names: drop -n", argument, m.Namespace)
	}
	m.Namespace = namespace
	return name, nil
}

// OneName accepts the name of one control plane as the arguments.
func OneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("%s takes the name of one control plane: kubectl keelson status lists them", cmd.Name())
	}
	return nil
}

// OptionalName is OneName for a command that also works without one.
func OptionalName(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return OneName(cmd, args)
}

// AddOutputFlag offers JSON, YAML, and any other format that the command's report has.
func (a *App) AddOutputFlag(cmd *cobra.Command, others ...report.Format) {
	flag := &report.FormatFlag{Chosen: &a.Format, Offered: append([]report.Format{report.JSON, report.YAML}, others...)}
	cmd.Flags().VarP(flag, "output", "o", "Print this instead of text.")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(flag.Names(), cobra.ShellCompDirectiveNoFileComp)))
}

// Render returns what Print would write.
func (a *App) Render(r report.Report) (string, error) {
	color := os.Getenv("NO_COLOR") == "" && printers.AllowsColorOutput(a.Streams.Out)
	return report.Printer{Format: a.Format, Color: color}.Render(r)
}

// Print writes a report to standard output, in the format of -o.
func (a *App) Print(r report.Report) error {
	text, err := a.Render(r)
	if err == nil {
		_, err = io.WriteString(a.Streams.Out, text)
	}
	return err
}

// Ask reads a line from standard input. If there is none, the error names the flag to use instead.
func (a *App) Ask(prompt, flag string) (string, error) {
	if _, err := io.WriteString(a.Streams.ErrOut, prompt); err != nil {
		return "", err
	}
	line, err := bufio.NewReader(a.Streams.In).ReadString('\n')
	answer := strings.TrimSpace(line)
	if answer == "" && err != nil {
		return "", errors.New("standard input gave no answer, so nothing was changed: add " + flag)
	}
	return answer, nil
}

// Say prints a command's result in words.
func (a *App) Say(format string, args ...any) error {
	return a.Print(report.Message(fmt.Sprintf(format, args...)))
}

// Tell writes a line to standard error, where a failure has nowhere to be reported.
func (a *App) Tell(format string, args ...any) {
	_, _ = io.WriteString(a.Streams.ErrOut, report.Escape(fmt.Sprintf(format, args...))+"\n")
}

// completionTimeout keeps a cluster that does not answer from hanging the shell.
const completionTimeout = 5 * time.Second

// AddKubeFlags gives every command kubectl's flags, which say how to connect.
func (a *App) AddKubeFlags(root *cobra.Command) {
	a.kube = genericclioptions.NewConfigFlags(true)
	a.kube.AddFlags(root.PersistentFlags())
	cobra.CheckErr(root.RegisterFlagCompletionFunc("namespace", a.completeNamespaces))
	cobra.CheckErr(root.RegisterFlagCompletionFunc("context", a.completeContexts))
}

func (a *App) completeNamespaces(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return a.completeNames(cmd.Context(), corev1.SchemeGroupVersion.WithKind("Namespace"))
}

func (a *App) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, err := a.kube.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

func (a *App) completeNames(ctx context.Context, kind schema.GroupVersionKind) ([]string, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	names, err := limit.Time(ctx, func() (names []string, err error) {
		m, err := a.dial()
		if err != nil {
			return nil, err
		}
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		err = m.Client.List(ctx, list, client.InNamespace(m.Namespace))
		for _, item := range list.Items {
			names = append(names, item.Name)
		}
		return names, err
	})
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
