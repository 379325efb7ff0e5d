package versions

import (
	"fmt"
	"slices"
	"strings"

	"github.com/blang/semver/v4"

	"github.com/keelson/keelson/api/v1alpha1"
)

// Refusal is the kind of rule that a version breaks.
type Refusal int

const (
	// None means that the version is accepted.
	None Refusal = iota
	// Blocked means that a management cluster must not run the version.
	Blocked
	// Skew means that the version is too far from what the cluster's Machines run.
	Skew
)

// Verdict is the answer to a proposed version.
type Verdict struct {
	Refusal Refusal
	// Message names the cause of a refusal and the way out.
	Message string
	// Warnings has what the owner should know of an accepted version.
	Warnings []string
}

const (
	// maxKubeletLag is how many minors Kubernetes lets a kubelet trail an API server.
	maxKubeletLag = 3
	// maxNamedWorkers keeps a message readable in a large cluster.
	maxNamedWorkers = 3

	overridden = "allowed by the annotation " + v1alpha1.AllowVersionAnnotation
)

// Judge decides whether a control plane may go straight to target.
func Judge(target semver.Version, facts Facts) Verdict {
	var warnings []string
	for _, rule := range []func(Minor, Facts) Verdict{judgeStep, judgeWorkerLag, judgeBlock} {
		verdict := rule(MinorOf(target), facts)
		if verdict.Refusal != None {
			return verdict
		}
		warnings = append(warnings, verdict.Warnings...)
	}
	return Verdict{Warnings: warnings}
}

// judgeBlock keeps a management cluster from moving into a blocked minor.
func judgeBlock(target Minor, facts Facts) Verdict {
	if facts.Role == Workload || facts.Runs(target) {
		return Verdict{}
	}
	cause, remedy := BlockCause(target, facts.ClusterAPI, facts.Blocked)
	switch {
	case cause == "" && facts.Role == Unknown:
		return warn("the cluster did not answer, so Keelson could not check "+
			"whether it runs a Cluster API release too old for Kubernetes %s", target)
	case cause == "":
		return Verdict{}
	case facts.allows(target):
		return warn("%s; %s", cause, overridden)
	case facts.Role == Unknown:
		return refuse(Blocked, "%s, and this cluster could not be reached to tell whether it is one: "+
			"try again when it answers, or %s", cause, override(target))
	case facts.Role == SelfHosted:
		return refuse(Blocked, "%s, and this cluster is self-hosted: %s, or %s", cause, remedy, override(target))
	default:
		return refuse(Blocked, "%s, and this cluster has Cluster API's Cluster CRD: %s, or %s", cause, remedy, override(target))
	}
}

// Doubt says why a minor that Judge accepts may be blocked all the same: the cluster did not say whether it runs
// a Cluster API release that is too old for that minor. It is empty if there is no such doubt.
func Doubt(target Minor, facts Facts) string {
	if facts.Role != Unknown || facts.Runs(target) || facts.allows(target) {
		return ""
	}
	return fmt.Sprintf("The cluster did not answer in time whether it is a management cluster, for which Kubernetes %s may be blocked: "+
		"wait until it does, or %s", target, override(target))
}

// BlockCause says why a management cluster with this Cluster API release must not run minor, and what to do about it.
// Both are empty if it may.
func BlockCause(minor Minor, release semver.Version, blocked Ranges) (cause, remedy string) {
	const prefix = "Kubernetes %s is blocked for a management cluster "
	ceiling := Ceiling(release)
	switch {
	case blocked.Contains(minor):
		return fmt.Sprintf(prefix+"by --blocked-management-versions=%s", minor, blocked), "take the minor out of that flag"
	case minor.Compare(ceiling) <= 0:
		return "", ""
	case isZero(release) || MinorOf(release).Compare(MinorOf(BuiltOn)) > 0:
		return fmt.Sprintf(prefix+"because Cluster API v%s, which Keelson is built on, supports up to %s", minor, BuiltOn, ceiling),
			"upgrade Cluster API and Keelson first"
	default:
		return fmt.Sprintf(prefix+"because its Cluster API v%s supports up to %s", minor, release, ceiling), "upgrade Cluster API first"
	}
}

