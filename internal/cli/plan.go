package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/keelson/keelson/internal/cli/manifest"
	"github.com/keelson/keelson/internal/cli/report"
)

type planOptions struct {
	files     []string
	recursive bool
	mode      applyMode
	selection selection
}

func (a *app) planCommand() *cobra.Command {
	var o planOptions
	cmd := &cobra.Command{
		Use:   "plan [NAME | -f FILE]",
		Short: "Show which Machines would be replaced, why, and when",
		Long: `Show which Machines would be replaced, in what order, why, and when: for the
stored spec, or with -f for what kubectl apply would store and what Cluster API
would make of that for each Cluster of a ClusterClass. It writes nothing.

It exits 0 if no Machine would change, 1 if some would or may, and 2 if any of
the input would be refused, or on another error.`,
		Example: "  kubectl keelson plan -f cluster.yaml\n  kustomize build prod | kubectl keelson plan -f - -o markdown\n  kubectl keelson plan -A",
		Args:    optionalName, ValidArgsFunction: a.completeControlPlanes,
		RunE: func(cmd *cobra.Command, args []string) error {
			// A broken file is reported without a cluster.
			documents, err := o.read(a, args)
			if err != nil {
				return err
			}
			return a.connected(func(ctx context.Context, m *management, name string) error {
				p, err := newPlanner(m, a.tell)
				if err != nil {
					return err
				}
				if len(documents) > 0 {
					err = p.planInput(ctx, documents, o.mode)
				} else {
					err = p.planStored(ctx, name, o.selection)
				}
				if err != nil {
					return err
				}
				return a.conclude(p.result)
			})(cmd, args)
		},
	}
	cmd.Flags().StringArrayVarP(&o.files, "filename", "f", nil, "A file, a directory, or - for standard input.")
	cmd.Flags().BoolVarP(&o.recursive, "recursive", "R", false, "Read subdirectories too.")
	o.mode.addFlags(cmd)
	o.selection.addFlags(cmd)
	a.addOutputFlag(cmd, report.Markdown)
	return cmd
}

func (o planOptions) read(a *app, args []string) ([]manifest.Document, error) {
	switch {
	case len(o.files) == 0 && (o.recursive || o.mode != applyMode{}):
		return nil, errors.New("-R, --server-side, --field-manager and --force-conflicts describe a manifest: give one with -f")
	case len(o.files) == 0:
		return nil, nil
	case len(args) > 0 || o.selection != selection{}:
		return nil, errors.New("-f cannot be combined with a name, -A or -l: drop them, and repeat -f for more files")
	case o.mode.force && !o.mode.serverSide:
		return nil, errors.New("--force-conflicts applies only on the server side: add --server-side")
	}
	return manifest.Read(o.files, o.recursive, a.streams.In)
}

// conclude prints a plan, and returns the error that sets the exit code.
func (a *app) conclude(result report.Plan) error {
	if err := a.print(result); err != nil {
		return err
	}
	for _, refusal := range result.Refusals {
		a.tell("error: %s", refusal)
	}
	switch {
	case len(result.Refusals) > 0:
		return errReported
	case result.Changes():
		return errNo
	}
	return nil
}

func (p *planner) planStored(ctx context.Context, name string, s selection) error {
	selected, err := p.controlPlanes(ctx, name, s)
	if err != nil {
		return err
	}
	if len(selected) == 0 {
		p.result.Notes = append(p.result.Notes, report.NoneFound(s.namespace(p.management)))
	}
	var subjects []*subject
	for _, kcp := range selected {
		subjects = append(subjects, &subject{edit: edit{before: kcp, after: kcp}})
	}
	return p.planAll(ctx, subjects)
}

// inParallel maps items to results in order. One cluster that is slow to answer does not delay the others.
func inParallel[Item, Result any](items []Item, work func(Item) (Result, error)) ([]Result, error) {
	results := make([]Result, len(items))
	var group errgroup.Group
	group.SetLimit(parallelism)
	for i, item := range items {
		group.Go(func() (err error) {
			results[i], err = work(item)
			return err
		})
	}
	return results, group.Wait()
}
