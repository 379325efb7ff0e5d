package files

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/utils/ptr"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
)

const (
	// MostBytes bounds a file once it is decoded.
	MostBytes = 256 << 10
	// mostBytesInAll bounds what is read of one spec, so that admission answers in time. A little gzip can stand for much.
	mostBytesInAll = MostBytes
)

// Written returns a file's content as a boot leaves it on the node.
func Written(encoding bootstrapv1.Encoding, content []byte) (written []byte, err error) {
	if len(content) == 0 {
		return []byte{}, nil
	}
	var reader io.Reader = bytes.NewReader(content)
	if encoding == bootstrapv1.Base64 || encoding == bootstrapv1.GzipBase64 {
		reader = base64.NewDecoder(base64.StdEncoding, reader)
	}
	if encoding == bootstrapv1.Gzip || encoding == bootstrapv1.GzipBase64 {
		if reader, err = gzip.NewReader(reader); err != nil {
			return nil, err
		}
	}
	if written, err = io.ReadAll(io.LimitReader(reader, MostBytes+1)); err != nil {
		return nil, err
	}
	if len(written) > MostBytes {
		return nil, errors.New("it is too large")
	}
	if encoding == "" {
		// The bootstrap data has the content as a block of YAML, which ends each line in one way, and the last line once.
		written = append(bytes.TrimRight(bytes.ReplaceAll(written, []byte("\r\n"), []byte("\n")), "\n"), '\n')
	}
	return written, nil
}

// SecretContent gives what a Secret holds for a file, or nil if that is not known.
type SecretContent func(bootstrapv1.SecretFileSource) []byte

// Disk is what a spec puts on a node before kubeadm runs. The node's image may have anything else.
type Disk struct {
	config  *bootstrapv1.KubeadmConfigSpec
	secrets SecretContent
	// read has what Content has worked out, and left how many more bytes it may decode.
	read    map[string][]byte
	left    int
	scripts func() scripts
}

// NewDisk takes nil for secrets if none can be read.
func NewDisk(config *bootstrapv1.KubeadmConfigSpec, secrets SecretContent) *Disk {
	d := &Disk{config: config, secrets: secrets, read: map[string][]byte{}, left: mostBytesInAll}
	d.scripts = sync.OnceValue(d.readScripts)
	return d
}

// Paths returns the files, in the order in which a program that walks their directories finds them.
func (d *Disk) Paths() (paths []string) {
	for _, file := range d.config.Files {
		paths = append(paths, path.Clean(file.Path))
	}
	slices.SortFunc(paths, func(a, b string) int { return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) })
	return slices.Compact(paths)
}

// Has reports whether the spec writes a file.
func (d *Disk) Has(file string) bool { return len(d.entries(file)) > 0 }

func (d *Disk) entries(file string) (found []bootstrapv1.File) {
	for _, entry := range d.config.Files {
		if path.Clean(entry.Path) == file {
			found = append(found, entry)
		}
	}
	return found
}

// Source returns an entry's content as the bootstrap data has it, or nil if that is not known.
func (d *Disk) Source(entry bootstrapv1.File) []byte {
	switch {
	case entry.ContentFrom.Secret.Name == "":
		return append([]byte{}, entry.Content...)
	case d.secrets == nil:
		return nil
	}
	return d.secrets(entry.ContentFrom.Secret)
}

// Content returns what a file will hold. It is nil if that is not known, is too large, or has a placeholder.
func (d *Disk) Content(file string) []byte {
	if content := d.Text(file); !hasPlaceholder(content) {
		return content
	}
	return nil
}

// Text is as Content, but leaves placeholders in.
func (d *Disk) Text(file string) []byte {
	if content, done := d.read[file]; done {
		return content
	}
	var content []byte
	if entries := d.entries(file); len(entries) == 1 && !ptr.Deref(entries[0].Append, false) && d.left > 0 {
		if source := d.Source(entries[0]); source != nil {
			content, _ = Written(entries[0].Encoding, source) // What does not decode is not known.
			if d.left -= len(content); content == nil {
				d.left -= MostBytes / 8
			}
		}
	}
	d.read[file] = content
	return content
}

var (
	// Placeholder matches what cloud-init's Jinja, envsubst, systemd, a Pod's $(VARIABLE) or a provider's script replaces on the node.
	Placeholder = regexp.MustCompile(`\{[{%#]|\$[{(A-Za-z_]|@@\w+@@`)
	// leftInTheFile looks like a placeholder, and is a Pod's variable or a directive of a strategic patch.
	leftInTheFile = regexp.MustCompile(`\$(\(|patch\b|retainKeys\b|setElementOrder/|deleteFromPrimitiveList/)`)
	// harmless matches a line that changes no file's content.
	harmless = regexp.MustCompile("(?m)^\\s*(sudo )?(mkdir|chmod|chown|chgrp|restorecon|ls|#)[^;&|>$`\\n]*$")
	// runsByItself matches the files that a boot may run though no command names them.
	runsByItself = regexp.MustCompile(`\.(sh|bash|py|service)$|/systemd/|/cloud/`)
)

func hasPlaceholder(content []byte) bool {
	return bytes.ContainsAny(content, "{$@") && Placeholder.Match(leftInTheFile.ReplaceAll(content, nil))
}

// scripts is the text of all that runs at boot.
type scripts struct {
	// changing leaves out the lines that change no file's content.
	all, changing string
	// isWhole is false if some of it cannot be read.
	isWhole bool
}

func (d *Disk) readScripts() scripts {
	texts := slices.Concat(d.config.BootCommands, d.config.PreKubeadmCommands, d.config.PostKubeadmCommands)
	commands := harmless.ReplaceAllString(strings.Join(texts, "\n"), "")
	texts, whole := append(texts, d.config.Ignition.ContainerLinuxConfig.AdditionalConfig), true
	for _, file := range d.Paths() {
		isData := slices.Contains([]string{".yaml", ".yml", ".json", ".crt", ".key", ".pem"}, path.Ext(file))
		if isData {
			continue
		}
		isScript := func(entry bootstrapv1.File) bool { return strings.HasPrefix(entry.Content, "#!") }
		if runsByItself.MatchString(file) || slices.ContainsFunc(d.entries(file), isScript) || strings.Contains(commands, path.Base(file)) {
			content := d.Text(file)
			texts, whole = append(texts, string(content)), whole && content != nil
		}
	}
	all := strings.Join(texts, "\n") + "\n"
	return scripts{all, harmless.ReplaceAllString(all, ""), whole}
}

// MayMake reports whether a command or a script may create a file or a directory.
func (d *Disk) MayMake(file string) bool {
	return !d.scripts().isWhole || strings.Contains(d.scripts().all, path.Base(file))
}

// MayTouch reports whether a command or a script that can change a file has one of these words.
func (d *Disk) MayTouch(words ...string) bool {
	return !d.scripts().isWhole || slices.ContainsFunc(words, func(word string) bool { return strings.Contains(d.scripts().changing, word) })
}

// MayRewrite reports whether a command or a script names a file, or its directory as a whole.
func (d *Disk) MayRewrite(file string) bool {
	words := []string{path.Base(file)}
	for _, end := range []string{" ", "\n", `"`, "'", ";", "*", "$"} {
		words = append(words, path.Dir(file)+end, path.Dir(file)+"/"+end)
	}
	return d.MayTouch(words...)
}

// Within reports whether a path is a directory's own, or below it. Nothing lies in "".
func Within(file, dir string) bool {
	return dir != "" && strings.HasPrefix(path.Clean(file)+"/", strings.TrimSuffix(path.Clean(dir), "/")+"/")
}
