package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"filippo.io/age"
	. "github.com/onsi/gomega"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/lease"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/keelson/keelson/internal/store/archive"
	"github.com/keelson/keelson/internal/store/mailbox"
)

// bloatedDatabase returns a snapshot stream that is mostly history, and has an old Node named "a".
func bloatedDatabase(t *testing.T) []byte {
	path := filepath.Join(t.TempDir(), "db")
	file := backend.NewDefaultBackend(zap.NewNop(), path)
	schema.NewMembershipBackend(zap.NewNop(), file).MustCreateBackendBuckets()
	keys := mvcc.NewStore(zap.NewNop(), file, &lease.FakeLessor{}, mvcc.StoreConfig{})
	keys.Put([]byte("/registry/minions/a"), []byte("the old Node"), lease.NoLease)
	for range 100 {
		keys.Put([]byte("/registry/busy"), bytes.Repeat([]byte("x"), 40<<10), lease.NoLease)
	}
	keys.Put([]byte("/registry/leased"), []byte("the newest value"), 7)
	NewWithT(t).Expect([]error{keys.Close(), file.Close()}).To(HaveEach(Succeed()))
	database, err := os.ReadFile(path)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	hash := sha256.Sum256(database)
	return append(database, hash[:]...)
}

// mockStore serves objects by their path.
type mockStore struct{ objects sync.Map }

func (s *mockStore) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPut {
		content, _ := io.ReadAll(r.Body)
		s.objects.Store(r.URL.Path, content)
	} else if content, found := s.objects.Load(r.URL.Path); found {
		_, _ = w.Write(content.([]byte))
	} else {
		http.NotFound(w, r)
	}
}

// newStagedNode returns a node with one held Pod, whose store has a snapshot.
func newStagedNode(t *testing.T, etcdFlags string) (*stagedNode, *mockStore) {
	g, store := NewWithT(t), &mockStore{}
	server := httptest.NewServer(store)
	t.Cleanup(server.Close)
	identity, _ := age.GenerateX25519Identity()
	var sealed bytes.Buffer
	g.Expect(archive.Seal(&sealed, identity.Recipient(), func(w io.Writer) error {
		return archive.CopyDatabase(w, bytes.NewReader(bloatedDatabase(t)))
	})).To(Succeed())
	store.objects.Store("/snapshot", sealed.Bytes())
	header, _ := age.ExtractHeader(bytes.NewReader(sealed.Bytes()))
	fileKey, _ := age.DecryptHeader(header, identity)

	n := &stagedNode{ownDir: t.TempDir(), manifests: t.TempDir(), dataDir: t.TempDir(), bucket: newBucket("")}
	n.ticket = mailbox.Ticket{
		Restore: "this", EtcdRevision: 1e12, Key: mailbox.Key("key"), Receipt: mailbox.Upload{URL: server.URL + "/receipt"}, WordURL: server.URL + "/word",
		Stored: mailbox.Stored{URL: server.URL + "/snapshot?X-Amz-Signature=secret", FileKey: fileKey},
	}
	// As if the members had long been asked.
	n.old = &oldCluster{tls: &tls.Config{MinVersion: tls.VersionTLS12}, since: time.Now().Add(-time.Hour), until: time.Now()}
	manifest := `spec: {containers: [{volumeMounts: [{name: etcd-data, mountPath: /var/lib/etcd}],
  command: [etcd, --name=a, "--initial-advertise-peer-urls=https://127.0.0.1:2380", ` + etcdFlags + `]}]}`
	g.Expect(os.WriteFile(filepath.Join(n.manifests, "etcd.yaml"), []byte(manifest), 0o600)).To(Succeed())
	g.Expect(os.Mkdir(filepath.Join(n.ownDir, heldDir), 0o700)).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(n.ownDir, heldDir, "kube-vip.yaml"), nil, 0o600)).To(Succeed())
	return n, store
}

const usualFlags = "--data-dir=/var/lib/etcd/"

