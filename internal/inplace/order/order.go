// Package order is what the manager and keelson-node tell each other about one update in place.
//
// One Secret in the workload cluster carries it all. The manager puts the Order there, and later a Word. The node answers
// with a Report. The node's journal alone decides how an update ends, so the manager records nothing until a Report is final.
package order

import (
	"encoding/json"
	"io/fs"
	"time"
)

// The Secret is in kube-system. It has one name, so a cluster has one Order at a time.
const (
	SecretName = "keelson-update"

	IDKey     = "id"
	NodeKey   = "node"
	OrderKey  = "order"
	WordKey   = "word"
	ReportKey = "report"
)

// These are where kubeadm keeps a node's files.
const (
	KubernetesDir = "/etc/kubernetes"
	Manifests     = KubernetesDir + "/manifests"
	Certificates  = KubernetesDir + "/pki"
)

// HelperPod is the name of the static Pod that carries an Order out. It sees the node's directories under HostRoot.
const (
	HelperPod = "keelson-update"
	HostRoot  = "/host"
	PodLogs   = "/var/log/pods"
)

// The node's three deadlines follow one another.
const (
	// StartWithin is how long the changed Pods get to become Ready, which is also kubeadm's default.
	StartWithin = 4 * time.Minute
	// ConfirmWithin allows a manager that runs on the node itself to restart, and to win its Lease again.
	ConfirmWithin = 3 * time.Minute
	UndoWithin    = 3 * time.Minute
)

// Order is one change of one node.
type Order struct {
	ID   string `json:"id"`
	Node string `json:"node"`
	// Before is what the node should be running, and After what it is to run.
	Before Setup        `json:"before"`
	After  Setup        `json:"after"`
	Files  []FileChange `json:"files,omitempty"`
	// NewSANs has the API server's certificate issued anew. Renew renews all of kubeadm's.
	NewSANs bool `json:"newSANs,omitempty"`
	Renew   bool `json:"renew,omitempty"`
	// FullGrace leaves the old API server all the time that its Pod has to end.
	FullGrace bool `json:"fullGrace,omitempty"`
	// Alone is true if the control plane has no other Machine.
	Alone bool `json:"alone,omitempty"`
	// OthersDiffer is true if another Machine runs neither what this node does, nor what it is to run.
	OthersDiffer bool `json:"othersDiffer,omitempty"`
	// Hidden are the words of the spec's files, which no Report may repeat.
	Hidden []string `json:"hidden,omitempty"`
}

// Setup is what kubeadm makes its four static Pods from.
type Setup struct {
	ClusterConfiguration string `json:"clusterConfiguration"`
	PatchesDir           string `json:"patchesDir,omitempty"`
	// HealthCheckSeconds sets the Pods' startup probes. Zero is kubeadm's default.
	HealthCheckSeconds int32 `json:"healthCheckSeconds,omitempty"`
}

// FileChange is a file of the node before and after. Either is nil if there is no such file.
type FileChange struct {
	Path   string `json:"path"`
	Before *File  `json:"before,omitempty"`
	After  *File  `json:"after,omitempty"`
	// Unchecked is true if the earlier content is not known any more, since its Secret has changed.
	Unchecked bool `json:"unchecked,omitempty"`
}

// File is owned by root.
type File struct {
	Content []byte      `json:"content"`
	Mode    fs.FileMode `json:"mode"`
}

// Word is what the manager last told the node to do.
type Word string

// The values of Word.
const (
	NoWord Word = ""
	Go     Word = "go"
	Keep   Word = "keep"
	Undo   Word = "undo"
)

// Phase is how far a node has come.
type Phase string

// The values of Phase, in the order in which they can come.
const (
	// Unheard is the phase of a node that has not reported.
	Unheard Phase = ""
	// Prepared has checked the disk and made the new files, and has changed nothing.
	Prepared Phase = "Prepared"
	Trying   Phase = "Trying"
	// Ready runs the change, and waits for the word to keep it.
	Ready   Phase = "Ready"
	Undoing Phase = "Undoing"

	// Unfit has changed nothing, because the node is not as the Order expects.
	Unfit Phase = "Unfit"
	Kept  Phase = "Kept"
	// Undone is as it was before. It may have refused the change at once.
	Undone Phase = "Undone"
)

// Final reports whether a node in this phase changes nothing any more.
func (p Phase) Final() bool { return p == Unfit || p == Kept || p == Undone }

// Report is what the node says of itself.
type Report struct {
	Phase Phase `json:"phase"`
	// Problem says why the node is unfit, or why the change did not work. It is empty if the change was only not confirmed.
	Problem      string `json:"problem,omitempty"`
	RestartsEtcd bool   `json:"restartsEtcd,omitempty"`
	// PastUndoing is true once an API server has served with a change that cannot be taken back.
	PastUndoing bool `json:"pastUndoing,omitempty"`
	// Expires is the end of the renewed certificates, as Unix time.
	Expires int64 `json:"expires,omitempty"`
}

// Encode returns a Report as the Secret holds it.
func (r Report) Encode() []byte {
	text, _ := json.Marshal(r) // Strings and numbers always marshal.
	return text
}

// Letters is the part of the Secret that is not sealed. The zero value is no Secret.
type Letters struct {
	ID, Node string
	Word     Word
	Report   Report
}

// Read takes the Letters from the Secret's data. A Report that does not decode counts as none.
func Read(data map[string][]byte) Letters {
	letters := Letters{ID: string(data[IDKey]), Node: string(data[NodeKey]), Word: Word(data[WordKey])}
	if json.Unmarshal(data[ReportKey], &letters.Report) != nil {
		letters.Report = Report{}
	}
	return letters
}
