package components

import (
	"fmt"

	"github.com/coredns/corefile-migration/migration"
	capiversion "sigs.k8s.io/cluster-api/util/version"
)

// checkCoreDNS judges a tag against the one that runs. Cluster API's own check compares it only with the previous
// tag of the spec, so it passes any first pin.
func (j *judge) checkCoreDNS() {
	tag := j.Config.ClusterConfiguration.DNS.ImageTag
	target, targetErr := capiversion.ParseTolerantImageTag(tag)
	running, runningErr := capiversion.ParseTolerantImageTag(j.facts.CoreDNS)
	if targetErr != nil || runningErr != nil {
		return
	}
	from, to := capiversion.MajorMinorPatch(running), capiversion.MajorMinorPatch(target)
	found := Finding{Path: clusterPath + ".dns.imageTag", Subject: "coredns", value: tag}
	switch {
	case to.LT(from):
		found.Refused = true
		found.Message = fmt.Sprintf("CoreDNS %s runs, and its Corefile cannot be migrated down to %s: set a tag of %s or newer, or none", from, to, from)
	case to.GT(from) && migration.ValidUpMigration(from.String(), to.String()) != nil:
		found.Message = fmt.Sprintf("Keelson cannot migrate a Corefile from CoreDNS %s to %s, so the update will fail: choose another tag, or upgrade Keelson", from, to)
	}
	j.add(found)
}
