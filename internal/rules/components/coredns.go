package components

import (
	"github.com/coredns/corefile-migration/migration"
	capiversion "sigs.k8s.io/cluster-api/util/version"
)

// JudgeCoreDNS objects to a move from the tag that runs to another, or returns a finding with no message. Cluster
// API's own check compares a tag only with the previous one of the spec, so it passes any first pin.
func JudgeCoreDNS(runningTag, tag string) Finding {
	target, targetErr := capiversion.ParseTolerantImageTag(tag)
	running, runningErr := capiversion.ParseTolerantImageTag(runningTag)
	if targetErr != nil || runningErr != nil {
		return Finding{}
	}
	from, to := capiversion.MajorMinorPatch(running), capiversion.MajorMinorPatch(target)
	found := Finding{Path: clusterPath + ".dns.imageTag", Subject: "coredns", value: tag}
	switch {
	case to.LT(from):
		return found.refusing("CoreDNS %s runs, and its Corefile cannot be migrated down to %s: set a tag of %[1]s or newer, or none", from, to)
	case to.GT(from) && migration.ValidUpMigration(from.String(), to.String()) != nil:
		return found.saying("Keelson cannot migrate a Corefile from CoreDNS %s to %s, so the update fails: "+
			"choose another tag, or upgrade Keelson", from, to)
	}
	return found
}
