package files

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// Each patch is applied to the whole document, and some merges compare every entry of a list with every other.
const (
	mostPatchBytes = 32 << 10
	mostPatches    = 32
)

// PatchType is the part of a file's name after the plus sign.
type PatchType string

// The values of PatchType.
const (
	StrategicPatch PatchType = "strategic"
	MergePatch     PatchType = "merge"
	JSONPatch      PatchType = "json"
)

// KubeletTarget is what the names of the kubelet's patches begin with.
const KubeletTarget = "kubeletconfiguration"

var patchTargets = []string{
	"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", KubeletTarget, "corednsdeployment", "kubeproxydaemonset",
}

// PatchName reads the name of a file in kubeadm's directory of patches. The target is empty if kubeadm would not apply the file.
func PatchName(file string) (v Verdict, target string, kind PatchType) {
	name := path.Base(file)
	i := slices.IndexFunc(patchTargets, func(target string) bool { return strings.HasPrefix(name, target) })
	if extension := path.Ext(name); i < 0 || (extension != ".yaml" && extension != ".json") {
		if extension == ".yaml" || extension == ".json" || extension == ".yml" {
			v.warn("kubeadm ignores it: begin its name with one of %s, and end it with .yaml or .json", strings.Join(patchTargets[:5], ", "))
		}
		return v, "", ""
	}
	stem, _, _ := strings.Cut(name, ".")
	_, typeName, hasType := strings.Cut(stem, "+")
	for _, kind := range []PatchType{StrategicPatch, MergePatch, JSONPatch} {
		if !hasType || strings.HasPrefix(typeName, string(kind)) {
			return v, patchTargets[i], kind
		}
	}
	v.refuse("its name has no type of patch after the plus sign: write +strategic, +merge or +json")
	return v, "", ""
}

// Patched is an object that kubeadm makes, as its patches leave it.
type Patched[T any] struct {
	Object *T
	// Unsure is true once a patch has done what cannot be followed here. The Object then shows only what came before.
	Unsure bool

	bytes, patches int
}

// Apply patches the Object with one file, by kubeadm's own libraries. The content is nil if it is not known.
//
// The Object at the start has all that kubeadm's may have, and so more than it does. What cannot be removed from it, cannot be on the node.
func (p *Patched[T]) Apply(kind PatchType, content []byte) (v Verdict) {
	if p.bytes += len(content); p.Unsure || content == nil || p.bytes > mostPatchBytes {
		p.Unsure = true
		return v
	}
	document, _ := json.Marshal(p.Object) // API types always marshal.
	for reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(content))); !p.Unsure; p.patches++ {
		text, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if p.Unsure = err != nil || p.patches >= mostPatches; !p.Unsure {
			document = p.applyOne(&v, kind, document, bytes.TrimSpace(text))
		}
	}
	if patched := new(T); v.unmarshal(document, patched, false) {
		p.Object = patched
	} else {
		p.Unsure = true
	}
	return v
}

func (p *Patched[T]) applyOne(v *Verdict, kind PatchType, document, text []byte) []byte {
	if len(text) == 0 {
		return document
	}
	patch, ok := v.toJSON(text, yaml.YAMLToJSON)
	var patched []byte
	switch isList := bytes.HasPrefix(patch, []byte("[")); {
	case !ok || len(patch) > mostPatchBytes:
	case isList && kind != JSONPatch:
		v.refuse("it is a JSON patch, and its name makes it a %s one: end the name with +json.yaml", kind)
	case kind == JSONPatch:
		patched = p.applyOperations(v, document, patch)
	default:
		var err error
		if patched, err = merge[T](kind, document, patch); err != nil {
			v.refuse("it is no %s patch of its target, as when an entry of a list lacks its name: correct it", kind)
		}
	}
	if patched == nil {
		p.Unsure = true
		return document
	}
	return patched
}

// failOnPanic is for the libraries, which panic on some malformed patches. So would kubeadm.
func failOnPanic(err *error) {
	if recover() != nil {
		*err = errors.New("the patch cannot be applied")
	}
}

func merge[T any](kind PatchType, document, patch []byte) (_ []byte, err error) {
	defer failOnPanic(&err)
	if kind == MergePatch {
		return jsonpatch.MergePatch(document, patch)
	}
	return strategicpatch.StrategicMergePatch(document, patch, new(T))
}

var (
	// byPosition matches a path into a list whose entries only kubeadm knows.
	byPosition = regexp.MustCompile(`/(command|env|ports|volumes|volumeMounts)/-?\d+`)
	// insertion matches a path to such a place itself.
	insertion = regexp.MustCompile(byPosition.String() + `$`)
)

// applyOperations returns nil if the patch fails. It stops at an operation whose outcome depends on what only kubeadm knows.
func (p *Patched[T]) applyOperations(v *Verdict, document, patch []byte) []byte {
	operations, err := jsonpatch.DecodePatch(patch)
	if err != nil {
		v.refuse("its name makes it a JSON patch, and it is no list of operations: take +json out of the name")
		return nil
	}
	for i, operation := range operations {
		at, _ := operation.Path() // An operation with no path fails below.
		switch kind := operation.Kind(); {
		case kind == "add" && insertion.MatchString(at):
			atEnd, _ := json.Marshal(path.Dir(at) + "/-")
			operation["path"] = (*json.RawMessage)(&atEnd)
		case kind == "copy" || kind == "move" || kind == "test" || byPosition.MatchString(at):
			operations, p.Unsure = operations[:i], true
		}
		if p.Unsure {
			break
		}
	}
	patched, err := applyAll(operations, document)
	// A joining kubelet starts from the cluster's kubelet-config, to which its owner may have added anything.
	if _, isKubelet := any(p.Object).(*Kubelet); err != nil && !isKubelet {
		v.refuse("one of its operations is not valid, or is on a path that kubeadm's Pod does not have: correct its op or its path")
	}
	return patched
}

func applyAll(operations jsonpatch.Patch, document []byte) (_ []byte, err error) {
	defer failOnPanic(&err)
	return operations.Apply(document)
}
