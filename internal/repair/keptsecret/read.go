// Package keptsecret keeps a copy of the keys that a control plane's files and users take from Secrets. Providers and Git
// delete such a Secret once the spec has moved on, while a control plane that waits at the gates still builds Machines that need it.
package keptsecret

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels/format"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/revision"
)

// Type marks the copies.
const Type corev1.SecretType = "keelson.cluster.x-k8s.io/kept-secret"

const (
	// roleLabel tells a copy from a Secret that was put back from one.
	roleLabel    = "keelson.cluster.x-k8s.io/kept-secret"
	copyRole     = "copy"
	restoredRole = "restored"

	// These are on a copy, and describe its original.
	nameAnnotation = "keelson.cluster.x-k8s.io/original-name"
	typeAnnotation = "keelson.cluster.x-k8s.io/original-type"
)

// Reference is one key of a Secret in the control plane's namespace.
type Reference struct {
	Secret, Key string
}

// References returns what a spec's contentFrom and passwdFrom fields refer to, sorted and each once.
func References(spec *bootstrapv1.KubeadmConfigSpec) []Reference {
	var references []Reference
	for _, file := range spec.Files {
		if from := file.ContentFrom.Secret; from.Name != "" {
			references = append(references, Reference{from.Name, from.Key})
		}
	}
	for _, user := range spec.Users {
		if from := user.PasswdFrom.Secret; from.Name != "" {
			references = append(references, Reference{from.Name, from.Key})
		}
	}
	slices.SortFunc(references, func(a, b Reference) int { return cmp.Or(cmp.Compare(a.Secret, b.Secret), cmp.Compare(a.Key, b.Key)) })
	return slices.Compact(references)
}

// Set is some of a control plane's referenced Secrets, and all of its copies. The zero value has none.
type Set struct {
	// originals and copies are by the original's name. An original that does not exist is nil.
	originals, copies map[string]*corev1.Secret
	// inUse has the keys that anything refers to.
	inUse sets.Set[Reference]
	// restored names the Secrets that this control plane has put back.
	restored []string
}

// ReadCopies starts a Set with the control plane's copies. inUse has every Reference that the Set will be asked about or is to keep.
func ReadCopies(ctx context.Context, reader client.Reader, kcp *controlplanev1.KubeadmControlPlane, inUse []Reference) (Set, error) {
	set := Set{originals: map[string]*corev1.Secret{}, copies: map[string]*corev1.Secret{}, inUse: sets.New(inUse...)}
	var list corev1.SecretList
	own := client.MatchingLabels{clusterv1.MachineControlPlaneNameLabel: format.MustFormatValue(kcp.Name)}
	if err := reader.List(ctx, &list, client.InNamespace(kcp.Namespace), own, client.HasLabels{roleLabel}); err != nil {
		return set, fmt.Errorf("listing the copies of referenced Secrets: %w", err)
	}
	for i := range list.Items {
		if secret := &list.Items[i]; secret.Type == Type {
			set.copies[secret.Annotations[nameAnnotation]] = secret
		} else {
			set.restored = append(set.restored, secret.Name)
		}
	}
	return set, nil
}

// ReadOriginal adds a referenced Secret to a Set from ReadCopies, unless the Set has it. No cache holds the originals.
func (s Set) ReadOriginal(ctx context.Context, live client.Reader, key client.ObjectKey) error {
	if _, read := s.originals[key.Name]; read {
		return nil
	}
	if len(validation.IsDNS1123Subdomain(key.Name)) > 0 {
		// The schema lets any text through, and no Secret can have this name.
		s.originals[key.Name] = nil
		return nil
	}
	original := &corev1.Secret{}
	switch err := live.Get(ctx, key, original); {
	case apierrors.IsNotFound(err):
		original = nil
	case err != nil:
		return err
	default:
		// The other keys go at once, since hundreds of Secrets of a megabyte each would be held for the whole pass.
		maps.DeleteFunc(original.Data, func(dataKey string, _ []byte) bool {
			r := Reference{Secret: key.Name, Key: dataKey}
			return !s.inUse.Has(r) && !s.isKept(r)
		})
	}
	s.originals[key.Name] = original
	return nil
}