// judgeStep refuses a skipped minor, and a downgrade unless it is by one minor and allowed.
func judgeStep(target Minor, facts Facts) Verdict {
	if len(facts.Running) == 0 {
		return Verdict{}
	}
	oldest, newest := span(facts.Running)
	switch {
	case target.leadsByMoreThan(1, oldest):
		return refuse(Skew, "Kubernetes %s would skip a minor, because a control-plane Machine still runs %s: "+
			"go to %s first and let that rollout finish", target, oldest, oldest.next())
	case newest.leadsByMoreThan(1, target):
		return refuse(Skew, "Kubernetes %s is a downgrade by more than one minor, because a control-plane Machine runs %s: "+
			"stay on %[2]s, or go down one minor at a time with the annotation %s", target, newest, v1alpha1.AllowVersionAnnotation)
	case target.Compare(newest) >= 0:
		return Verdict{}
	case !facts.allows(target):
		return refuse(Skew, "Kubernetes %s is a minor downgrade, which Kubernetes does not support, "+
			"because a control-plane Machine has joined at %s: stay on %[2]s, or %s", target, newest, override(target))
	}
	verdict := warn("Kubernetes does not support the downgrade from %s to %s; %s", newest, target, overridden)
	if ahead := nameWorkers(facts.Workers, func(worker Minor) bool { return worker.Compare(target) > 0 }); ahead != "" {
		verdict.Warnings = append(verdict.Warnings, "the downgrade leaves workers newer than the API servers ("+ahead+"): downgrade them first")
	}
	return verdict
}

// JudgeEdit stands in for Judge's rule against a skipped minor while no Machine has joined, when the previous spec is
// all there is to go by: the first Machine may be booting from it.
func JudgeEdit(previous, target semver.Version) Verdict {
	if from, to := MinorOf(previous), MinorOf(target); to.leadsByMoreThan(1, from) {
		return refuse(Skew, "Kubernetes %s would skip a minor after %s: go to %s first and let that rollout finish", to, from, from.next())
	}
	return Verdict{}
}

func judgeWorkerLag(target Minor, facts Facts) Verdict {
	// Once an API server of the target minor is there, refusing its patches or its peers helps no worker.
	if facts.Runs(target) {
		return Verdict{}
	}
	behind := nameWorkers(facts.Workers, func(worker Minor) bool { return target.leadsByMoreThan(maxKubeletLag, worker) })
	if behind == "" {
		return Verdict{}
	}
	return refuse(Skew, "Kubernetes %s would leave workers more than %d minors behind (%s): upgrade or delete them first",
		target, maxKubeletLag, behind)
}

// JudgeWorker decides whether a kubelet may join a cluster whose API servers run these versions.
func JudgeWorker(kubelet semver.Version, apiServers []semver.Version) Verdict {
	if len(apiServers) == 0 {
		return Verdict{}
	}
	oldest, _ := span(apiServers)
	if minor := MinorOf(kubelet); minor.Compare(oldest) > 0 {
		return refuse(Skew, "a kubelet must not be newer than any API server, and a control-plane Machine still runs %s: "+
			"upgrade the control plane to %s, and apply this again when that has finished", oldest, minor)
	}
	return Verdict{}
}

// nameWorkers lists the workers whose minor matches, in the order given.
func nameWorkers(workers []Worker, matches func(Minor) bool) string {
	var names []string
	for _, worker := range workers {
		if matches(MinorOf(worker.Version)) {
			names = append(names, fmt.Sprintf("%s %q at v%s", worker.Kind, worker.Name, worker.Version))
		}
	}
	names = slices.Compact(names)
	if more := len(names) - maxNamedWorkers; more > 0 {
		names = append(names[:maxNamedWorkers], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}

func override(minor Minor) string {
	return fmt.Sprintf("accept the risk with the annotation %s=%s", v1alpha1.AllowVersionAnnotation, minor)
}

func refuse(refusal Refusal, format string, args ...any) Verdict {
	return Verdict{Refusal: refusal, Message: fmt.Sprintf(format, args...)}
}

func warn(format string, args ...any) Verdict {
	return Verdict{Warnings: []string{fmt.Sprintf(format, args...)}}
}

// Role says whether a cluster runs Cluster API.
type Role int

const (
	// Workload is a cluster that manages none, or one whose role does not bear on the target.
	Workload Role = iota
	// SelfHosted is the management cluster that holds its own Cluster object.
	SelfHosted
	// Management is any other cluster that has Cluster API's Cluster CRD.
	Management
	// Unknown is a cluster that did not answer.
	Unknown
)

// Worker is a worker Machine, or a group of them, and the kubelet version that it runs or asks for.
type Worker struct {
	Kind, Name string
	Version    semver.Version
	// FollowsTopology is set when a ClusterClass upgrade moves this worker along with the control plane.
	FollowsTopology bool
}

// Facts is what is known of a cluster when a version is judged. The zero value allows everything.
type Facts struct {
	// Running has the version of each control-plane Machine that has joined, deleting ones included.
	Running []semver.Version
	Workers []Worker
	Role    Role
	// ClusterAPI is the release that a management cluster runs, or zero where that is not known.
	ClusterAPI semver.Version
	// Blocked is the value of --blocked-management-versions.
	Blocked Ranges
	// Allowed has the minors that allow-version annotations name.
	Allowed []Minor
}

// Runs reports whether a control-plane Machine of this minor has joined.
func (f Facts) Runs(minor Minor) bool {
	return slices.ContainsFunc(f.Running, func(v semver.Version) bool { return MinorOf(v) == minor })
}

func (f Facts) allows(minor Minor) bool {
	return slices.Contains(f.Allowed, minor)
}
