package etcd

import (
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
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

// rewriteTimeout is for the requests that go through the whole database. It fits in one pass of the controller.
const rewriteTimeout = 2 * time.Minute

// revisionOf makes a linearizable read, after which the member has applied all that was committed before.
func revisionOf(ctx context.Context, conn *grpc.ClientConn, at int64) (int64, error) {
	answer, err := pb.NewKVClient(conn).Range(ctx, &pb.RangeRequest{Key: []byte("keelson"), CountOnly: true, Revision: at})
	return answer.GetHeader().GetRevision(), err
}

func isCompacted(err error) bool { return errors.Is(rpctypes.Error(err), rpctypes.ErrCompacted) }

// Compactable reports whether etcd keeps any revision before its latest.
func (c *Cluster) Compactable(ctx context.Context, node string) (compactable bool, err error) {
	err = c.call(ctx, node, c.pool.CallTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		latest, err := revisionOf(ctx, conn, 0)
		if err != nil {
			return err
		}
		if _, err = revisionOf(ctx, conn, latest-1); isCompacted(err) {
			return nil
		}
		compactable = err == nil
		return err
	})
	return compactable, err
}

// Compact drops every revision but the latest, and returns once the member on the Node has freed their space.
func (c *Cluster) Compact(ctx context.Context, node string) error {
	return c.call(ctx, node, rewriteTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		latest, err := revisionOf(ctx, conn, 0)
		if err == nil {
			_, err = pb.NewKVClient(conn).Compact(ctx, &pb.CompactionRequest{Revision: latest, Physical: true})
		}
		if isCompacted(err) {
			return nil
		}
		return err
	})
}

// Defragment has the member on a Node rewrite its database. It serves nothing meanwhile.
func (c *Cluster) Defragment(ctx context.Context, node string) error {
	return c.call(ctx, node, rewriteTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := pb.NewMaintenanceClient(conn).Defragment(ctx, &pb.DefragmentRequest{})
		return err
	})
}

// DisarmNoSpace takes back every member's NOSPACE alarm, and no other kind.
func (c *Cluster) DisarmNoSpace(ctx context.Context, node string) error {
	return c.call(ctx, node, c.pool.CallTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		maintenance := pb.NewMaintenanceClient(conn)
		raised, err := maintenance.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET, Alarm: pb.AlarmType_NOSPACE})
		for _, alarm := range raised.GetAlarms() {
			if err == nil && alarm.Alarm == pb.AlarmType_NOSPACE {
				_, err = maintenance.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm})
			}
		}
		return err
	})
}
