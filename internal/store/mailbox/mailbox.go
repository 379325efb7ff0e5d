// Package mailbox is what the manager and a restore's staged node tell each other. The node has no API server yet, so the bucket
// carries it all: the node leaves a Receipt there, and the manager the Word to start. Anyone who may write to the bucket could
// leave either, so each is signed with a key that only this node and the manager have.
package mailbox

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"time"
)

// Ticket is all that a staged node is given. It opens one snapshot and no other, and is as secret as that snapshot's content.
// Its URLs are signed, so the node needs no credentials.
type Ticket struct {
	// Restore tells this restore from any other. It is also the new etcd cluster's token.
	Restore string `json:"restore"`
	// EtcdRevision is the least at which the restored etcd starts.
	EtcdRevision int64 `json:"etcdRevision"`

	Key      Key    `json:"key"`
	Receipt  Upload `json:"receipt"`
	WordURL  string `json:"wordURL"`
	CABundle string `json:"caBundle,omitempty"`

	// Stored is the snapshot to restore. It is absent if only a member can have the data.
	Stored Stored `json:"stored,omitzero"`
	// Members are the client URLs at which the old etcd may answer. EtcdCluster is its ID, or zero if that is not known.
	Members     []string `json:"members,omitempty"`
	EtcdCluster uint64   `json:"etcdCluster,omitempty"`
	// Latest prefers a member's data to an older snapshot. Rehearsal does not while the cluster is alive.
	Latest    bool `json:"latest,omitempty"`
	Rehearsal bool `json:"rehearsal,omitempty"`
	// Save, if set, is where to put a member's newer data, encrypted to the age Recipient.
	Save      Upload `json:"save,omitzero"`
	Recipient string `json:"recipient,omitempty"`
}

// Upload is leave to write one object, by a PUT to URL. A bucket with object lock insists on the content's MD5, which S3 takes
// with a signed URL only if it was known at the signing. So there is also a Form, to POST to FormURL, which not every store offers.
type Upload struct {
	URL     string            `json:"url"`
	FormURL string            `json:"formURL"`
	Form    map[string]string `json:"form"`
}

// Stored is one snapshot's database in the bucket.
type Stored struct {
	URL          string `json:"url"`
	FileKey      []byte `json:"fileKey"`
	EtcdRevision int64  `json:"etcdRevision"`
}

// Receipt is how far a staged node has come, and what it has heard from the old members.
type Receipt struct {
	// Written is by the store's clock, which both sides can read. An old receipt that is put back is thus seen to be old.
	Written time.Time `json:"written"`
	// Node is the name that the node will register under.
	Node string `json:"node"`
	// Data is nil until the data directory is built and checked.
	Data *Data `json:"data,omitempty"`
	// Problem says why the last try at that failed. Hopeless is true if no further try is made.
	Problem  string `json:"problem,omitempty"`
	Hopeless bool   `json:"hopeless,omitempty"`

	// Witness is a member that has named a leader at any time, and LeaderNow is true if one still does.
	Witness   string `json:"witness,omitempty"`
	LeaderNow bool   `json:"leaderNow,omitempty"`
	// Heard is true if any member has answered. Until one has, Unexplained is a member that is silent and is not seen to be down.
	Heard       bool   `json:"heard,omitempty"`
	Unexplained string `json:"unexplained,omitempty"`
	// Unsaved is a member that has newer data than both the Data and the store.
	Unsaved string `json:"unsaved,omitempty"`
	// Listened is for how long all the members have been asked.
	Listened time.Duration `json:"listened"`
}

// Data describes what a staged node would start with.
type Data struct {
	EtcdRevision int64 `json:"etcdRevision"`
	Keys         int   `json:"keys"`
	// FromSurvivor is true if it is the Survivor's, and not the stored snapshot's.
	FromSurvivor bool `json:"fromSurvivor,omitempty"`
	// Survivor is the member that has newer data than the stored snapshot, if there is one.
	Survivor Survivor `json:"survivor,omitzero"`
}

// Survivor is an old member that still serves its data.
type Survivor struct {
	URL          string `json:"url"`
	EtcdVersion  string `json:"etcdVersion"`
	EtcdRevision int64  `json:"etcdRevision"`
	// CopiedAt is by the store's clock. Size and SHA256 are those of its database in the bucket, and unset if that was not saved.
	CopiedAt time.Time `json:"copiedAt,omitzero"`
	Size     int64     `json:"size,omitempty"`
	SHA256   string    `json:"sha256,omitempty"`
}

// Word lets a staged node start. It is given only once every old Machine is gone.
type Word struct {
	Start bool `json:"start"`
}

// Key signs the letters of one staged node.
type Key []byte

// ErrForeign is the answer for a letter that was not signed with the Key.
var ErrForeign = errors.New("it was not written for this restore")

// mostBytes is far above the size of any letter.
const mostBytes = 64 << 10

type envelope struct {
	Letter    []byte `json:"letter"`
	Signature []byte `json:"signature"`
}

func (k Key) signature(letter []byte) []byte {
	mac := hmac.New(sha256.New, k)
	mac.Write(letter)
	return mac.Sum(nil)
}

// Sign returns a Receipt or a Word as it is stored.
func (k Key) Sign(letter any) []byte {
	// Structs of strings, numbers and times of this era always marshal.
	text, _ := json.Marshal(letter)
	signed, _ := json.Marshal(envelope{text, k.signature(text)})
	return signed
}

// Open reads what Sign has returned.
func (k Key) Open(stored io.Reader, letter any) error {
	text, err := io.ReadAll(io.LimitReader(stored, mostBytes))
	if err != nil {
		return err
	}
	var signed envelope
	if len(k) == 0 || json.Unmarshal(text, &signed) != nil || !hmac.Equal(signed.Signature, k.signature(signed.Letter)) {
		return ErrForeign
	}
	return json.Unmarshal(signed.Letter, letter)
}
