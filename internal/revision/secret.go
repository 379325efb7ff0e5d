package revision

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels/format"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/plan"
)

// SecretType marks the Secrets that hold revisions.
const SecretType corev1.SecretType = "keelson.cluster.x-k8s.io/revision"

// MaxSpecSize is the most that SpecSize may be. The rest of a Secret's megabyte is for the copy of the template.
const MaxSpecSize = 900 << 10

const (
	formatKey   = "format"
	revisionKey = "revision.json"
	checksumKey = "sha256"
	sequenceKey = "sequence"

	formatVersion = "1"
	// kept is how many revisions are remembered, beside those in use.
	kept = 10
)

// Stored is one revision Secret.
type Stored struct {
	Revision
	// Sequence orders revisions by their last admission. Creation times would not survive clusterctl move.
	Sequence int
	Secret   *corev1.Secret
	// Damage says why the Secret cannot be used. Only Name is then set in the Revision.
	Damage error
}

// History is a control plane's stored revisions, the most recently admitted first.
type History []Stored

// SecretName returns the name of the Secret that holds a control plane's revision.
func SecretName(kcp, revision string) string {
	return OwnedName(kcp, "-revision-"+revision)
}

// OwnedName joins a control plane's name and a suffix into a valid name for one of its Secrets.
func OwnedName(kcp, suffix string) string {
	return strings.TrimRight(kcp[:min(len(kcp), validation.DNS1123SubdomainMaxLength-len(suffix))], ".") + suffix
}

// Load reads a control plane's history. decode is Decode, or something that remembers its results.
func Load(ctx context.Context, reader client.Reader, kcp *controlplanev1.KubeadmControlPlane,
	decode func(*corev1.Secret) Stored) (History, error) {
	var secrets corev1.SecretList
	owned := client.MatchingLabels{clusterv1.MachineControlPlaneNameLabel: format.MustFormatValue(kcp.Name)}
	if err := reader.List(ctx, &secrets, client.InNamespace(kcp.Namespace), owned, client.HasLabels{v1alpha1.RevisionAnnotation}); err != nil {
		return nil, fmt.Errorf("listing revision Secrets: %w", err)
	}
	var history History
	for i := range secrets.Items {
		history = append(history, decode(&secrets.Items[i]))
	}
	slices.SortFunc(history, func(a, b Stored) int { return cmp.Or(cmp.Compare(b.Sequence, a.Sequence), cmp.Compare(a.Name, b.Name)) })
	return history, nil
}

// Decode reads one revision Secret. Its errors never quote the Secret's data.
func Decode(secret *corev1.Secret) Stored {
	name := secret.Labels[v1alpha1.RevisionAnnotation]
	stored := Stored{Secret: secret}
	stored.Sequence, _ = strconv.Atoi(string(secret.Data[sequenceKey])) // Without one it merely sorts last.
	payload := secret.Data[revisionKey]
	switch {
	case string(secret.Data[formatKey]) != formatVersion:
		stored.Damage = errors.New("is in a format that this release of Keelson does not know")
	case string(secret.Data[checksumKey]) != checksum(payload):
		stored.Damage = errors.New("does not match its checksum")
	case json.Unmarshal(payload, &stored.Revision) != nil || stored.Name != name:
		stored.Damage = errors.New("does not hold the revision that it is named for")
	}
	if stored.Damage != nil {
		stored.Revision = Revision{Name: name}
		return stored
	}
	stored.Revision = stored.WithDigest()
	return stored
}

// encode leaves <, > and & as they are: escaped, they would make a shell script up to six times its size.
func (r Revision) encode() []byte {
	var payload bytes.Buffer
	encoder := json.NewEncoder(&payload)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(r) // A tree that came from JSON always marshals.
	return bytes.TrimSuffix(payload.Bytes(), []byte("\n"))
}

// SpecSize returns how many bytes of a revision's Secret a kubeadmConfigSpec takes.
func SpecSize(spec *bootstrapv1.KubeadmConfigSpec) int {
	return len(Revision{KubeadmConfigSpec: *spec}.encode())
}

func checksum(payload []byte) string {
	sum := sha256.Sum256(payload)
	return hex.EncodeToString(sum[:])
}

// Find returns the stored revision with this name, damaged or not.
func (h History) Find(name string) (Stored, bool) {
	if i := slices.IndexFunc(h, func(s Stored) bool { return s.Name == name }); i >= 0 {
		return h[i], true
	}
	return Stored{}, false
}

// Admit stores a revision as the most recently admitted. It writes nothing if that is already so.
func (h History) Admit(ctx context.Context, c client.Writer, kcp *controlplanev1.KubeadmControlPlane, cluster string, r Revision) error {
	sequence := 1
	if len(h) > 0 {
		sequence = h[0].Sequence
		if h[0].Name != r.Name {
			sequence++
		}
	}
	return h.store(ctx, c, kcp, cluster, r, sequence, "")
}

// Keep stores a revision that a restore may need, and does not admit it: one that is new comes last in the order.
func (h History) Keep(ctx context.Context, c client.Writer, kcp *controlplanev1.KubeadmControlPlane, cluster string, r Revision) error {
	if h.hasSound(r.Name) {
		return nil
	}
	return h.store(ctx, c, kcp, cluster, r, 0, "")
}

