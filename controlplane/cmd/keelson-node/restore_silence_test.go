package main

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestARefusedConnectionIsEvidenceOnlyBesideAKubelet(t *testing.T) {
	g := NewWithT(t)
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		g.Expect(err).NotTo(HaveOccurred())
		return listener
	}
	etcd, kubelet := listen(), listen()
	_, port, _ := net.SplitHostPort(kubelet.Addr().String())
	s, member := silence{kubeletPort: port, proc: t.TempDir()}, "https://"+etcd.Addr().String()

	g.Expect(s.isDown(t.Context(), member)).To(BeFalse(), "a member that hangs may be in a quorum")
	g.Expect(etcd.Close()).To(Succeed())
	g.Expect(s.isDown(t.Context(), member)).To(BeTrue())
	g.Expect(kubelet.Close()).To(Succeed())
	g.Expect(s.isDown(t.Context(), member)).To(BeFalse(), "a firewall may reject every port")
}

func TestAHostIsOffTheLinkOnlyIfARPFails(t *testing.T) {
	g, s := NewWithT(t), silence{proc: t.TempDir()}
	const table = `IP address       HW type     Flags       HW address            Mask     Device
192.0.2.1        0x1         0x0         00:00:00:00:00:00     *        eth0
192.0.2.2        0x1         0x2         02:00:00:00:00:02     *        eth0
`
	g.Expect(os.Mkdir(filepath.Join(s.proc, "net"), 0o700)).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(s.proc, "net", "arp"), []byte(table), 0o600)).To(Succeed())
	g.Expect(s.isOffTheLink(net.ParseIP("192.0.2.1"))).To(BeTrue())
	g.Expect(s.isOffTheLink(net.ParseIP("192.0.2.2"))).To(BeFalse(), "it is up, behind its own firewall")
	g.Expect(s.isOffTheLink(net.ParseIP("192.0.2.3"))).To(BeFalse(), "it is behind a router")
}
