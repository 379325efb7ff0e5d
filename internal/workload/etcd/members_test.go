package etcd

import (
	"crypto/tls"
	"crypto/x509"
	"testing"

	. "github.com/onsi/gomega"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"sigs.k8s.io/cluster-api/util/certs"
	"sigs.k8s.io/cluster-api/util/secret"

	"github.com/keelson/keelson/internal/plan"
)

func TestOnlyAMembersOwnAnswerMakesItAlive(t *testing.T) {
	answer := func(cluster, member uint64) *pb.StatusResponse {
		return &pb.StatusResponse{Header: &pb.ResponseHeader{ClusterId: cluster, MemberId: member}, Leader: 1}
	}
	list := &pb.MemberListResponse{Header: &pb.ResponseHeader{ClusterId: 7}, Members: []*pb.Member{
		{ID: 1, Name: "a"}, {ID: 2, Name: "reused"}, {ID: 3, Name: "reused"}, {ID: 4, Name: "silent"}, {ID: 5, Name: "split"}, {ID: 6, IsLearner: true},
	}}
	g := NewWithT(t)
	split, err := assemble(list, nil, map[string]*pb.StatusResponse{"a": answer(7, 1), "reused": answer(7, 3), "split": answer(8, 5)}, "a")
	g.Expect(err).To(MatchError(ErrSplit))
	g.Expect(split.Known).To(BeFalse())

	g.Expect(assemble(list, nil, map[string]*pb.StatusResponse{"a": answer(7, 1), "reused": answer(7, 3)}, "a")).To(Equal(plan.Etcd{Known: true, ID: 7, Leader: 1, Members: []plan.Member{
		{ID: 6, Learner: true}, {ID: 1, Name: "a", Alive: true}, {ID: 3, Name: "reused", Alive: true}, {ID: 2, Name: "reused"}, {ID: 4, Name: "silent"}, {ID: 5, Name: "split"},
	}}))
}

func TestOnlyCertificatesOfTheEtcdCAAreTrusted(t *testing.T) {
	g := NewWithT(t)
	own, other := &secret.Certificate{Purpose: secret.EtcdCA}, &secret.Certificate{Purpose: secret.EtcdCA}
	g.Expect(secret.Certificates{own, other}.Generate()).To(Succeed())
	config, err := clientConfig(own.KeyPair)
	g.Expect(err).NotTo(HaveOccurred())
	verify := func(server *secret.Certificate) error {
		cert, err := certs.DecodeCertPEM(server.KeyPair.Cert)
		g.Expect(err).NotTo(HaveOccurred())
		return config.VerifyConnection(tls.ConnectionState{PeerCertificates: []*x509.Certificate{cert}})
	}
	g.Expect(verify(own)).To(Succeed())
	g.Expect(verify(other)).NotTo(Succeed())

	_, err = clientConfig(&certs.KeyPair{Cert: own.KeyPair.Cert})
	g.Expect(err).To(MatchError(ContainSubstring("tls.key")))
}