// Mend keeps the admitted revision's Secret whole and its template current. A sound Secret keeps its place in the
// order, which is the witness of an admission and so must not be changed on the word of a cache.
func (h History) Mend(ctx context.Context, c client.Writer, kcp *controlplanev1.KubeadmControlPlane, cluster string, r Revision) error {
	if existing, exists := h.Find(r.Name); exists && existing.Damage == nil {
		return h.store(ctx, c, kcp, cluster, r, existing.Sequence, existing.Secret.ResourceVersion)
	}
	return h.Admit(ctx, c, kcp, cluster, r)
}

// store writes a revision's Secret. A resourceVersion, if there is one, is a precondition.
func (h History) store(ctx context.Context, c client.Writer, kcp *controlplanev1.KubeadmControlPlane, cluster string,
	r Revision, sequence int, resourceVersion string) error {
	existing, exists := h.Find(r.Name)
	if r.Template == nil {
		r.Template, r.TemplateSource = existing.Template, existing.TemplateSource
	}
	payload := r.encode()
	if exists && existing.Damage == nil && existing.Sequence == sequence && metav1.IsControlledBy(existing.Secret, kcp) &&
		bytes.Equal(existing.Secret.Data[revisionKey], payload) {
		return nil
	}
	data := map[string][]byte{formatKey: []byte(formatVersion), revisionKey: payload, checksumKey: []byte(checksum(payload)),
		sequenceKey: []byte(strconv.Itoa(sequence))}
	// An apply also mends a Secret that has lost its labels, and so is in no History.
	secret := corev1ac.Secret(SecretName(kcp.Name, r.Name), kcp.Namespace).WithType(SecretType).WithData(data).
		WithLabels(map[string]string{
			clusterv1.ClusterNameLabel:             cluster,
			clusterv1.MachineControlPlaneNameLabel: format.MustFormatValue(kcp.Name),
			v1alpha1.RevisionAnnotation:            r.Name,
		}).
		WithOwnerReferences(metav1ac.OwnerReference().WithAPIVersion(controlplanev1.GroupVersion.String()).WithKind("KubeadmControlPlane").
			WithName(kcp.Name).WithUID(kcp.UID).WithController(true).WithBlockOwnerDeletion(true))
	if isAdmission := sequence > 0 && (!exists || existing.Sequence != sequence); isAdmission {
		// A revision that is admitted again has a rollout of its own.
		secret.WithAnnotations(map[string]string{startedAnnotation: time.Now().UTC().Format(time.RFC3339), outcomeAnnotation: ""})
	} else if started := existing.Started(); !started.IsZero() {
		secret.WithAnnotations(map[string]string{startedAnnotation: started.Format(time.RFC3339)})
	}
	if resourceVersion != "" {
		secret.WithResourceVersion(resourceVersion)
	}
	if err := c.Apply(ctx, secret, client.FieldOwner("keelson"), client.ForceOwnership); err != nil {
		return fmt.Errorf("storing revision %s: %w", r.Name, err)
	}
	return nil
}

// Prune deletes the oldest revisions, but none that is in use.
func (h History) Prune(ctx context.Context, c client.Writer, inUse []string) error {
	for _, old := range h[min(len(h), kept):] {
		if slices.Contains(inUse, old.Name) {
			continue
		}
		err := c.Delete(ctx, old.Secret, client.Preconditions{ResourceVersion: &old.Secret.ResourceVersion})
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("deleting old revision %s: %w", old.Name, err)
		}
	}
	return nil
}

// These are on a revision's Secret, whose data stays as it was written. The second holds a plan.Outcome and its time.
const (
	startedAnnotation = "keelson.cluster.x-k8s.io/started"
	outcomeAnnotation = "keelson.cluster.x-k8s.io/outcome"
)

// Started returns when the revision was last admitted. It is zero if that was not noted.
func (s Stored) Started() time.Time {
	if s.Secret == nil {
		return time.Time{}
	}
	at, _ := time.Parse(time.RFC3339, s.Secret.Annotations[startedAnnotation])
	return at
}

// Outcome returns how the revision's rollout last fared, and when. Either may be unknown.
func (s Stored) Outcome() (plan.Outcome, time.Time) {
	if s.Secret == nil {
		return plan.NoOutcome, time.Time{}
	}
	word, when, _ := strings.Cut(s.Secret.Annotations[outcomeAnnotation], " ")
	at, _ := time.Parse(time.RFC3339, when)
	return plan.Outcome(word), at
}

// NoteOutcome stores a revision's outcome, if there is one and it has changed.
func (h History) NoteOutcome(ctx context.Context, writer client.Writer, name string, outcome plan.Outcome, at time.Time) error {
	stored, found := h.Find(name)
	if last, _ := stored.Outcome(); !found || outcome == plan.NoOutcome || outcome == last {
		return nil
	}
	noted := stored.Secret.DeepCopy()
	metav1.SetMetaDataAnnotation(&noted.ObjectMeta, outcomeAnnotation, string(outcome)+" "+at.UTC().Format(time.RFC3339))
	if err := writer.Patch(ctx, noted, client.MergeFrom(stored.Secret)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("noting the outcome of revision %s: %w", name, err)
	}
	return nil
}
