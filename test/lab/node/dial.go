package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Dial connects to an IP address as a program on the node would, and so through the rules of its kube-proxy.
func (n *Node) Dial(ctx context.Context, network, address string) (_ net.Conn, err error) {
	// A socket belongs to the network namespace of the thread that made it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, home.Close()) }()
	inside, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", n.init.PID()))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(unix.Setns(int(inside.Fd()), unix.CLONE_NEWNET), inside.Close()); err != nil {
		return nil, err
	}
	conn, err := (&net.Dialer{}).DialContext(ctx, network, address)
	return conn, errors.Join(err, unix.Setns(int(home.Fd()), unix.CLONE_NEWNET))
}
