package components

import (
	"slices"

	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/internal/rules/encryption"
	"github.com/keelson/keelson/internal/rules/files"
)

// likelyMistakes warns of edits that give a valid spec, and that lose what a running cluster needs.
func likelyMistakes(before, after Spec, facts Facts) (findings []Finding) {
	was, is := newJudge(before, facts), newJudge(after, facts)
	for _, found := range []Finding{lostKeys(was, is), lostCloudProvider(was, is)} {
		if found.Message != "" && !is.allows(found.Subject) {
			findings = append(findings, found)
		}
	}
	return findings
}

// keys returns a spec's encryption keys, with the file that has them. That is empty if they are not known.
func (j *judge) keys() (keys encryption.Keys, file string, encrypts bool) {
	pods := j.kubeadmPods()
	server := pods[slices.IndexFunc(pods, func(pod *kubeadmPod) bool { return pod.program == apiServer })]
	if server.value(encryption.Flag) == "" {
		return keys, "", false
	}
	file, _ = server.onNode(server.value(encryption.Flag))
	content, isKnown := j.disk.Content(file), false
	if limit.YAML(content, files.MostBytes) == nil {
		keys, isKnown = encryption.Read(content)
	}
	if !isKnown {
		file = ""
	}
	return keys, file, true
}

func lostKeys(was, is *judge) Finding {
	old, oldFile, encrypted := was.keys()
	switch kept, file, encrypts := is.keys(); {
	case encrypted && !encrypts && (oldFile == "" || !kept.CanRead(old)):
		found := Finding{Path: keyed(apiServerArgsPath, encryption.Flag), Subject: encryption.Flag}
		return found.saying("without this flag the stored Secrets that were encrypted become unreadable: " +
			"first put the identity provider at the head of the file, and rewrite every Secret")
	case file != "" && (oldFile != "" || !encrypted) && !kept.CanRead(old):
		found := Finding{Path: keyed(configPath+".files", file), Subject: subjectOf(file)}
		return found.saying("it lacks a key or a resource with which objects are stored, so they become unreadable: " +
			"keep that key, or identity for what is not encrypted, after the new one until every object has been rewritten")
	}
	return Finding{}
}

// lostCloudProvider is for an edit that takes the flag from all components, where Kubernetes has removed only the API server's.
func lostCloudProvider(was, is *judge) Finding {
	const name = "cloud-provider"
	kubeletOf := func(j *judge) kubeletSetup {
		return j.newKubeletSetup(joinPath, j.Config.JoinConfiguration.NodeRegistration.KubeletExtraArgs)
	}
	f, _ := kubeletOf(was).get(name)
	if f.value != "external" || kubeletOf(is).value(name) != "" {
		return Finding{}
	}
	found := Finding{Path: joinPath + ".nodeRegistration.kubeletExtraArgs", Subject: name}
	return found.saying("without cloud-provider=external a new Node gets no provider ID from the cloud's controller, " +
		"and its Machine may never be ready: keep the flag for the kubelet")
}
