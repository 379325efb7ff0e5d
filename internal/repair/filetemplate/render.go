package filetemplate

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"text/template"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/internal/limit/confine"
)

// mostText bounds a spec's templates together. Many files can name one large Secret.
const mostText = 4 << 20

// Fault is what is wrong with a spec's templated files. Its text names a file, and quotes nothing from it.
type Fault struct {
	Text string
	// OverLimit tells a template that costs too much from one that is not valid.
	OverLimit bool
}

func (f *Fault) Error() string { return f.Text }

// SecretContent returns what a file's contentFrom refers to.
type SecretContent func(bootstrapv1.SecretFileSource) ([]byte, error)

// fileTemplate is one templated file, with its place among all the files of its spec.
type fileTemplate struct {
	Index int
	Path  string
	Text  []byte
}

// batchOf collects a spec's templates. One from a Secret counts as empty if secretContent is nil.
func batchOf(files []bootstrapv1.File, secretContent SecretContent, version semver.Version) (b batch, err error) {
	b.Version = version.String()
	size := 0
	for i, file := range files {
		if !IsTemplate(file) {
			continue
		}
		text := []byte(file.Content)
		if from := file.ContentFrom.Secret; from.Name != "" && secretContent != nil {
			if text, err = secretContent(from); err != nil {
				return b, fmt.Errorf("reading the template of file %q: %w", file.Path, err)
			}
		}
		size += len(text)
		if size > mostText {
			problem := fmt.Sprintf("with file %q the templates pass the limit of %d MiB: shorten them", file.Path, mostText>>20)
			return b, &Fault{Text: problem, OverLimit: true}
		}
		b.Templates = append(b.Templates, fileTemplate{i, file.Path, text})
	}
	return b, nil
}

// verdicts has Check's answers, by the digest of what was rendered.
var verdicts = cache.NewLRUExpireCache(4096)

// Check returns the *Fault that rendering a spec's files would meet, if any. Another error says that it could not find out.
// It renders only what it has not seen lately, so every pass of a controller may call it.
func Check(ctx context.Context, namespace string, files []bootstrapv1.File, secretContent SecretContent, version semver.Version) error {
	b, err := batchOf(files, secretContent, version)
	if err != nil || len(b.Templates) == 0 {
		return err
	}
	encoded, _ := json.Marshal(b) // It holds only numbers and texts.
	digest := sha256.Sum256(encoded)
	if known, found := verdicts.Get(digest); found {
		verdict, _ := known.(error)
		return verdict
	}
	_, err = b.renderWithinLimits(ctx, namespace)
	if _, faulty := errors.AsType[*Fault](err); err == nil || faulty {
		verdicts.Add(digest, err, confine.RememberFor)
	}
	return err
}

// batch is all the templates of one spec. They are rendered in one run, so that the limits hold for them together.
type batch struct {
	Templates []fileTemplate
	Version   string
}

// outcome has either the contents, by their files' places, or a fault.
type outcome struct {
	Contents map[int][]byte
	Fault    *Fault
}

var rendering = confine.NewJob("file-templates", func(b batch) (outcome, error) { return b.render(), nil })

// renderWithinLimits returns the contents by their files' places. It starts no child if every template is plain.
func (b batch) renderWithinLimits(ctx context.Context, namespace string) (_ map[int][]byte, err error) {
	var suspects []string
	for _, t := range b.Templates {
		if !confine.IsPlain(string(t.Text)) {
			suspects = append(suspects, t.Path)
		}
	}
	var result outcome
	if len(suspects) == 0 {
		result = b.render()
	} else {
		result, err = rendering.Run(ctx, namespace, b)
	}
	switch {
	case confine.IsLimit(err):
		text := fmt.Sprintf("rendering %s %s: take out the loop or the growing value", named(suspects), err)
		return nil, &Fault{Text: text, OverLimit: true}
	case err != nil:
		return nil, err
	case result.Fault != nil:
		return nil, result.Fault
	}
	return result.Contents, nil
}

func named(paths []string) string {
	if len(paths) == 1 {
		return fmt.Sprintf("file %q", paths[0])
	}
	return fmt.Sprintf("the %d files with logic in their templates, of which %q is the first,", len(paths), paths[0])
}

// render offers the one variable that the KubeadmConfig API documents.
func (b batch) render() outcome {
	variables := map[string]any{"controlPlane": map[string]any{"version": "v" + b.Version}}
	contents, room := map[int][]byte{}, corev1.MaxSecretSize
	for _, file := range b.Templates {
		out := &boundedBuffer{room: room}
		parsed, err := template.New("").Parse(string(file.Text))
		if err == nil {
			err = parsed.Execute(out, variables)
		}
		// The library's error quotes the file, so it is not passed on.
		switch {
		case errors.Is(err, errNoRoom):
			text := fmt.Sprintf("with file %q the templates render to more than the 1 MiB that a Secret holds: shorten it", file.Path)
			return outcome{Fault: &Fault{Text: text, OverLimit: true}}
		case err != nil:
			text := fmt.Sprintf("file %q is no valid Go template: correct it, or take contentFormat: Template off it", file.Path)
			return outcome{Fault: &Fault{Text: text}}
		}
		// Nil would be left out of the Secret.
		contents[file.Index] = append([]byte{}, out.content.Bytes()...)
		room = out.room
	}
	return outcome{Contents: contents}
}

var errNoRoom = errors.New("no room")

// boundedBuffer refuses a write that it has no room for.
type boundedBuffer struct {
	content bytes.Buffer
	room    int
}

func (b *boundedBuffer) Write(more []byte) (int, error) {
	if len(more) > b.room {
		return 0, errNoRoom
	}
	b.room -= len(more)
	return b.content.Write(more)
}
