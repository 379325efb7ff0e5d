// Package filetemplate gives a Machine's templated files the version that the Machine is built at.
//
// The bootstrap provider renders them from the control plane's spec.version, which is the wrong one while that version
// is held. So the KubeadmConfig is created with those files pinned: rendered by Keelson, and read from a Secret, since a
// template can itself come from one. Once the bootstrap data exists, the KubeadmConfig gets the owner's own entries, as
// Cluster API's controller would have written them.
package filetemplate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"text/template"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/apply"
)

const (
	secretType corev1.SecretType = "keelson.cluster.x-k8s.io/rendered-files"
	// entrySuffix makes, from the key of a rendered file, the key of its entry as the owner wrote it.
	entrySuffix = ".entry.json"
	fieldOwner  = client.FieldOwner("keelson")
)

// IsTemplate reports whether the bootstrap provider renders a file.
func IsTemplate(file bootstrapv1.File) bool {
	return file.ContentFormat == bootstrapv1.FileContentFormatTemplate
}

func secretName(config client.Object) string { return config.GetName() + "-rendered-files" }

// Rendered is the data of the Secret that a pinned KubeadmConfig reads.
type Rendered map[string][]byte

// Pin renders a KubeadmConfig's templated files for a version, and points their entries at the result, which is then to be stored.
func Pin(ctx context.Context, live client.Reader, config *bootstrapv1.KubeadmConfig, version semver.Version) (Rendered, error) {
	rendered := Rendered{}
	for i, file := range config.Spec.Files {
		if !IsTemplate(file) {
			continue
		}
		text := file.Content
		if from := file.ContentFrom.Secret; from.Name != "" {
			source := &corev1.Secret{}
			if err := live.Get(ctx, client.ObjectKey{Namespace: config.Namespace, Name: from.Name}, source); err != nil {
				return nil, fmt.Errorf("reading the template of file %q: %w", file.Path, err)
			}
			content, found := source.Data[from.Key]
			if !found {
				return nil, fmt.Errorf("the Secret %s has no key %q, which file %q needs", from.Name, from.Key, file.Path)
			}
			text = string(content)
		}
		key := fmt.Sprintf("file-%d", i)
		var err error
		if rendered[key], err = render(text, version); err != nil {
			return nil, fmt.Errorf("file %q %w", file.Path, err)
		}
		if rendered[key+entrySuffix], err = json.Marshal(file); err != nil {
			return nil, err
		}
		file.Content, file.ContentFormat, file.ContentFrom.Secret = "", "", bootstrapv1.SecretFileSource{Name: secretName(config), Key: key}
		config.Spec.Files[i] = file
	}
	return rendered, nil
}

var (
	errTooLarge = errors.New("renders to more than the 1 MiB that a Secret holds: shorten it")
	// errInvalid stands in for the library's error, which quotes the file.
	errInvalid = errors.New("is no valid Go template: correct it, or take contentFormat: Template off it")
)

// render offers the one variable that the KubeadmConfig API documents.
func render(text string, version semver.Version) ([]byte, error) {
	out := &secretSized{}
	parsed, err := template.New("").Parse(text)
	if err == nil {
		err = parsed.Execute(out, map[string]any{"controlPlane": map[string]any{"version": "v" + version.String()}})
	}
	switch {
	case errors.Is(err, errTooLarge):
		return nil, errTooLarge
	case err != nil:
		return nil, errInvalid
	}
	// Nil would be left out of the Secret.
	return append([]byte{}, out.content.Bytes()...), nil
}

// RenderInPlace renders the templated files of a spec whose files all have their content in them.
func RenderInPlace(files []bootstrapv1.File, version semver.Version) error {
	for i, file := range files {
		if !IsTemplate(file) {
			continue
		}
		content, err := render(file.Content, version)
		if err != nil {
			return fmt.Errorf("file %q %w", file.Path, err)
		}
		files[i].Content, files[i].ContentFormat = string(content), ""
	}
	return nil
}

// secretSized is a buffer that refuses to outgrow a Secret.
type secretSized struct{ content bytes.Buffer }

func (s *secretSized) Write(more []byte) (int, error) {
	if s.content.Len()+len(more) > corev1.MaxSecretSize {
		return 0, errTooLarge
	}
	return s.content.Write(more)
}

// Store writes the Secret, if any file was pinned. The KubeadmConfig must exist, and takes the Secret with it when it goes.
func (r Rendered) Store(ctx context.Context, writer client.Writer, config client.Object) error {
	if len(r) == 0 {
		return nil
	}
	secret := corev1ac.Secret(secretName(config), config.GetNamespace()).WithType(secretType).WithData(r).
		WithOwnerReferences(metav1ac.OwnerReference().WithAPIVersion(bootstrapv1.GroupVersion.String()).WithKind("KubeadmConfig").
			WithName(config.GetName()).WithUID(config.GetUID()))
	if err := writer.Apply(ctx, secret, fieldOwner, client.ForceOwnership); err != nil {
		return fmt.Errorf("storing the rendered files of %s: %w", config.GetName(), err)
	}
	return nil
}

// Unpin gives a KubeadmConfig, whose bootstrap data must exist, the entries that Pin replaced. It does nothing to any other.
func Unpin(ctx context.Context, live client.Client, config *bootstrapv1.KubeadmConfig) error {
	pinned := func(file bootstrapv1.File) bool { return file.ContentFrom.Secret.Name == secretName(config) }
	if !slices.ContainsFunc(config.Spec.Files, pinned) {
		return nil
	}
	secret, restored := &corev1.Secret{}, config.DeepCopy()
	if err := live.Get(ctx, client.ObjectKey{Namespace: config.Namespace, Name: secretName(config)}, secret); err != nil {
		// Either the cache is behind, or the entries are lost, in which case the plugin's doctor reports the Machine.
		return client.IgnoreNotFound(err)
	}
	for i, file := range config.Spec.Files {
		if !pinned(file) {
			continue
		}
		restored.Spec.Files[i] = bootstrapv1.File{}
		if json.Unmarshal(secret.Data[file.ContentFrom.Secret.Key+entrySuffix], &restored.Spec.Files[i]) != nil {
			return fmt.Errorf("the Secret %s has lost the entry of file %q: delete that Secret", secret.Name, file.Path)
		}
	}
	if err := live.Patch(ctx, restored, client.MergeFromWithOptions(config, client.MergeFromWithOptimisticLock{}), fieldOwner); err != nil {
		return fmt.Errorf("restoring the templated files of KubeadmConfig %s: %w", config.Name, apply.WithoutValues(err))
	}
	return client.IgnoreNotFound(live.Delete(ctx, secret))
}
