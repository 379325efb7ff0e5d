package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/controlplane/snapshot"
	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/internal/plan"
)

// This file has the work that a Decision asks for beside its step. A failure here holds up no step.

func (r *actor) tell(ctx context.Context, reason, message string) {
	r.event(ctx, r.state.KCP, corev1.EventTypeNormal, reason, message)
}

// tendSecrets puts back, or removes again, the Secrets that the Decision names.
func (r *actor) tendSecrets(ctx context.Context, work plan.SecretWork) (err error) {
	secrets := r.keeper.Secrets(r.state)
	if work.RemoveRestored {
		return secrets.RemoveRestored(ctx)
	}
	for _, name := range work.Restore {
		failure := secrets.Restore(ctx, name)
		if err = errors.Join(err, failure); failure == nil {
			r.tell(ctx, "RestoredSecret", "Put back Secret "+name+" from Keelson's copy, because a new Machine needs it")
		}
	}
	return err
}

// tendEtcd asks for the snapshot that a Decision wants, and writes what it says about restores.
func (r *actor) tendEtcd(ctx context.Context, d plan.Decision) (err error) {
	if d.SnapshotFor != "" {
		err = snapshot.Request(ctx, r.client, r.state.Cluster, d.SnapshotFor, r.clock.Now())
	}
	for _, report := range d.Restores {
		if failure := r.reportRestore(ctx, report); client.IgnoreNotFound(failure) != nil {
			err = errors.Join(err, fmt.Errorf("writing the status of EtcdRestore %s: %w", report.Name, failure))
		}
	}
	return err
}

func (r *actor) reportRestore(ctx context.Context, report plan.RestoreReport) error {
	const mostWorkers = 100
	if r.stepErr != nil && !report.Phase.Final() {
		report.Message += ". That has failed, and is tried again: the manager's log has the cause"
	}
	i := slices.IndexFunc(r.state.Restores, func(restore v1alpha1.EtcdRestore) bool { return restore.Name == report.Name })
	before, after := &r.state.Restores[i], r.state.Restores[i].DeepCopy()
	after.Status.Phase, after.Status.Message = report.Phase, limit.Message(report.Message)
	after.Status.Machine = cmp.Or(report.Machine, before.Status.Machine)
	after.Status.Source, after.Status.Loses = cmp.Or(report.Source, before.Status.Source), cmp.Or(report.Loses, before.Status.Loses)
	if workers := r.state.RestoredWorkers; report.Phase == v1alpha1.RestoreRebuilding && r.state.Observation.Recovery.ServesSnapshot {
		after.Status.Workers = workers[:min(len(workers), mostWorkers)]
	}
	if equality.Semantic.DeepEqual(before.Status, after.Status) {
		return nil
	}
	// With the lock, a stale reading cannot take a request out of a final phase.
	return r.client.Status().Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
