// Package preview words what an edit would do, as warnings for the person who makes it.
package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/observe"
	"github.com/keelson/keelson/internal/plan"
	"github.com/keelson/keelson/internal/revision"
)

// Previewer asks the planner about edits. It reads only the management cluster, so it answers whatever a workload cluster does.
type Previewer struct {
	Observer *observe.Observer
}

// Edit is a change of a control plane.
type Edit struct {
	Before, After *controlplanev1.KubeadmControlPlane
	// Cluster, if set, is the edited Cluster that the change follows from, and that is not stored yet.
	Cluster *clusterv1.Cluster
	// Stored, if set, is the control plane's Cluster as the checks of this edit have just read it.
	Stored *clusterv1.Cluster
}

// Warnings says how many Machines an edit makes outdated, why, and when they go. A harmless edit gets none.
func (p Previewer) Warnings(ctx context.Context, edit Edit) []string {
	before, after, cluster := edit.Before, edit.After, cmp.Or(edit.Cluster, edit.Stored)
	causes := Causes(before, after)
	if len(causes) == 0 {
		return nil
	}
	var err error
	if cluster == nil {
		// Live, because a commit that holds a Cluster and edits its control plane writes the two within milliseconds.
		cluster, err = util.GetOwnerCluster(ctx, p.Observer.Live, after.ObjectMeta)
	}
	if cluster == nil && err == nil {
		return nil
	}
	var state *observe.State
	if err == nil {
		state, err = p.Observer.Management(ctx, after, cluster)
	}
	if err == nil {
		err = errors.Join(state.ReadErrors...)
	}
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot preview an edit")
		return Unknown(before, after)
	}

	s := state.Observation
	forecast := plan.Predict(s, plan.Assumptions{TopologyHandedDown: true})
	outdated := countOutdated(&s, forecast)
	summary := "this edit " + Effect(outdated, forecast)
	if len(forecast.ReplacedFor) == 0 {
		summary += ": " + abridge(causes)
	}
	switch {
	case outdated > 0:
	case s.ChangesOnlySettings():
		summary = "this edit replaces no Machine, but changes " + abridge(s.Changes)
	default:
		return nil
	}
	warnings := []string{summary, When(forecast, annotations.IsPaused(cluster, after))}
	if len(forecast.Updates) > 0 && len(s.Machines) == 1 {
		warnings = append(warnings, plan.OneReplicaWarning)
	}
	warnings = append(warnings, edit.upgradedWorkers(state)...)
	if forecast.Held != nil {
		warnings = append(warnings, s.WorkerNotes()...)
	}
	return append(warnings, edit.renamedTemplate(state)...)
}

func (edit Edit) renamedTemplate(state *observe.State) (warnings []string) {
	was, is := edit.Before.Spec.MachineTemplate.Spec.InfrastructureRef, state.Spec.InfrastructureRef
	running := state.Admitted.InfrastructureRef
	if was != is && running != is && !state.Observation.FromClusterClass && revision.SameTemplateContent(state.Admitted, state.Spec) {
		warnings = append(warnings, fmt.Sprintf("%s %s is identical to %s, and its new name alone replaces every Machine: "+
			"keep the old name unless you want that", is.Kind, is.Name, running.Name))
	}
	return warnings
}

// Effect says what becomes of so many outdated Machines.
func Effect(outdated int, forecast plan.Forecast) string {
	updated, because := len(forecast.Updates), ""
	if len(forecast.ReplacedFor) > 0 {
		because = ", because of " + abridge(forecast.ReplacedFor)
	}
	replaces := "replaces " + plan.Count(outdated-updated, "control-plane Machine") + because
	switch {
	case updated == 0:
		return replaces
	case updated >= outdated:
		return "updates " + plan.Count(updated, "control-plane Machine") + " in place"
	}
	return fmt.Sprintf("updates %d in place and %s", updated, replaces)
}

// Unknown is the warning about an edit whose preview failed or came too late. A harmless edit gets none.
func Unknown(before, after *controlplanev1.KubeadmControlPlane) []string {
	causes := Causes(before, after)
	if len(causes) == 0 {
		return nil
	}
	return []string{"this edit may replace control-plane Machines (" + abridge(causes) + "); " +
		"Keelson could not work out which in time: see kubectl keelson plan"}
}

// Causes names the fields of an edit that wait at the gates, or can make a Machine outdated. It never gives a file's content.
func Causes(before, after *controlplanev1.KubeadmControlPlane) []string {
	causes := revision.Changes(revision.Of(before), revision.Of(after))
	if was, is := before.Spec.Rollout, after.Spec.Rollout; !is.After.IsZero() && !is.After.Equal(&was.After) {
		causes = append(causes, "rollout.after")
	}
	if after.Spec.Rollout.Before.CertificatesExpiryDays > before.Spec.Rollout.Before.CertificatesExpiryDays {
		causes = append(causes, "rollout.before")
	}
	return causes
}

// When says whether a rollout starts now, or what holds it.
func When(forecast plan.Forecast, paused bool) string {
	switch {
	case forecast.Held != nil:
		return fmt.Sprintf("the rollout is held (%s): %s", forecast.Held.Reason, forecast.Held.Message)
	case paused:
		return "the rollout starts when the cluster is no longer paused"
	case !forecast.NotBefore.IsZero():
		return "the rollout starts at " + forecast.NotBefore.UTC().Format(time.RFC3339)
	case forecast.Waiting != "":
		return "the rollout starts as soon as it can: " + forecast.Waiting
	}
	return "the rollout starts now"
}

// abridge keeps a warning within the length that clients show.
func abridge(names []string) string {
	const room = 160
	shown := 1
	for shown < len(names) && len(strings.Join(names[:shown+1], ", ")) <= room {
		shown++
	}
	text := strings.Join(names[:shown], ", ")
	if shown < len(names) {
		text += fmt.Sprintf(" and %d more", len(names)-shown)
	}
	return text
}

func countOutdated(s *plan.Observation, forecast plan.Forecast) int {
	outdated := 0
	for i, verdict := range forecast.Machines {
		if verdict.Outdated() && !s.Machines[i].Deleting {
			outdated++
		}
	}
	return outdated
}
