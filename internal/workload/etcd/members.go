package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/keelson/keelson/internal/plan"
)

// reuseTimeout is how long a kept connection gets to answer. It can have died in silence with the API server it ran through.
const reuseTimeout = 2 * time.Second

// ErrSplit stops every step, since the member that looks like the odd one out may hold the only restored copy.
var ErrSplit = errors.New("its members belong to different etcd clusters, as in the middle of a restore: " +
	"finish that, or stop the members that are not to stay")

// Probe asks the member on each Node for its own status, and a quorum for the list of members.
// Members on no listed Node are asked too, unless they are in skip: those count as dead unasked.
func (c *Cluster) Probe(ctx context.Context, nodes, skip []string) (plan.Etcd, error) {
	unskipped := func(names []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(skip, name) })
	}
	statuses, silent := c.statuses(ctx, unskipped(nodes))
	// The highest term knows the present leader.
	witnesses := slices.SortedFunc(maps.Keys(statuses), func(a, b string) int {
		return cmp.Or(cmp.Compare(statuses[b].RaftTerm, statuses[a].RaftTerm), cmp.Compare(a, b))
	})
	err := errors.New("no member answers with a leader")
	for _, witness := range witnesses {
		list, alarms, readErr := c.read(ctx, witness)
		if readErr != nil {
			err = readErr
			continue
		}
		var named []string
		for _, member := range list.Members {
			if member.Name != "" && !slices.Contains(nodes, member.Name) {
				named = append(named, member.Name)
			}
		}
		others, othersSilent := c.statuses(ctx, unskipped(named))
		maps.Copy(statuses, others)
		c.disconnect(func(node string) bool { return statuses[node] == nil })
		state, err := assemble(list, alarms, statuses, witness)
		state.Silent = slices.Concat(silent, othersSilent)
		return state, err
	}
	return plan.Etcd{Silent: silent}, fmt.Errorf("listing etcd's members: %w", err)
}

func assemble(list *pb.MemberListResponse, alarms []plan.Alarm, statuses map[string]*pb.StatusResponse, witness string) (plan.Etcd, error) {
	for _, status := range statuses {
		if status.GetHeader() != nil && status.Header.ClusterId != list.Header.GetClusterId() {
			return plan.Etcd{}, ErrSplit
		}
	}
	state := plan.Etcd{Known: true, Alarms: alarms, Leader: plan.MemberID(statuses[witness].Leader), Quota: statuses[witness].DbSizeQuota}
	state.ID = list.Header.GetClusterId()
	for _, member := range list.Members {
		status := statuses[member.Name]
		// A Node's name can be reused. An answer in another member's name is none.
		impostor := status.GetHeader() != nil && status.Header.MemberId != member.ID
		state.Members = append(state.Members, plan.Member{
			ID: plan.MemberID(member.ID), Name: member.Name, Learner: member.IsLearner, Alive: status != nil && !impostor,
			Size: status.GetDbSize(), InUse: status.GetDbSizeInUse(), Version: status.GetVersion(),
			URLs: plan.Names(strings.Join(member.ClientURLs, " ")), BlocksJoins: member.IsLearner && slices.Contains(member.PeerURLs, nowhere),
		})
	}
	// Of two members with one name, the one that answers is the Machine's, and so comes first.
	rank := map[bool]int{true: 0, false: 1}
	slices.SortFunc(state.Members, func(a, b plan.Member) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(rank[a.Alive], rank[b.Alive]), cmp.Compare(a.ID, b.ID))
	})
	return state, nil
}

