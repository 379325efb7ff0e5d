package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
)

// outage times the upgrade of a small fleet: with some other clusters left alone, and with those due as well but silent.
// They outnumber the workers, of which the manager is given few so that two cores can carry the lab.
// A cluster that stops answering in mid-connection costs more than one that refuses.
func (b bench) outage(ctx context.Context) error {
	const workers, silentCount = 10, 15
	f, err := b.newFleet(ctx, b.small+silentCount)
	if err != nil {
		return err
	}
	silent, others := f.clusters[:silentCount], f.clusters[silentCount:]
	var link valve
	if err := inParallel(silent, func(cluster *lab.Cluster) error { return b.reroute(ctx, cluster, &link) }); err != nil {
		return err
	}
	costs := map[bool][]cost{}
	for run := range 2 * b.runs {
		if err := b.restart(ctx, lab.Keelson, len(f.clusters), fmt.Sprint("--kubeadmcontrolplane-concurrency=", workers), fmt.Sprint("--clustercache-concurrency=", workers)); err != nil {
			return err
		}
		f.version.Patch++
		cut := run%2 == 1
		if cut {
			link.Lock()
			if err := f.askForVersion(ctx, silent); err != nil {
				return err
			}
		}
		c, err := f.upgrade(ctx, others)
		if err != nil {
			return err
		}
		costs[cut] = append(costs[cut], c)
		if cut {
			if silent[0].Settled(ctx) == nil {
				return fmt.Errorf("%s was upgraded, so it was not unreachable", silent[0].Name)
			}
			link.Unlock()
			if err := f.awaitSettled(ctx, silent); err != nil {
				return err
			}
		}
	}
	printHeading(fmt.Sprintf("Keelson upgrades %d simulated control planes of %d, with %d workers (runs: %d)", len(others), b.replicas, workers, b.runs),
		"Figure", "All answer", fmt.Sprint(silentCount, " more do not"), "Ratio", "Target")
	printComparison("Wall time, s", costs[false], costs[true], atMost(1.1), func(c cost) float64 { return c.wall.Seconds() })
	return nil
}

// valve holds up the traffic through it while it is locked.
type valve struct{ sync.RWMutex }

type valveWriter struct {
	valve *valve
	to    io.Writer
}

func (w valveWriter) Write(data []byte) (int, error) {
	w.valve.RLock()
	defer w.valve.RUnlock()
	return w.to.Write(data)
}

// forward serves one CONNECT request, always to the same address.
func (v *valve) forward(ctx context.Context, from net.Conn, address string) {
	defer func() { _ = from.Close() }()
	if _, err := http.ReadRequest(bufio.NewReader(from)); err != nil {
		return
	}
	to, err := (&net.Dialer{}).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	// Either end learns of a failure from the closed connection.
	go func() {
		_, _ = io.Copy(valveWriter{v, to}, from)
		_ = to.Close()
	}()
	_, _ = io.Copy(valveWriter{v, from}, io.MultiReader(strings.NewReader("HTTP/1.1 200 OK\r\n\r\n"), to))
}

// reroute makes the valve the proxy in a cluster's kubeconfig. Only a manager that starts afterwards takes that way.
// The server's address must stay, since the simulator tells clusters apart by it.
func (b bench) reroute(ctx context.Context, cluster *lab.Cluster, link *valve) error {
	secret := &corev1.Secret{}
	if err := b.Client.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Name + "-kubeconfig"}, secret); err != nil {
		return err
	}
	config, err := clientcmd.Load(secret.Data["value"])
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	entry := config.Clusters[cluster.Name]
	address := strings.TrimPrefix(entry.Server, "https://")
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go link.forward(ctx, conn, address)
		}
	}()
	entry.ProxyURL = "http://" + listener.Addr().String()
	secret.Data["value"], err = clientcmd.Write(*config)
	return errors.Join(err, b.Client.Update(ctx, secret))
}
