package etcd

import (
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

const (
	// A stream needs more in flight than a probe does.
	streamWindow, streamBuffer = 2 << 20, 128 << 10
	// streamSilence ends a stream whose port-forward has died without a word.
	streamSilence = time.Minute
)

// Snapshot is one member's database on its way.
type Snapshot struct {
	// Revision is one that the database has reached. Version is the member's.
	Revision int64
	Version  string

	stream  pb.Maintenance_SnapshotClient
	unread  []byte
	silence *time.Timer
}

// Read implements io.Reader. The stream ends in a SHA-256 of the rest.
func (s *Snapshot) Read(into []byte) (int, error) {
	for len(s.unread) == 0 {
		s.silence.Reset(streamSilence)
		chunk, err := s.stream.Recv()
		s.silence.Stop()
		if err != nil {
			return 0, err
		}
		s.unread = chunk.Blob
	}
	n := copy(into, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

// Snapshot hands use the database of the member on a Node, over a connection of its own. etcd serves one with no check
// of the quorum, so the member first has to show that it has caught up.
func (c *Cluster) Snapshot(ctx context.Context, node string, use func(*Snapshot) error) (err error) {
	c.mu.Lock()
	config := c.config
	c.mu.Unlock()
	conn, err := c.dial(config, node, streamWindow, streamBuffer)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &Snapshot{silence: time.AfterFunc(streamSilence, cancel)}
	defer s.silence.Stop()

	maintenance := pb.NewMaintenanceClient(conn)
	status, err := maintenance.Status(ctx, &pb.StatusRequest{})
	if err != nil {
		return err
	}
	s.Version = status.Version
	if s.Revision, err = revisionOf(ctx, conn, 0); err != nil {
		return err
	}
	if s.stream, err = maintenance.Snapshot(ctx, &pb.SnapshotRequest{}); err != nil {
		return err
	}
	s.silence.Stop()
	return use(s)
}
