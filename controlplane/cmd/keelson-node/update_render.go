package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/cert"

	"github.com/keelson/keelson/internal/inplace/order"
)

// renderer works out what an Order changes. The node's own kubeadm makes the manifests and the certificates, but only ever
// sees copies of the node's files, in the helper's scratch directories.
type renderer struct {
	disk, scratch disk
	kubeadm       func(ctx context.Context, env []string, args ...string) error
}

// rendering is what an Order comes to on this node.
type rendering struct {
	changes []order.FileChange
	oneWay  bool
	// expires is the end of the renewed certificates, as Unix time.
	expires int64
}

// files are by their paths on the node. A nil one does not exist.
type files = map[string]*order.File

func (r renderer) render(ctx context.Context, o order.Order) (made rendering, _ error) {
	have, err := r.readNode(o)
	if err != nil {
		return made, err
	}
	want := maps.Clone(have)
	for _, change := range o.Files {
		if !change.Unchecked && !sameContent(change.Path, have[change.Path], change.Before) {
			return made, changedByOthers(change.Path)
		}
		want[change.Path] = change.After
	}
	if err := r.checkManifests(ctx, o, have); err != nil {
		return made, err
	}
	rendered, err := r.manifests(ctx, o, o.After, want)
	if err != nil {
		return made, err
	}
	issued, err := r.certificates(ctx, o)
	if err != nil {
		return made, err
	}
	maps.Copy(rendered, issued)
	for file, content := range rendered {
		// A command may have tightened the permissions of kubeadm's files.
		want[file] = &order.File{Content: content.Content, Mode: cmp.Or(have[file], content).Mode}
	}
	if o.Renew {
		if made.expires, err = expiryOf(issued[order.Certificates+"/apiserver.crt"]); err != nil {
			return made, err
		}
	}
	if made.changes, err = changesBetween(have, want, issued); err != nil {
		return made, err
	}
	if made.oneWay, err = judge(made.changes); err != nil {
		return made, err
	}
	hasNewKey, err := r.judgeKeys(made.changes, o)
	made.oneWay = made.oneWay || hasNewKey
	return made, err
}

// checkManifests fails unless the old configuration explains the manifests on the disk. The new one would wipe out whatever it does not.
func (r renderer) checkManifests(ctx context.Context, o order.Order, have files) error {
	rendered, err := r.manifests(ctx, o, o.Before, have)
	if err != nil {
		return err
	}
	for _, manifest := range slices.Sorted(maps.Keys(rendered)) {
		if !sameContent(manifest, have[manifest], rendered[manifest]) {
			return changedByOthers(manifest)
		}
	}
	return nil
}

// readNode returns the files that kubeadm reads or writes, and those that the Order names.
func (r renderer) readNode(o order.Order) (have files, err error) {
	have = files{}
	for _, dir := range []string{order.Manifests, order.Certificates, o.Before.PatchesDir, o.After.PatchesDir} {
		if dir != "" {
			found, failure := r.disk.readDir(dir)
			maps.Copy(have, found)
			err = errors.Join(err, failure)
		}
	}
	delete(have, order.ManifestOf(order.HelperPod))
	named := slices.Clone(kubeconfigs)
	for _, change := range o.Files {
		named = append(named, change.Path)
	}
	for _, file := range named {
		var failure error
		have[file], failure = r.disk.read(file)
		err = errors.Join(err, failure)
	}
	return have, err
}

// sameContent looks past what an earlier update, or the YAML of the bootstrap data, has done to a file.
func sameContent(file string, a, b *order.File) bool {
	if a == nil || b == nil {
		return a == b
	}
	first, firstErr := parseStaticPod(a.Content)
	second, secondErr := parseStaticPod(b.Content)
	if !order.IsManifest(file) || firstErr != nil || secondErr != nil {
		return bytes.Equal(bytes.TrimRight(a.Content, "\n"), bytes.TrimRight(b.Content, "\n"))
	}
	delete(first.Annotations, stampKey)
	delete(second.Annotations, stampKey)
	return equality.Semantic.DeepEqual(first, second)
}

