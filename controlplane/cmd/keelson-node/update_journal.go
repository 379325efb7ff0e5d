package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/internal/inplace/order"
)

const (
	journalFile = order.KubernetesDir + "/keelson-update/journal.json"
	// stampKey is on each manifest that the helper writes.
	// It restarts a Pod whose files alone have changed, and tells the new Pod from the old.
	stampKey = "keelson.cluster.x-k8s.io/update"
)

// journal is all that the helper needs to finish an update or to undo it, with no API server and after a reboot.
type journal struct {
	order.Report
	// Deadline is the end of the present phase.
	Deadline time.Time

	ID, Node  string
	Hidden    []string
	FullGrace bool
	// Changes has every file as it was and as it is to be, and the manifest of every Pod that is to restart.
	Changes []order.FileChange
	// OneWay is true if the change cannot be taken back once it has served a request.
	OneWay bool
	Switch switchover
}

// switchover is one move of the node, to the new files or back to the old.
type switchover struct {
	Node, Stamp string
	// Files are as they are to be. A nil one is to be removed.
	Files map[string]*order.File
	// EarlierLogs are the directories of the Pods' logs from before, by which a Pod that has started since is told.
	EarlierLogs []string
	FullGrace   bool
}

func newJournal(o order.Order, made rendering) *journal {
	j := &journal{ID: o.ID, Node: o.Node, Hidden: o.Hidden, FullGrace: o.FullGrace, Changes: made.changes, OneWay: made.oneWay}
	j.Expires = made.expires
	j.RestartsEtcd = slices.ContainsFunc(made.changes, func(c order.FileChange) bool { return c.Path == order.ManifestOf(order.Etcd) })
	return j
}

func (j *journal) switchFor(phase order.Phase) (switchover, error) {
	s := switchover{Node: j.Node, Stamp: j.ID, Files: map[string]*order.File{}, FullGrace: j.FullGrace}
	if phase == order.Undoing {
		s.Stamp += "-undone"
	}
	for _, change := range j.Changes {
		file := change.After
		if phase == order.Undoing {
			file = change.Before
		}
		if file != nil && order.IsManifest(change.Path) {
			stamped, err := stamp(file.Content, s.Stamp)
			if err != nil {
				return s, fmt.Errorf("%s is no Pod", change.Path)
			}
			file = &order.File{Content: stamped, Mode: file.Mode}
		}
		s.Files[change.Path] = file
	}
	return s, nil
}

// stamp keeps the fields of a manifest that this program's Pod type does not know.
func stamp(manifest []byte, value string) ([]byte, error) {
	var pod unstructured.Unstructured
	if err := yaml.Unmarshal(manifest, &pod.Object); err != nil {
		return nil, err
	}
	annotations := map[string]string{}
	maps.Copy(annotations, pod.GetAnnotations())
	annotations[stampKey] = value
	pod.SetAnnotations(annotations)
	return yaml.Marshal(pod.Object)
}

// readJournal returns nil if there is none.
func (d disk) readJournal() (*journal, error) {
	stored, err := d.read(journalFile)
	if stored == nil || err != nil {
		return nil, err
	}
	j := &journal{}
	if json.Unmarshal(stored.Content, j) != nil {
		return nil, fmt.Errorf("%s is damaged, so the node is left as it is", journalFile)
	}
	return j, nil
}

func (d disk) writeJournal(j *journal) error {
	if err := os.MkdirAll(d.path(filepath.Dir(journalFile)), 0o700); err != nil {
		return err
	}
	text, _ := json.Marshal(j) // Strings, numbers and times of this era always marshal.
	return d.write(journalFile, &order.File{Content: text, Mode: 0o600})
}
