package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/keelson/keelson/internal/store/mailbox"
)

// statusTimeout bounds the wait for a host that drops packets.
const statusTimeout = 2 * time.Second

// mostLag is more revisions than any member is behind, and fewer than a restore adds to a cluster of some age.
const mostLag = 500_000_000

// oldCluster is what the members of the etcd that is to be replaced have told this node.
// The manager reaches them only through the API server, so it cannot tell a lost quorum from a broken load balancer. This node can.
type oldCluster struct {
	tls     *tls.Config
	id      uint64
	silence silence

	mu   sync.Mutex
	urls []string
	// answers are those of the last round, by URL. One is nil if its member turned the question away.
	answers map[string]*pb.StatusResponse
	// heard is true once any member has answered. unexplained are the URLs that were silent in the last round, with no sign of why.
	heard       bool
	unexplained []string
	// witness has named a leader at some time. The rounds from since to until have asked all the urls.
	witness      string
	since, until time.Time
}

func newOldCluster(certificates string, ticket mailbox.Ticket) (*oldCluster, error) {
	config, err := transport.TLSInfo{
		CertFile: filepath.Join(certificates, "healthcheck-client.crt"), KeyFile: filepath.Join(certificates, "healthcheck-client.key"),
		TrustedCAFile: filepath.Join(certificates, "ca.crt"),
	}.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("reading kubeadm's client certificate for etcd: %w", err)
	}
	// A member whose certificate has expired keeps its quorum and its data, so only the issuer of that certificate is checked.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		leaf, chain := state.PeerCertificates[0], x509.NewCertPool()
		for _, certificate := range state.PeerCertificates {
			chain.AddCert(certificate)
		}
		stillValid := slices.MinFunc([]time.Time{time.Now(), leaf.NotAfter}, time.Time.Compare)
		_, err := leaf.Verify(x509.VerifyOptions{Roots: config.RootCAs, Intermediates: chain, CurrentTime: stillValid})
		return err
	}
	return &oldCluster{tls: config, id: ticket.EtcdCluster, urls: ticket.Members, silence: silence{kubeletPort, "/proc"}}, nil
}

// add has more members asked. No silence counts until they have been.
func (c *oldCluster) add(urls []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, url := range urls {
		if !slices.Contains(c.urls, url) {
			c.urls, c.since, c.until = append(c.urls, url), time.Time{}, time.Time{}
		}
	}
}

func (c *oldCluster) keepAsking(ctx context.Context) {
	for ; ctx.Err() == nil; sleep(ctx, pace/2) {
		c.ask(ctx)
	}
}

// ask makes one round.
func (c *oldCluster) ask(ctx context.Context) {
	c.mu.Lock()
	urls, began := c.urls, time.Now()
	c.mu.Unlock()
	answers := map[string]*pb.StatusResponse{}
	var unexplained []string
	var round sync.WaitGroup
	for _, url := range urls {
		round.Go(func() {
			if answer, heard := c.status(ctx, url); heard {
				c.mu.Lock()
				defer c.mu.Unlock()
				answers[url], c.heard = answer, true
				if mayHaveLeader(answer) {
					c.witness = url
				}
			} else if !c.hasHeard() && !c.silence.isDown(ctx, url) {
				c.mu.Lock()
				defer c.mu.Unlock()
				unexplained = append(unexplained, url)
			}
		})
	}
	round.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers, c.unexplained = answers, unexplained
	if len(urls) == len(c.urls) {
		c.until = time.Now()
		if c.since.IsZero() {
			c.since = began
		}
	}
}

func (c *oldCluster) hasHeard() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.heard
}

// mayHaveLeader takes a member that will not say, as under etcd's own authentication, for one that has.
func mayHaveLeader(answer *pb.StatusResponse) bool { return answer == nil || answer.Leader != 0 }