func expiryOf(certificate *order.File) (int64, error) {
	if certificate == nil {
		return 0, errors.New("kubeadm has not renewed the API server's certificate, as it cannot where the CA's key is kept elsewhere")
	}
	chain, err := cert.ParseCertsPEM(certificate.Content)
	if err != nil {
		return 0, err
	}
	return chain[0].NotAfter.Unix(), nil
}

// changesBetween returns the files that differ, and the manifest of each Pod that must restart for them.
func changesBetween(have, want, issued files) (changes []order.FileChange, _ error) {
	changed := differing(have, want)
	pods := map[string]staticPod{}
	for file, content := range want {
		if content == nil || !order.IsManifest(file) {
			continue
		}
		pod, err := parseStaticPod(content.Content)
		if err != nil && changed[file] {
			return nil, fmt.Errorf("%s is no Pod", file)
		}
		pods[file] = pod
		changed[file] = changed[file] || slices.ContainsFunc(slices.Collect(maps.Keys(changed)), func(other string) bool {
			// The controller manager mounts all of kubeadm's certificates, and reads few of them.
			named := issued[other] == nil || bytes.Contains(content.Content, []byte(other))
			return changed[other] && !order.IsManifest(other) && pod.mounts(other) && named
		})
	}
	addDependents(changed, pods)
	for _, file := range slices.Sorted(maps.Keys(changed)) {
		if changed[file] {
			changes = append(changes, order.FileChange{Path: file, Before: have[file], After: want[file]})
		}
	}
	return changes, nil
}

func differing(have, want files) map[string]bool {
	changed := map[string]bool{}
	for file := range want {
		sameMode := have[file] == nil || want[file] == nil || have[file].Mode == want[file].Mode
		changed[file] = !sameMode || !sameContent(file, have[file], want[file])
	}
	maps.DeleteFunc(changed, func(_ string, differs bool) bool { return !differs })
	return changed
}

// addDependents adds the Pods that cannot run on while one that they talk to restarts.
func addDependents(changed map[string]bool, pods map[string]staticPod) {
	// An API server talks only to its own node's etcd, and kube-vip only to its own node's API server.
	server := order.ManifestOf(order.APIServer)
	changed[server] = changed[server] || changed[order.ManifestOf(order.Etcd)]
	for file, pod := range pods {
		changed[file] = changed[file] || (changed[server] && pod.floatingAddress() != "")
	}
}

// kubeconfigs are those with a certificate that kubeadm renews.
var kubeconfigs = []string{
	order.KubernetesDir + "/admin.conf", order.KubernetesDir + "/super-admin.conf",
	order.KubernetesDir + "/controller-manager.conf", order.KubernetesDir + "/scheduler.conf",
}

// certificates has kubeadm issue what the Order asks for, with the configuration that it was given last. It returns the new files.
func (r renderer) certificates(ctx context.Context, o order.Order) (files, error) {
	before, err := r.scratch.readDir(order.KubernetesDir)
	if err == nil && o.Renew {
		err = r.kubeadm(ctx, nil, "certs", "renew", "all", "--config", r.scratch.path(kubeadmConfigFile))
	}
	if err == nil && o.NewSANs {
		// A renewal copies the names from the old certificate, and kubeadm issues none while that is there.
		err = cmp.Or(
			r.scratch.writeAll(files{order.Certificates + "/apiserver.crt": nil, order.Certificates + "/apiserver.key": nil}),
			r.kubeadm(ctx, nil, "init", "phase", "certs", "apiserver", "--config", r.scratch.path(kubeadmConfigFile)))
	}
	if err != nil {
		return nil, err
	}
	issued, err := r.scratch.readDir(order.KubernetesDir)
	maps.DeleteFunc(issued, func(file string, now *order.File) bool {
		isCertificate := order.Within(file, order.Certificates) || (filepath.Dir(file) == order.KubernetesDir && strings.HasSuffix(file, ".conf"))
		return !isCertificate || sameFile(before[file], now)
	})
	return issued, err
}
