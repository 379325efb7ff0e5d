package lab

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

const auditLog = "controller-writes"

// Write is a request of the controller's to change something in the management cluster, whether or not it did.
type Write struct {
	// Resource includes the subresource, as in machines/status.
	Verb, Resource string
	Refused        bool
}

func (l *Lab) auditPolicyFile() string { return filepath.Join(l.Dir, "audit-policy.json") }

func (l *Lab) writeAuditPolicy() error {
	policy, err := json.Marshal(auditv1.Policy{
		TypeMeta:   metav1.TypeMeta{APIVersion: auditv1.SchemeGroupVersion.String(), Kind: "Policy"},
		OmitStages: []auditv1.Stage{auditv1.StageRequestReceived},
		Rules: []auditv1.PolicyRule{{
			Level: auditv1.LevelMetadata, Users: []string{keelsonUser, upstreamUser},
			Verbs: []string{"create", "update", "patch", "delete", "deletecollection"},
		}},
	})
	if err != nil {
		return err
	}
	return os.WriteFile(l.auditPolicyFile(), policy, 0o600)
}

// WriteLog follows the controller's writes, as the API server's audit log has them.
type WriteLog struct {
	file   string
	offset int64
}

// FollowWrites returns a WriteLog that starts now.
func (l *Lab) FollowWrites() (*WriteLog, error) {
	info, err := os.Stat(l.LogFile(auditLog))
	if err != nil {
		return nil, err
	}
	return &WriteLog{file: l.LogFile(auditLog), offset: info.Size()}, nil
}

// Next returns the writes since the last call.
func (w *WriteLog) Next() (writes []Write, err error) {
	file, err := os.Open(w.file)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if _, err := file.Seek(w.offset, io.SeekStart); err != nil {
		return nil, err
	}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return writes, nil // Half a line is left for the next call.
		}
		event := auditv1.Event{ObjectRef: &auditv1.ObjectReference{}, ResponseStatus: &metav1.Status{}}
		if err = errors.Join(err, json.Unmarshal(line, &event)); err != nil {
			return nil, fmt.Errorf("reading %s: %w", w.file, err)
		}
		w.offset += int64(len(line))
		writes = append(writes, Write{
			Verb: event.Verb, Resource: path.Join(event.ObjectRef.Resource, event.ObjectRef.Subresource), Refused: event.ResponseStatus.Code >= 400,
		})
	}
}