// statuses returns the answers that name a leader, by Node, and why each other member gave none.
func (c *Cluster) statuses(ctx context.Context, nodes []string) (answers map[string]*pb.StatusResponse, silent []plan.Silence) {
	answers = map[string]*pb.StatusResponse{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, node := range nodes {
		wg.Go(func() {
			status, err := c.status(ctx, node)
			mu.Lock()
			defer mu.Unlock()
			if err != nil || status.Leader == 0 {
				silent = append(silent, c.silence(node, err))
				log.FromContext(ctx).V(4).Info("etcd member gave no leader", "node", node, "err", err)
				return
			}
			answers[node] = status
		})
	}
	wg.Wait()
	slices.SortFunc(silent, func(a, b plan.Silence) int { return cmp.Compare(a.Node, b.Node) })
	return answers, silent
}

func (c *Cluster) status(ctx context.Context, node string) (status *pb.StatusResponse, err error) {
	ask := func(ctx context.Context, conn *grpc.ClientConn) (err error) {
		status, err = pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
		return err
	}
	if _, kept, _ := c.connection(node); kept && c.call(ctx, node, reuseTimeout, ask) == nil {
		return status, nil
	}
	err = c.call(ctx, node, c.pool.DialTimeout, ask)
	return status, err
}

// read lists members and alarms. Both go through raft, so an answer proves a quorum.
func (c *Cluster) read(ctx context.Context, node string) (list *pb.MemberListResponse, alarms []plan.Alarm, err error) {
	err = c.call(ctx, node, c.pool.CallTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		raised, err := pb.NewMaintenanceClient(conn).Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
		if err != nil {
			return err
		}
		for _, alarm := range raised.Alarms {
			if alarm.Alarm != pb.AlarmType_NONE {
				alarms = append(alarms, plan.Alarm{Member: plan.MemberID(alarm.MemberID), Kind: alarm.Alarm.String()})
			}
		}
		list, err = pb.NewClusterClient(conn).MemberList(ctx, &pb.MemberListRequest{Linearizable: true})
		return err
	})
	slices.SortFunc(alarms, func(a, b plan.Alarm) int { return cmp.Or(cmp.Compare(a.Member, b.Member), cmp.Compare(a.Kind, b.Kind)) })
	return list, alarms, err
}

// MoveLeader asks the leader, which runs on the given Node, to hand over.
func (c *Cluster) MoveLeader(ctx context.Context, leaderNode string, to plan.MemberID) error {
	return c.call(ctx, leaderNode, c.pool.CallTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := pb.NewMaintenanceClient(conn).MoveLeader(ctx, &pb.MoveLeaderRequest{TargetID: uint64(to)})
		return err
	})
}

// nowhere is the peer URL of the learner that blocks joins. The members try it in vain, and send nothing off their hosts.
const nowhere = "https://127.0.0.1:1"

// BlockJoins takes the one place for a learner, by a request to the member on the given Node. It fails if that place is taken.
func (c *Cluster) BlockJoins(ctx context.Context, viaNode string) error {
	return c.call(ctx, viaNode, c.pool.CallTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := pb.NewClusterClient(conn).MemberAdd(ctx, &pb.MemberAddRequest{PeerURLs: []string{nowhere}, IsLearner: true})
		return err
	})
}

// RemoveMember asks the member on the given Node to remove another. One that is already gone is no error.
func (c *Cluster) RemoveMember(ctx context.Context, viaNode string, id plan.MemberID) error {
	return c.call(ctx, viaNode, c.pool.CallTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := pb.NewClusterClient(conn).MemberRemove(ctx, &pb.MemberRemoveRequest{ID: uint64(id)})
		if errors.Is(rpctypes.Error(err), rpctypes.ErrMemberNotFound) {
			return nil
		}
		return err
	})
}

// silence says why a member's Status failed, or named no leader if there is no error. It uses a few fixed phrases: an
// error's own text differs at each try, and a status that followed it would be written without end.
func (c *Cluster) silence(node string, err error) plan.Silence {
	if err == nil {
		return plan.Silence{Node: node, Cause: "the member answers but has no leader", Leaderless: true}
	}
	// gRPC keeps only the text of an error in dialling.
	has := func(text string) bool { return strings.Contains(err.Error(), text) }
	late := status.Code(err) == codes.DeadlineExceeded
	cause := "the API server cannot reach the kubelet: check that the kubelet runs, and that its port is open"
	switch _, forwarded := c.forwarded.Load(node); {
	case forwarded && (has("x509:") || has("tls:")):
		cause = "TLS fails: check that the etcd CA Secret is the cluster's own, and that the member's certificate has not expired"
	case forwarded && late:
		cause = "the member does not answer in time"
	case forwarded:
		cause = "the member's port refuses the connection"
	case has("answers 401"), has("answers 403"):
		cause = "the port-forward is forbidden: check the rights of the kubeconfig Secret's user, and those of the API server at the kubelet"
	case has("answers 404"):
		cause = "there is no etcd Pod"
	case !late && !has("answers "):
		cause = "the connection to the API server fails"
	}
	return plan.Silence{Node: node, Cause: cause}
}
