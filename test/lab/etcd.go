package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson/keelson/test/lab/pki"
)

// EtcdClient connects straight to the etcd member on one Machine's real node, past its kubelet and API server.
// The caller closes it.
func (c *Cluster) EtcdClient(ctx context.Context, machineName string) (*clientv3.Client, error) {
	n, err := c.Node(ctx, machineName)
	if err != nil {
		return nil, err
	}
	ca, err := c.secret(ctx, "etcd")
	if err != nil {
		return nil, err
	}
	tlsConfig, err := pki.Pair{Cert: ca[corev1.TLSCertKey], Key: ca[corev1.TLSPrivateKeyKey]}.ClientTLS("lab")
	if err != nil {
		return nil, err
	}
	return clientv3.New(clientv3.Config{
		Endpoints: []string{"https://" + netip.AddrPortFrom(n.Address, 2379).String()},
		TLS:       tlsConfig,
		Logger:    zap.NewNop(),
	})
}

// EtcdctlFlags returns what etcdctl needs to talk to a member at an address.
func (c *Cluster) EtcdctlFlags(ctx context.Context, address string) ([]string, error) {
	ca, err := c.secret(ctx, "etcd")
	if err != nil {
		return nil, err
	}
	// etcd takes its CA's own certificate as a client's.
	cert, key := filepath.Join(c.lab.Dir, c.Name+"-etcd.crt"), filepath.Join(c.lab.Dir, c.Name+"-etcd.key")
	flags := []string{"--cacert=" + cert, "--cert=" + cert, "--key=" + key, "--endpoints=https://" + address}
	return flags, errors.Join(os.WriteFile(cert, ca[corev1.TLSCertKey], 0o600), os.WriteFile(key, ca[corev1.TLSPrivateKeyKey], 0o600))
}

// WithEtcd calls use with a client of the oldest Machine's member that votes and knows a leader.
func (c *Cluster) WithEtcd(ctx context.Context, use func(context.Context, *clientv3.Client) error) error {
	machines, err := c.Machines(ctx)
	if err != nil {
		return err
	}
	errs := []error{fmt.Errorf("no etcd member of %s answers with a leader", c.Name)}
	for _, machine := range machines {
		etcd, err := c.EtcdClient(ctx, machine.Name)
		if err == nil {
			if err = votesWithLeader(ctx, etcd); err == nil {
				return useAndClose(ctx, etcd, use)
			}
			err = errors.Join(err, etcd.Close())
		}
		errs = append(errs, fmt.Errorf("%s: %w", machine.Name, err))
	}
	return errors.Join(errs...)
}

func votesWithLeader(ctx context.Context, etcd *clientv3.Client) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	status, err := etcd.Status(ctx, etcd.Endpoints()[0])
	if err == nil && (status.Leader == 0 || status.IsLearner) {
		return errors.New("it is a learner or has no leader")
	}
	return err
}

func useAndClose(ctx context.Context, etcd *clientv3.Client, use func(context.Context, *clientv3.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	return errors.Join(use(ctx, etcd), etcd.Close())
}

// EtcdState is a workload cluster's etcd as one live member sees it. A member bears its Machine's name, or none until it has started.
type EtcdState struct {
	Members []*etcdserverpb.Member
	Leader  string
	Alarms  []*etcdserverpb.AlarmMember
}

// Names returns the members' names, sorted.
func (s EtcdState) Names() []string {
	var names []string
	for _, member := range s.Members {
		names = append(names, member.Name)
	}
	slices.Sort(names)
	return names
}

// Etcd reads the state of the cluster's etcd. It needs real nodes, and a quorum.
func (c *Cluster) Etcd(ctx context.Context) (state EtcdState, err error) {
	err = c.WithEtcd(ctx, func(ctx context.Context, etcd *clientv3.Client) error {
		members, err := etcd.MemberList(ctx)
		if err != nil {
			return err
		}
		status, err := etcd.Status(ctx, etcd.Endpoints()[0])
		if err != nil {
			return err
		}
		alarms, err := etcd.AlarmList(ctx)
		if err != nil {
			return err
		}
		state = EtcdState{Members: members.Members, Alarms: alarms.Alarms}
		for _, member := range state.Members {
			if member.ID == status.Leader {
				state.Leader = member.Name
			}
		}
		return nil
	})
	return state, err
}

// MoveEtcdLeader makes a Machine's member the leader.
func (c *Cluster) MoveEtcdLeader(ctx context.Context, machineName string) error {
	state, err := c.Etcd(ctx)
	if err != nil || state.Leader == machineName {
		return err
	}
	target := slices.IndexFunc(state.Members, func(member *etcdserverpb.Member) bool { return member.Name == machineName })
	if target < 0 {
		return fmt.Errorf("%s is not among etcd's members %q", machineName, state.Names())
	}
	leader, err := c.EtcdClient(ctx, state.Leader)
	if err != nil {
		return err
	}
	return useAndClose(ctx, leader, func(ctx context.Context, leader *clientv3.Client) error {
		_, err := leader.MoveLeader(ctx, state.Members[target].ID)
		return err
	})
}