func TestAStagedNodeStartsOnlyOnItsOwnWord(t *testing.T) {
	g := NewWithT(t)
	n, store := newStagedNode(t, usualFlags)
	store.objects.Store("/word", mailbox.Key("another's").Sign(mailbox.Word{Start: true}))
	receipt := func() (receipt mailbox.Receipt) {
		if stored, found := store.objects.LoadAndDelete("/receipt"); found {
			g.Expect(n.ticket.Key.Open(bytes.NewReader(stored.([]byte)), &receipt)).To(Succeed())
		}
		return receipt
	}
	ctx, reboot := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- n.run(ctx) }()
	g.Eventually(receipt, time.Minute).Should(And(HaveField("Node", "a"), HaveField("Data", Not(BeNil()))))
	reboot()
	g.Expect(<-ended).To(MatchError(context.Canceled))
	g.Expect(n.receipt.Data).To(Equal(&mailbox.Data{EtcdRevision: 103, Keys: 2}))
	for _, early := range []string{n.memberDir(), filepath.Join(n.ownDir, startedFile), filepath.Join(n.manifests, "kube-vip.yaml")} {
		g.Expect(early).NotTo(BeAnExistingFile())
	}

	store.objects.Delete("/snapshot")
	store.objects.Store("/word", n.ticket.Key.Sign(mailbox.Word{Start: true}))
	g.Expect(n.run(t.Context())).To(Succeed(), "the data outlasts both the boot and the snapshot")
	g.Expect(filepath.Join(n.manifests, "kube-vip.yaml")).To(BeAnExistingFile())
	g.Expect(awaitRestore([]string{n.ownDir})).To(Succeed())
	database, err := os.ReadFile(filepath.Join(n.memberDir(), "snap", "db"))
	g.Expect(len(database), err).To(BeNumerically("<", 1<<20), "the history of 4 MiB is gone")
	g.Expect(bytes.Contains(database, []byte("the newest value"))).To(BeTrue())
	g.Expect(bytes.Contains(database, []byte("the old Node"))).To(BeFalse())
}

func TestAStagedNodeGivesUpWhereEtcdWouldNotServeTheData(t *testing.T) {
	for _, c := range []struct {
		flags, cause string
		spoil        func(*stagedNode, *mockStore)
	}{
		{"--data-dir=/var/lib/etcd/data", "would start empty", func(*stagedNode, *mockStore) {}},
		{usualFlags + ", --wal-dir=/wal", "would start empty", func(*stagedNode, *mockStore) {}},
		{usualFlags, "an earlier etcd's data", func(n *stagedNode, _ *mockStore) { _ = os.Mkdir(n.memberDir(), 0o700) }},
		{usualFlags, "no longer has it", func(_ *stagedNode, s *mockStore) { s.objects.Delete("/snapshot") }},
	} {
		n, store := newStagedNode(t, c.flags)
		c.spoil(n, store)
		n.keepBuilding(t.Context())
		NewWithT(t).Expect(n.receipt).To(And(HaveField("Hopeless", true), HaveField("Data", BeNil()), HaveField("Problem", ContainSubstring(c.cause))))
	}
}

func TestNoFailureQuotesASignedURL(t *testing.T) {
	n, _ := newStagedNode(t, usualFlags)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := n.build(ended)
	NewWithT(t).Expect(err).To(MatchError(And(HavePrefix("fetching the snapshot"), Not(ContainSubstring("secret")))))
}

func TestTheSurvivorIsTheSoundMemberThatHasAppliedTheMost(t *testing.T) {
	member := func(cluster uint64, revision int64, errors ...string) *pb.StatusResponse {
		return &pb.StatusResponse{Header: &pb.ResponseHeader{ClusterId: cluster, Revision: revision}, RaftAppliedIndex: uint64(revision), Errors: errors}
	}
	g, old := NewWithT(t), &oldCluster{id: 1, answers: map[string]*pb.StatusResponse{
		"behind": member(1, 10), "ahead": member(1, 20, "etcdserver: no leader"), "foreign": member(2, 30), "corrupt": member(1, 40, "alarm:CORRUPT"),
	}}
	best, alive := old.newest(5)
	g.Expect(best.URL, alive).To(Equal("ahead"))
	best, _ = old.newest(20)
	g.Expect(best.URL).To(BeEmpty(), "the stored snapshot is as new")

	old.answers["will not say"] = nil
	_, alive = old.newest(5)
	g.Expect(alive).To(BeTrue())
	g.Expect(localMember{image: "registry.example.com:5000/etcd:3.5.24-0"}.canOpen("3.6.0")).To(MatchError(ContainSubstring("cannot open")))
	g.Expect(localMember{image: "etcd:3.6.5-0"}.canOpen("3.6.0")).To(Succeed())
}

