package keptsecret

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/keelson/keelson/internal/revision"
)

// bootedAnnotation, on a copy, holds a bootedWith as JSON. It is not on the Machines, because a digest of a password
// is for those who may read Secrets.
const bootedAnnotation = "keelson.cluster.x-k8s.io/booted-with"

// bootedWith has, by Machine and key, the digest of the content that the Machine got. A Machine that is not in it got
// what the copy has, so it needs a write only when the content changes.
type bootedWith map[string]map[string]string

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:8])
}

// behind returns the Machines that booted with other content than a Secret has now.
func (s Set) behind(name string, machines []revision.Machine) bootedWith {
	kept, behind := s.copies[name], bootedWith{}
	if kept == nil {
		return behind
	}
	var recorded bootedWith
	_ = json.Unmarshal([]byte(kept.Annotations[bootedAnnotation]), &recorded) // With no record, every Machine got what the copy has.
	for _, m := range machines {
		if m.Config == nil || !m.Bootstrapped() {
			continue
		}
		references := slices.DeleteFunc(References(&m.Config.Spec), func(r Reference) bool { return r.Secret != name })
		if stale := s.staleKeys(references, recorded[m.Name]); len(stale) > 0 {
			behind[m.Name] = stale
		}
	}
	return behind
}

// staleKeys returns the digest of what a Machine got, for each key of one Secret that has other content now.
// A key that has yet to be copied is not stale: a Machine that is older than the first copy counts as having got that.
func (s Set) staleKeys(references []Reference, recorded map[string]string) map[string]string {
	stale := map[string]string{}
	for _, r := range references {
		got, known := recorded[r.Key]
		if !known && s.isKept(r) {
			got, known = digest(s.copies[r.Secret].Data[r.Key]), true
		}
		if known && got != digest(s.Content(r)) {
			stale[r.Key] = got
		}
	}
	return stale
}

// Changed returns, for each Machine by name, the Secrets whose content is no longer what it booted with.
func (s Set) Changed(machines []revision.Machine) map[string][]string {
	changed := map[string][]string{}
	for _, name := range s.names() {
		for machine := range s.behind(name, machines) {
			changed[machine] = append(changed[machine], name)
		}
	}
	return changed
}
