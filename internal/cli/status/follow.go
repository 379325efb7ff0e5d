package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/cli/plugin"
	"github.com/keelson/keelson/internal/cli/report"
	"github.com/keelson/keelson/internal/record"
)

const (
	// A watch prompts each look, but no sooner than minPause. Some of what is shown, such as etcd, cannot be watched.
	minPause, maxPause = 500 * time.Millisecond, 5 * time.Second
	// restartSlack makes --wait count a restart that is due by someone else's clock.
	restartSlack = time.Minute
)

// follower is status with --watch or --wait.
type follower struct {
	*plugin.Management
	options *options
	name    string

	// The last report and the last line of progress, so that neither is repeated.
	shown, told string
}

func (f *follower) run(ctx context.Context, selected []*plugin.ControlPlane) error {
	namespace := f.options.Selection.Namespace(f.Management)
	if f.options.wait && len(selected) == 0 {
		return errors.New("--wait has nothing to wait for. " + report.NoneFound(namespace))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := f.changes(ctx, namespace)
	if f.options.timeout > 0 {
		defer time.AfterFunc(f.options.timeout, cancel).Stop()
	}
	for ctx.Err() == nil {
		if done, err := f.look(ctx); done || err != nil {
			return err
		}
		pause(ctx, minPause, nil)
		pause(ctx, maxPause-minPause, changed)
	}
	if !f.options.wait {
		return nil
	}
	f.Tell("Gave up after %s: %s", f.options.timeout, cmp.Or(f.told, "the management cluster has not answered"))
	return plugin.ErrNo
}

func pause(ctx context.Context, duration time.Duration, early <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-early:
	case <-time.After(duration):
	}
}

// changes signals whenever a control plane in the namespace changes. While the watch fails, the looks go by the clock.
func (f *follower) changes(ctx context.Context, namespace string) <-chan struct{} {
	changed := make(chan struct{}, 1)
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(controlplanev1.GroupVersion.WithKind(plugin.ControlPlaneKind.Kind + "List"))
		watcher, err := f.Client.Watch(ctx, list, client.InNamespace(namespace))
		if err != nil {
			return
		}
		defer watcher.Stop()
		for range watcher.ResultChan() {
			select {
			case changed <- struct{}{}:
			default:
			}
		}
	}, maxPause)
	return changed
}

// look reads once and prints what is new. A failed read is only news: a self-hosted cluster's API blinks as it rolls.
func (f *follower) look(ctx context.Context) (done bool, err error) {
	pending, result, err := f.read(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
	case err != nil:
		f.progress("trying again: " + err.Error())
	case result == nil:
		f.progress(pending)
	default:
		f.told = pending
		return f.options.wait && pending == "", f.show(result)
	}
	return false, nil
}

// read returns what --wait still waits for, and the report if one is to be shown.
func (f *follower) read(ctx context.Context) (pending string, result report.Report, err error) {
	selected, err := f.Select(ctx, f.name, f.options.Selection)
	if err == nil && f.options.wait {
		pending, err = f.unsettled(ctx, selected)
	}
	if err == nil && (f.options.watch || pending == "") {
		result, err = f.options.statusOf(ctx, f.Management, f.name, selected)
	}
	return pending, result, err
}

func (f *follower) progress(line string) {
	if line != f.told {
		f.told = line
		f.Tell("%s", line)
	}
}

func (f *follower) show(result report.Report) error {
	text, err := f.Render(result)
	if err != nil || text == f.shown {
		return err
	}
	var separator string
	switch {
	case f.shown == "" || f.Format == report.JSON:
	case f.Format == report.YAML:
		separator = "---\n"
	default:
		separator = "\n--- " + time.Now().Format(time.TimeOnly) + "\n"
	}
	f.shown = text
	_, err = io.WriteString(f.Streams.Out, separator+text)
	return err
}

// unsettled describes the first control plane that is not done. It is empty if all are.
func (f *follower) unsettled(ctx context.Context, selected []*plugin.ControlPlane) (string, error) {
	if len(selected) == 0 {
		return "no control plane matches any more", nil
	}
	for _, kcp := range selected {
		if s := plugin.Summarize(kcp, nil, f.Controller); s.State != record.Current {
			line := fmt.Sprintf("%s/%s is %s, %d/%d current", s.Namespace, s.Name, s.Headline(), s.UpToDate, s.Replicas)
			outage, gate := cmp.Or(s.Outage, &report.Outage{}), cmp.Or(s.Held, &report.Gate{})
			if detail := cmp.Or(outage.Message, s.Stalled, s.Progress, gate.Message); detail != "" {
				line += ": " + detail
			}
			return line, nil
		}
	}
	for _, kcp := range selected {
		if coming, err := f.comingChange(ctx, kcp); coming != "" || err != nil {
			return fmt.Sprintf("%s/%s %s", kcp.Namespace, kcp.Name, coming), err
		}
	}
	return "", nil
}

// comingChange finds a change that a settled status does not show yet.
func (f *follower) comingChange(ctx context.Context, kcp *plugin.ControlPlane) (string, error) {
	cluster, err := f.Owner(ctx, kcp)
	if cluster == nil {
		return "has no Cluster", err
	}
	if plugin.LostToCore(cluster) {
		return "does not answer Cluster API's probes", nil
	}
	if cluster.Spec.Topology.IsDefined() {
		// Read after the Cluster, since the topology controller writes the control plane before it reports.
		latest := &plugin.ControlPlane{}
		if err := f.Client.Get(ctx, client.ObjectKeyFromObject(kcp), latest); err != nil {
			return "", err
		}
		if refusal := plugin.Summarize(kcp, cluster, f.Controller).Refused; refusal != "" {
			return "has yet to get the Cluster's latest topology, which Cluster API fails to apply: " + refusal, nil
		}
		reconciled := conditions.Get(cluster, clusterv1.ClusterTopologyReconciledCondition)
		seen := reconciled != nil && reconciled.ObservedGeneration == cluster.Generation
		if !seen || latest.Generation != kcp.Generation || cluster.Spec.Topology.Version != kcp.Spec.Version {
			return "has yet to get the Cluster's latest topology", nil
		}
	}
	return f.comingRestart(ctx, kcp, cluster)
}

func (f *follower) comingRestart(ctx context.Context, kcp *plugin.ControlPlane, cluster *clusterv1.Cluster) (string, error) {
	after := kcp.Spec.Rollout.After
	if after.IsZero() || time.Until(after.Time) >= restartSlack {
		return "", nil
	}
	var machines clusterv1.MachineList
	err := f.Client.List(ctx, &machines, client.InNamespace(kcp.Namespace), client.MatchingLabels{clusterv1.ClusterNameLabel: cluster.Name})
	isDue := func(m clusterv1.Machine) bool {
		return metav1.IsControlledBy(&m, kcp) && m.CreationTimestamp.Before(&after)
	}
	if err == nil && slices.ContainsFunc(machines.Items, isDue) {
		return "is about to restart", nil
	}
	return "", err
}