func (c *oldCluster) status(ctx context.Context, url string) (answer *pb.StatusResponse, heard bool) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	err := c.call(url, func(member pb.MaintenanceClient) (err error) {
		answer, err = member.Status(ctx, &pb.StatusRequest{})
		return err
	})
	turnedAway := []codes.Code{codes.PermissionDenied, codes.Unauthenticated, codes.InvalidArgument}
	// gRPC keeps only the text of an alert, with which a member of this cluster refuses the node's own certificate.
	return answer, answer != nil || slices.Contains(turnedAway, status.Code(err)) || strings.Contains(err.Error(), "remote error: tls")
}

func (c *oldCluster) call(url string, use func(pb.MaintenanceClient) error) error {
	address := "passthrough:///" + strings.TrimPrefix(url, "https://")
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(credentials.NewTLS(c.tls)), grpc.WithNoProxy())
	if err != nil {
		return err
	}
	return errors.Join(use(pb.NewMaintenanceClient(conn)), conn.Close())
}

func (c *oldCluster) hasLeader() bool {
	for _, answer := range c.answers {
		if mayHaveLeader(answer) {
			return true
		}
	}
	return false
}

// awaitSurvivor gives the members a few rounds to answer, so that one lost packet does not cost the newest data.
func (c *oldCluster) awaitSurvivor(ctx context.Context, past int64) (best survivor, alive bool) {
	const patience = 5 * time.Second
	for {
		var heard mailbox.Receipt
		c.report(&heard)
		if best, alive = c.newest(past); best.URL != "" || heard.Listened >= patience || ctx.Err() != nil {
			return best, alive
		}
		sleep(ctx, pace/10)
	}
}

// report puts what has been heard on a receipt.
func (c *oldCluster) report(receipt *mailbox.Receipt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	receipt.Witness, receipt.LeaderNow, receipt.Listened = c.witness, c.hasLeader(), c.until.Sub(c.since)
	if receipt.Heard = c.heard; len(c.unexplained) > 0 {
		receipt.Unexplained = slices.Min(c.unexplained)
	}
}

type survivor struct {
	mailbox.Survivor
	storageVersion string
}

// newest returns the sound member that has applied the most, if that is past a revision, and whether the cluster has a leader.
// A member can lag without bound, so a stored snapshot may well be newer than any survivor.
func (c *oldCluster) newest(past int64) (best survivor, alive bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var applied uint64
	for url, answer := range c.answers {
		header := answer.GetHeader()
		corrupt := slices.ContainsFunc(answer.GetErrors(), func(text string) bool { return strings.Contains(text, "CORRUPT") })
		foreign := c.id != 0 && header.GetClusterId() != c.id
		// No member lags by as much as a restore adds. That revision is a restored copy's, and says nothing of this cluster.
		// A copy that an earlier release restored has written to its original's directory.
		// An etcd that has a leader is left out, since it may be one that has started empty.
		isOfCopy := c.id != 0 && !mayHaveLeader(answer) && past-header.GetRevision() > mostLag
		if !corrupt && !foreign && (header.GetRevision() > past || isOfCopy) && answer.GetRaftAppliedIndex() > applied {
			applied = answer.RaftAppliedIndex
			best = survivor{mailbox.Survivor{URL: url, EtcdVersion: answer.Version, EtcdRevision: header.Revision}, answer.StorageVersion}
		}
	}
	return best, c.hasLeader()
}

// snapshot hands use a member's database, once that member has applied all that it knew to be committed. It needs no quorum.
func (c *oldCluster) snapshot(ctx context.Context, url string, use func(io.Reader) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	idle := time.AfterFunc(transferIdle, cancel)
	defer idle.Stop()
	return c.call(url, func(member pb.MaintenanceClient) error {
		answer, err := member.Status(ctx, &pb.StatusRequest{})
		for committed := answer.GetRaftIndex(); err == nil && answer.RaftAppliedIndex < committed; {
			sleep(ctx, pace/10)
			answer, err = member.Status(ctx, &pb.StatusRequest{})
		}
		if err != nil {
			return err
		}
		stream, err := clientv3.NewMaintenanceFromMaintenanceClient(member, clientv3.NewCtxClient(ctx)).Snapshot(ctx)
		if err != nil {
			return err
		}
		return errors.Join(use(watchedReader{stream, idle}), stream.Close())
	})
}
