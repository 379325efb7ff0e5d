package components

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	capiversion "sigs.k8s.io/cluster-api/util/version"

	"github.com/keelson/keelson/internal/rules/versions"
)

const etcdPath = clusterPath + ".etcd.local"

var (
	// From kubeadm 1.36 on, etcd is always given flags that 3.6 added (kubernetes/kubernetes#135701).
	kubeadmNeeding36 = versions.Minor{Major: 1, Minor: 36}
	etcd36           = versions.Minor{Major: 3, Minor: 6}
	// Before kubeadm 1.34, etcd is always given flags that 3.7 removed (kubernetes/kubernetes#132838).
	kubeadmKnowing37 = versions.Minor{Major: 1, Minor: 34}
)

// etcdFloors has, for each minor, the release that every member must have before an upgrade to it, by etcd's upgrade guides.
var etcdFloors = map[versions.Minor]semver.Version{
	{Major: 3, Minor: 6}: {Major: 3, Minor: 5, Patch: 32},
	{Major: 3, Minor: 7}: {Major: 3, Minor: 6, Patch: 11},
}

// etcdAfter returns what members that report a version will report after a rollout of this spec, or zero if that is not known.
func (s Spec) etcdAfter(reported semver.Version) semver.Version {
	built := s.etcdVersion()
	switch {
	case s.Config.ClusterConfiguration.Etcd.Local.ImageTag != "":
		return built
	case versions.MinorOf(built) == versions.MinorOf(reported):
		// kubeadm may name a later patch. To guess so would let an upgrade begin that cannot end.
		return reported
	}
	return semver.Version{}
}

// oldestEtcd returns the minor that the etcd of these Machines runs as a cluster, which is that of its oldest member.
// It is zero if there is no Machine, or one whose etcd is not known.
func oldestEtcd(machines []Spec) (oldest versions.Minor) {
	for i, machine := range machines {
		if minor := versions.MinorOf(machine.etcdVersion()); i == 0 || minor.Compare(oldest) < 0 {
			oldest = minor
		}
	}
	return oldest
}

// etcdVersion returns the stacked etcd that a Machine of this spec gets. It is zero if that is not known, and has
// no patch number where kubeadm chooses.
func (s Spec) etcdVersion() semver.Version {
	if s.Config == nil || s.Config.ClusterConfiguration.Etcd.External.IsDefined() || patchesEtcdImage(s.Config) {
		return semver.Version{}
	}
	if tag := s.Config.ClusterConfiguration.Etcd.Local.ImageTag; tag != "" {
		// A vendor may number its images in another way.
		if version, err := capiversion.ParseTolerantImageTag(tag); err == nil && version.Major == 3 {
			return semver.Version{Major: version.Major, Minor: version.Minor, Patch: version.Patch}
		}
		return semver.Version{}
	}
	text, known := release{kubeadm, s.Version}.detail(imageClass, "etcd")
	if !known {
		return semver.Version{}
	}
	minor := mustParseMinor(text)
	return semver.Version{Major: minor.Major, Minor: minor.Minor}
}

func patchesEtcdImage(config *bootstrapv1.KubeadmConfigSpec) bool {
	return slices.ContainsFunc(config.Files, func(file bootstrapv1.File) bool {
		unreadable := file.Content == "" || file.Encoding != ""
		return isPatch(config, file) && strings.HasPrefix(path.Base(file.Path), "etcd") && (unreadable || strings.Contains(file.Content, "image"))
	})
}

func (j *judge) checkEtcd() {
	target := versions.MinorOf(j.etcdVersion())
	if target.Major == 0 || j.isTemplate() {
		return
	}
	pinned := j.Config.ClusterConfiguration.Etcd.Local.ImageTag != ""
	cause := fmt.Sprintf("kubeadm %s installs etcd %s, ", j.minor(), target)
	if pinned {
		cause = fmt.Sprintf("the tag is of etcd %s, ", target)
	}
	say := func(refused bool, format string, args ...any) {
		found := Finding{Path: etcdPath + ".imageTag", Subject: "etcd", Refused: refused, Versioned: true, value: "etcd " + target.String()}
		j.add(found.saying(cause+format, args...))
	}

	// A cluster takes members of its own minor and of the next.
	running := cmp.Or(oldestEtcd(j.facts.Machines), target)
	reported, floor := j.facts.Etcd, etcdFloors[target]
	tool := release{kubeadm, j.Version}
	switch {
	case target.Compare(running) < 0:
		// Whoever allows a downgrade of Kubernetes may have prepared etcd for its own.
		allowed := !pinned && slices.Contains(j.facts.AllowedMinors, j.minor())
		say(!allowed, "which cannot join a cluster of %s unless etcdctl downgrade has prepared it: set a tag of %s", running, running)
	case target.Minor > running.Minor+1:
		say(true, "which cannot join a cluster of %s: set a tag of 3.%d first, and let that rollout finish", running, running.Minor+1)
	case versions.MinorOf(reported) == versions.MinorOf(floor) && reported.LT(floor):
		say(true, "but a member runs %s, and etcd asks for %s or newer before that upgrade: "+
			"set a tag such as %[2]s-0 first, and let that rollout finish", reported, floor)
	case tool.reached(kubeadmNeeding36) && target.Compare(etcd36) < 0:
		say(true, "which does not start with the flags that kubeadm gives it from %s on: set a tag of %s, or none", kubeadmNeeding36, etcd36)
	case !tool.reached(kubeadmKnowing37) && target.Compare(etcd36) > 0:
		say(false, "which lacks the experimental flags that kubeadm gives it before %s: upgrade Kubernetes first", kubeadmKnowing37)
	}
}
