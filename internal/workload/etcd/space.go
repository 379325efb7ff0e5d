package etcd

import (
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
)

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