func TestAMemberIsNotPassedOverForASnapshotOfARestoredCopy(t *testing.T) {
	const ofMember, ofCopy = 20, 1_800_000_000_000_000
	g, answer := NewWithT(t), &pb.StatusResponse{Header: &pb.ResponseHeader{ClusterId: 1, Revision: ofMember}, RaftAppliedIndex: 30}
	n := &stagedNode{old: &oldCluster{id: 1, answers: map[string]*pb.StatusResponse{"production": answer}}}
	best, _ := n.old.newest(ofCopy)
	g.Expect(best.URL).To(Equal("production"))
	g.Expect(n.unsaved(&mailbox.Data{EtcdRevision: ofCopy})).To(Equal("production"))
	g.Expect(n.unsaved(&mailbox.Data{EtcdRevision: ofCopy, Survivor: mailbox.Survivor{SHA256: "saved", EtcdRevision: ofMember}})).To(BeEmpty())

	caughtUp := &mailbox.Data{FromSurvivor: true, EtcdRevision: ofMember, Survivor: mailbox.Survivor{SHA256: "saved", EtcdRevision: ofMember - 1}}
	g.Expect(n.unsaved(caughtUp)).To(BeEmpty())

	answer.Leader = 1
	best, _ = n.old.newest(ofCopy)
	g.Expect(best.URL).To(BeEmpty(), "it may have started empty")

	n.old.id, answer.Leader = 0, 0
	best, _ = n.old.newest(ofCopy)
	g.Expect(best.URL).To(BeEmpty(), "it may be what an earlier restore has left behind")
}

type memberWithLeader struct {
	pb.UnimplementedMaintenanceServer
}

func (*memberWithLeader) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	return &pb.StatusResponse{Leader: 1}, nil
}

// An API server falls silent when kubeadm's certificates expire, while etcd keeps its quorum on the connections that it has.
func TestAMemberWithAnExpiredCertificateIsHeard(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	issue := func(expires time.Time, issuer *tls.Certificate) *tls.Certificate {
		public, private, _ := ed25519.GenerateKey(nil)
		issued := &tls.Certificate{PrivateKey: private, Leaf: &x509.Certificate{
			Subject: pkix.Name{CommonName: rand.Text()}, NotBefore: time.Now().Add(-48 * time.Hour), NotAfter: expires,
			IsCA: issuer == nil, BasicConstraintsValid: true,
		}}
		issuer = cmp.Or(issuer, issued)
		der, err := x509.CreateCertificate(rand.Reader, issued.Leaf, issuer.Leaf, public, issuer.PrivateKey)
		g.Expect(err).NotTo(HaveOccurred())
		issued.Certificate = [][]byte{der}
		issued.Leaf, _ = x509.ParseCertificate(der)
		return issued
	}
	tomorrow, yesterday := time.Now().Add(24*time.Hour), time.Now().Add(-24*time.Hour)
	ca := issue(tomorrow, nil)
	own := issue(tomorrow, ca)
	key, _ := x509.MarshalPKCS8PrivateKey(own.PrivateKey)
	for name, block := range map[string]*pem.Block{
		"ca.crt": {Type: "CERTIFICATE", Bytes: ca.Leaf.Raw}, "healthcheck-client.crt": {Type: "CERTIFICATE", Bytes: own.Leaf.Raw},
		"healthcheck-client.key": {Type: "PRIVATE KEY", Bytes: key},
	} {
		g.Expect(os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600)).To(Succeed())
	}
	witnessWith := func(serving *tls.Certificate) string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		g.Expect(err).NotTo(HaveOccurred())
		server := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(serving)))
		pb.RegisterMaintenanceServer(server, &memberWithLeader{})
		go func() { _ = server.Serve(listener) }()
		defer server.Stop()
		old, err := newOldCluster(dir, mailbox.Ticket{Members: []string{"https://" + listener.Addr().String()}})
		g.Expect(err).NotTo(HaveOccurred())
		old.ask(t.Context())
		return old.witness
	}
	g.Expect(witnessWith(issue(yesterday, ca))).NotTo(BeEmpty())
	g.Expect(witnessWith(issue(tomorrow, issue(tomorrow, nil)))).To(BeEmpty(), "another cluster has that address now")
}
