package components

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var (
	// A kubelet may set no label under reservedDomains, except those under kubeletDomains and the kubeletLabels.
	reservedDomains = []string{"kubernetes.io", "k8s.io"}
	kubeletDomains  = []string{corev1.LabelNamespaceSuffixKubelet, corev1.LabelNamespaceSuffixNode}
	kubeletLabels   = []string{
		corev1.LabelHostname, corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaZone,
		corev1.LabelFailureDomainBetaRegion, corev1.LabelInstanceType, corev1.LabelOSStable, corev1.LabelArchStable,
		"beta.kubernetes.io/os", "beta.kubernetes.io/arch",
	}
)

// checkNodeLabels judges the value of the kubelet's node-labels flag, whose rules are the same in every minor.
func (j *judge) checkNodeLabels(f flag) {
	if j.isPlaceholder(f.value) {
		return
	}
	for entry := range strings.SplitSeq(f.value, ",") {
		key, value, _ := strings.Cut(entry, "=")
		found := Finding{Path: f.path, Subject: key, value: entry}
		switch {
		case entry == "":
		case isReservedLabel(key):
			j.add(found.refusing("a kubelet may not set the label %s, so it would not start: put the label in "+
				"spec.machineTemplate.metadata.labels if Cluster API passes it on to the Node, or use a domain of your own", quote(key)))
		case !labelKey.takes(key) || !labelValue.takes(value):
			j.add(found.refusing("%s is not a valid label, so the kubelet would not start: "+
				"a name or value has at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end", quote(entry)))
		}
	}
}

func isReservedLabel(key string) bool {
	domain, _, prefixed := strings.Cut(key, "/")
	within := func(parent string) bool { return domain == parent || strings.HasSuffix(domain, "."+parent) }
	exempt := slices.ContainsFunc(kubeletDomains, within) || slices.Contains(kubeletLabels, key)
	return prefixed && slices.ContainsFunc(reservedDomains, within) && !exempt
}
