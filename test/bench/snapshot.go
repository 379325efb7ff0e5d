package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	clientv3 "go.etcd.io/etcd/client/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// saving is what one snapshot took. Of the manager's memory, only what it grew by counts.
type saving struct{ seconds, memoryMiB, cpu float64 }

// compareSnapshots saves the etcd of one real node by turns with Keelson, and with etcdctl through the same port-forward to a
// local file. It then loses that node, and times the restore.
func (b bench) compareSnapshots(ctx context.Context) error {
	store, err := b.StartStore(ctx)
	if err := errors.Join(err, b.buildPlugin(ctx)); err != nil {
		return err
	}
	policy := store.NewPolicy("bench")
	policy.Spec.Snapshots.Keep.Last = 1
	cluster, err := b.CreateCluster(ctx, lab.ClusterSpec{Name: "saved", Images: []string{b.NodeHelperArchive()}})
	if err != nil {
		return err
	}
	if err := errors.Join(b.Client.Create(ctx, policy), cluster.WaitSettled(ctx)); err != nil {
		return err
	}
	for _, size := range []int64{100 << 20, 1 << 30} {
		if err := fill(ctx, cluster, size); err != nil {
			return err
		}
		stock, keelson := make([]saving, b.runs), make([]saving, b.runs)
		for i := range b.runs {
			if stock[i], err = b.saveWithEtcdctl(ctx, cluster); err != nil {
				return err
			}
			if keelson[i], err = b.saveWithKeelson(ctx, cluster); err != nil {
				return err
			}
		}
		printHeading(fmt.Sprintf("Save a database of %d MiB (runs: %d)", size>>20, b.runs), "Figure", "etcdctl", "Keelson", "Ratio", "Target")
		printComparison("Time, s", stock, keelson, atMost(1.2), func(s saving) float64 { return s.seconds })
		printComparison("CPU of the program, s", stock, keelson, target{}, func(s saving) float64 { return s.cpu })
		memory := func(s saving) float64 { return s.memoryMiB }
		grown := sampleOf(keelson, memory)
		printRow("Peak memory, and the manager's growth, MiB", sampleOf(stock, memory).String(), grown.String(), "", verdict("under 64", grown.median() < 64))
		if err := b.timeRestore(ctx, cluster); err != nil {
			return err
		}
	}
	return nil
}

// timeRestore prints how long the plugin takes to list the snapshots, and to bring a cluster back whose only node has died.
func (b bench) timeRestore(ctx context.Context, cluster *lab.Cluster) error {
	if err := cluster.PowerOff(); err != nil {
		return err
	}
	for _, c := range []command{
		{args: "snapshots " + cluster.Name, says: "bench-"},
		{args: fmt.Sprintf("restore %s --latest --confirm %[1]s", cluster.Name), says: "The data is that of"},
	} {
		seconds, err := b.timeCommand(ctx, c)
		if err != nil {
			return err
		}
		printRow("`"+c.args+"`, s", "", number(seconds), "", "")
	}
	return cluster.WaitSettled(ctx)
}

// fill writes values of which a fifth is random, so that they compress about as well as Kubernetes's objects.
func fill(ctx context.Context, cluster *lab.Cluster, size int64) error {
	for filled := false; !filled; {
		var value strings.Builder
		for value.Len() < 1<<20 {
			value.WriteString(rand.Text() + strings.Repeat("filler, ", 13))
		}
		if err := cluster.WithEtcd(ctx, func(ctx context.Context, etcd *clientv3.Client) error {
			status, err := etcd.Status(ctx, etcd.Endpoints()[0])
			if filled = err != nil || status.DbSize >= size; !filled {
				_, err = etcd.Put(ctx, "/filler/"+rand.Text(), value.String())
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

func (b bench) saveWithEtcdctl(ctx context.Context, cluster *lab.Cluster) (s saving, _ error) {
	etcdctl, err := b.Program(ctx, "etcdctl")
	if err != nil {
		return s, err
	}
	address, stop, err := b.forwardEtcd(ctx, cluster)
	if err != nil {
		return s, err
	}
	defer stop()
	flags, err := cluster.EtcdctlFlags(ctx, address)
	if err != nil {
		return s, err
	}
	var stderr strings.Builder
	file := filepath.Join(b.Dir, "snapshot.db")
	cmd, start := exec.CommandContext(ctx, etcdctl, append(flags, "snapshot", "save", file)...), time.Now()
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		return s, err
	}
	peak := make(chan float64, 1)
	go func() { peak <- peakMiB(cmd.Process.Pid) }()
	if err := cmd.Wait(); err != nil {
		return s, fmt.Errorf("etcdctl: %w: %s", err, &stderr)
	}
	s.seconds, s.cpu = time.Since(start).Seconds(), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	s.memoryMiB = <-peak
	return s, os.Remove(file)
}

// peakMiB follows a child until it ends. Its rusage would not do, since that starts from the parent's peak.
func peakMiB(pid int) (peak float64) {
	child, err := procfs.NewProc(pid)
	for tick := time.Tick(20 * time.Millisecond); err == nil; <-tick {
		var status procfs.ProcStatus
		status, err = child.NewStatus()
		peak = max(peak, float64(status.VmHWM)/(1<<20))
	}
	return peak
}

func (b bench) saveWithKeelson(ctx context.Context, cluster *lab.Cluster) (s saving, _ error) {
	if err := b.restart(ctx, lab.Keelson, 1); err != nil {
		return s, err
	}
	before, err := b.controllerSpent()
	if err != nil {
		return s, err
	}
	snapshot := &v1alpha1.EtcdSnapshot{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, GenerateName: "bench-"}, Spec: v1alpha1.EtcdSnapshotSpec{ClusterName: cluster.Name}}
	start := time.Now()
	for err = b.Client.Create(ctx, snapshot); err == nil && snapshot.Status.FinishedAt.IsZero(); time.Sleep(50 * time.Millisecond) {
		err = b.Client.Get(ctx, client.ObjectKeyFromObject(snapshot), snapshot)
		s.seconds = time.Since(start).Seconds()
	}
	if snapshot.Status.Phase != v1alpha1.SnapshotReady {
		return s, errors.Join(err, errors.New(snapshot.Status.Message))
	}
	say("stored %d MiB", snapshot.Status.Size>>20)
	after, err := b.controllerSpent()
	s.memoryMiB, s.cpu = after.peakMiB-before.peakMiB, after.controllerCPU-before.controllerCPU
	return s, err
}
