// Package filetemplate gives a Machine's templated files the version that the Machine is built at.
//
// The bootstrap provider renders them from the control plane's spec.version, which is the wrong one while that version
// waits at the gates. So the KubeadmConfig is created with those files pinned: rendered by Keelson, and read from a Secret, since a
// template can itself come from one. Once the bootstrap data exists, the KubeadmConfig gets the owner's own entries, as
// Cluster API's controller would have written them.
package filetemplate

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/apply"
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
	readSecret := func(from bootstrapv1.SecretFileSource) ([]byte, error) {
		source := &corev1.Secret{}
		if err := live.Get(ctx, client.ObjectKey{Namespace: config.Namespace, Name: from.Name}, source); err != nil {
			return nil, err
		}
		content, found := source.Data[from.Key]
		if !found {
			return nil, fmt.Errorf("the Secret %s has no key %q", from.Name, from.Key)
		}
		return content, nil
	}
	b, err := batchOf(config.Spec.Files, readSecret, version)
	if err != nil {
		return nil, err
	}
	contents, err := b.renderWithinLimits(ctx, config.Namespace)
	if err != nil {
		return nil, err
	}
	rendered := Rendered{}
	for i, content := range contents {
		file, key := &config.Spec.Files[i], fmt.Sprintf("file-%d", i)
		rendered[key] = content
		rendered[key+entrySuffix], _ = json.Marshal(file) // API types always marshal.
		file.Content, file.ContentFormat = "", ""
		file.ContentFrom.Secret = bootstrapv1.SecretFileSource{Name: secretName(config), Key: key}
	}
	return rendered, nil
}

// RenderInPlace renders the templated files of a spec whose files all have their content in them.
func RenderInPlace(ctx context.Context, namespace string, files []bootstrapv1.File, version semver.Version) error {
	b, err := batchOf(files, nil, version)
	if err != nil {
		return err
	}
	contents, err := b.renderWithinLimits(ctx, namespace)
	for i, content := range contents {
		files[i].Content, files[i].ContentFormat = string(content), ""
	}
	return err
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
