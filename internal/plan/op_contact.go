package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/keelson/keelson/api/v1alpha1"
)

// contact lets no later operation act unless the cluster's API and a quorum of etcd have just answered.
type contact struct{ base }

func (o contact) step() Step {
	switch {
	case len(o.Machines) == 0:
		return wait(NoMachinesLeft, "The cluster was initialized and has no control-plane Machine left to join: "+
			"restore it with kubectl keelson restore, or delete it")
	case !o.Reachable:
		return poll(WaitingForConnection, "Waiting for the cluster's API server to answer")
	case !o.inContact():
		return poll(WaitingForEtcd, "Waiting for a quorum of etcd to list its members")
	}
	return nil
}

func (o contact) keep(p *pass) { p.Outage = o.outage() }

// inContact reports whether the cluster's API has answered, and its etcd too unless that is external.
func (o *Observation) inContact() bool {
	return o.Reachable && (o.ExternalEtcd || o.Etcd.Known)
}

// outagePatience outlasts an election, and the moment in which a leaving Machine's API server is still being sent requests.
const outagePatience = 30 * time.Second

// Outage is a cluster whose API or etcd does not answer. It changes no step, since the planner waits in any case.
type Outage struct {
	// Reason is a reason of the Outage condition. Message gives the cause and the way out.
	Reason, Message string
	Since           time.Time
	// Lasting is true once the outage is too long to be part of a rollout.
	Lasting bool
}

// Silence is why the etcd member on a Node gave no usable answer.
type Silence struct {
	Node, Cause string
	// Leaderless is true if the member did answer, and knew of no leader.
	Leaderless bool
}

func (e Etcd) isLeaderless() bool {
	return slices.ContainsFunc(e.Silent, func(s Silence) bool { return s.Leaderless })
}

// SilenceOn returns why the member on a Node is not alive. It is empty if that member was not asked.
func (e Etcd) SilenceOn(node string) string {
	silence, _ := find(e.Silent, func(s Silence) bool { return s.Node == node })
	return silence.Cause
}

// Silences words why each member that was asked did not answer.
func (e Etcd) Silences() string {
	var lines []string
	for _, silence := range e.Silent {
		lines = append(lines, "on Node "+silence.Node+", "+silence.Cause)
	}
	return strings.Join(lines, "; ")
}

// outageWords has a summary and a way out for each reason.
var outageWords = map[string]struct{ summary, wayOut string }{
	v1alpha1.QuorumLostReason: {
		"etcd has lost its quorum",
		"Bring back the hosts or the etcd members that are down, and delete no Machine. " +
			"If a majority is gone for good, run kubectl keelson restore",
	},
	v1alpha1.ClusterUnreachableReason: {
		"The cluster's API server does not answer",
		"Check the load balancer, the kubeconfig Secret and the control-plane hosts. " +
			"An API server also stops once etcd has lost its quorum, so delete no Machine",
	},
	v1alpha1.KubeconfigRefusedReason: {
		"Keelson does not connect to the cluster",
		"Correct that Secret, or delete it to have a new one made",
	},
	v1alpha1.EtcdUnreachableReason: {
		"The cluster's API server answers, but its etcd cannot be asked",
		"Keelson reaches etcd by port-forward, with the etcd CA Secret, and repairs nothing until it can",
	},
}

// outage returns nil for a cluster that answers, or has never done so. A refused kubeconfig is an outage even then,
// since the end of kubeadm init would never be seen.
func (o *Observation) outage() *Outage {
	refused := o.KubeconfigRefusal != ""
	if (o.Past.Reported != InitDone && !refused) || o.inContact() {
		return nil
	}
	outage := &Outage{Reason: v1alpha1.ClusterUnreachableReason, Since: o.LastOutage.Since}
	if o.LastOutage.Reason == "" {
		outage.Since = o.Now
	}
	outage.Lasting = o.Now.Sub(outage.Since) >= outagePatience
	switch {
	case refused:
		outage.Reason = v1alpha1.KubeconfigRefusedReason
	// An API server that has had no etcd for a while stops answering at all, which is no news about the quorum.
	case o.APILacksEtcd, o.Etcd.isLeaderless() && outage.Lasting, !o.Reachable && o.LastOutage.Reason == v1alpha1.QuorumLostReason:
		outage.Reason = v1alpha1.QuorumLostReason
	case o.Reachable:
		outage.Reason = v1alpha1.EtcdUnreachableReason
	}
	words := outageWords[outage.Reason]
	if cause := cmp.Or(o.KubeconfigRefusal, o.Etcd.Silences()); cause != "" {
		words.summary += ": " + cause
	}
	outage.Message = words.summary + ". " + words.wayOut
	return outage
}

// reportedOutage sums up the outage that the status has, for a forecast that has not asked the cluster. It is empty if there is none.
func (o *Observation) reportedOutage() string {
	if o.inContact() {
		return ""
	}
	return outageWords[o.LastOutage.Reason].summary
}
