// Command labvip is a stand-in for kube-vip, which has no package. It does what kube-vip's source does in ARP mode: it competes for
// a Lease through its own node's API server, puts the address on the node while it leads, and gives up both when it is told to stop.
package main

import (
	"context"
	"errors"
	"log"
	"net"
	"os"
	"os/signal"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

const (
	device = "eth0"
	// alias holds the floating address, which goes when the alias is set down.
	alias = device + ":vip"
)

func main() {
	config, err := clientcmd.BuildConfigFromFlags("https://127.0.0.1:6443", "/etc/kubernetes/admin.conf")
	must(err)
	config.ServerName = "kubernetes"
	host, err := os.Hostname()
	must(err)
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM)
	defer stop()
	leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "floating-address"},
			Client:     coordination.NewForConfigOrDie(config),
			LockConfig: resourcelock.ResourceLockConfig{Identity: host},
		},
		LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: time.Second, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { must(take(net.ParseIP(os.Getenv("address")).To4())) },
			OnStoppedLeading: func() { log.Println("gave the address up:", giveUp()) },
		},
	})
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func take(address net.IP) error {
	err := withAlias(func(socket int, request *unix.Ifreq) error {
		return errors.Join(
			request.SetInet4Addr(address), unix.IoctlIfreq(socket, unix.SIOCSIFADDR, request),
			request.SetInet4Addr(net.IPv4bcast.To4()), unix.IoctlIfreq(socket, unix.SIOCSIFNETMASK, request),
		)
	})
	return errors.Join(err, announce(address))
}

func giveUp() error {
	return withAlias(func(socket int, request *unix.Ifreq) error {
		if err := unix.IoctlIfreq(socket, unix.SIOCGIFFLAGS, request); err != nil {
			return err
		}
		request.SetUint16(request.Uint16() &^ unix.IFF_UP)
		return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
	})
}

func withAlias(configure func(socket int, request *unix.Ifreq) error) error {
	request, err := unix.NewIfreq(alias)
	if err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	return errors.Join(configure(socket, request), unix.Close(socket))
}

// announce broadcasts an ARP request for the node's own new address, from which the neighbours learn where that now is.
func announce(address net.IP) error {
	link, err := net.InterfaceByName(device)
	if err != nil {
		return err
	}
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	const arpInNetworkOrder = 0x0608
	everyone := &unix.SockaddrLinklayer{Protocol: arpInNetworkOrder, Ifindex: link.Index, Halen: 6, Addr: [8]byte{255, 255, 255, 255, 255, 255}}
	requestForIPv4OnEthernet := []byte{0, 1, 8, 0, 6, 4, 0, 1}
	packet := slices.Concat(requestForIPv4OnEthernet, []byte(link.HardwareAddr), []byte(address), make([]byte, 6), []byte(address))
	return errors.Join(unix.Sendto(socket, packet, 0, everyone), unix.Close(socket))
}