func (s Set) isKept(r Reference) bool {
	kept := s.copies[r.Secret]
	if kept == nil {
		return false
	}
	_, hasKey := kept.Data[r.Key]
	return hasKey
}

// Availability says whether a new Machine could get what a Reference names.
type Availability int

// The values of Availability.
const (
	Unread Availability = iota
	Present
	// OnlyKept is a Secret that is gone, and whose copy has the key.
	OnlyKept
	NoSecret
	NoKey
)

// Find looks a Reference up. A Secret that exists counts as it is now, whatever its copy has.
func (s Set) Find(r Reference) Availability {
	original, read := s.originals[r.Secret]
	_, hasKey := s.data(r.Secret)[r.Key]
	switch {
	case !read:
		return Unread
	case original != nil && hasKey:
		return Present
	case original != nil:
		return NoKey
	case hasKey:
		return OnlyKept
	}
	return NoSecret
}

// data returns what a new Machine would get from a Secret.
func (s Set) data(name string) map[string][]byte {
	if secret := cmp.Or(s.originals[name], s.copies[name]); secret != nil {
		return secret.Data
	}
	return nil
}

// Content returns what a new Machine would get for a Reference, which is nil if the Set lacks it.
func (s Set) Content(r Reference) []byte {
	return s.data(r.Secret)[r.Key]
}

// Inline puts the content of every referenced Secret into a spec, from the copy where the original is gone.
func Inline(ctx context.Context, live client.Reader, kcp *controlplanev1.KubeadmControlPlane, spec *bootstrapv1.KubeadmConfigSpec) error {
	references := References(spec)
	set, err := ReadCopies(ctx, live, kcp, references)
	if err != nil {
		return err
	}
	for _, reference := range references {
		if err := set.ReadOriginal(ctx, live, client.ObjectKey{Namespace: kcp.Namespace, Name: reference.Secret}); err != nil {
			return err
		}
		if found := set.Find(reference); found != Present && found != OnlyKept {
			return fmt.Errorf("it needs the key %q of Secret %q, which is gone: put that back", reference.Key, reference.Secret)
		}
	}
	for i, file := range spec.Files {
		if from := file.ContentFrom.Secret; from.Name != "" {
			spec.Files[i].Content, spec.Files[i].ContentFrom = string(set.Content(Reference{from.Name, from.Key})), bootstrapv1.FileSource{}
		}
	}
	for i, user := range spec.Users {
		if from := user.PasswdFrom.Secret; from.Name != "" {
			spec.Users[i].Passwd, spec.Users[i].PasswdFrom = string(set.Content(Reference{from.Name, from.Key})), bootstrapv1.PasswdSource{}
		}
	}
	return nil
}

// bootedAnnotation, on a copy, holds a bootedWith as JSON. It is not on the Machines, because a digest of a password
// is for those who may read Secrets.
const bootedAnnotation = "keelson.cluster.x-k8s.io/booted-with"

// bootedWith has, by Machine and key, the digest of the content that the Machine got. A Machine that is not in it got
// what the copy has, so it needs a write only when the content changes.
type bootedWith map[string]map[string]string

// unknownContent stands in a bootedWith for the digest of content that had changed again by the time that it was recorded.
const unknownContent = "unknown"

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

// Stale returns the keys whose content is no longer what a Machine got.
func (s Set) Stale(m revision.Machine) (stale []Reference) {
	for _, name := range s.names() {
		for _, key := range slices.Sorted(maps.Keys(s.behind(name, []revision.Machine{m})[m.Name])) {
			stale = append(stale, Reference{Secret: name, Key: key})
		}
	}
	return stale
}

// OthersGotOtherContent reports whether, for one of some keys, a Machine has neither what m got nor what the Secret has now.
func (s Set) OthersGotOtherContent(m revision.Machine, machines []revision.Machine, references []Reference) bool {
	for _, r := range references {
		behind := s.behind(r.Secret, machines)
		for name, stale := range behind {
			if got, isStale := stale[r.Key]; isStale && name != m.Name && (got == unknownContent || got != behind[m.Name][r.Key]) {
				return true
			}
		}
	}
	return false
}
