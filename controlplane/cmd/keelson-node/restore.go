package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/keelson/keelson/internal/store/mailbox"
)

const (
	// witness is a file in etcd's member directory that says which restore made that directory.
	witness = "keelson-restore"
	// startedFile and heldDir are beside the ticket. The API server waits for the first, and the owner's static Pods wait in the second.
	startedFile, heldDir = "started", "held"
	// pace is the time between two looks for the word. Google's storage takes one write of an object each second.
	pace = time.Second
	// receiptEvery renews a receipt that has no news, so that the manager sees that the node still waits.
	receiptEvery = 5 * time.Second
)

// stagedNode is a node that builds etcd's data directory, and waits for the word to start.
type stagedNode struct {
	ticket mailbox.Ticket
	// ownDir has the ticket.
	ownDir, manifests, dataDir string
	etcd                       localMember
	bucket                     *bucket
	old                        *oldCluster

	mu      sync.Mutex
	receipt mailbox.Receipt
}

// restore is the init container of a staged Machine's etcd. Until it succeeds etcd does not start, and that is its point:
// an empty cluster with the old certificates would tell every worker that it has no Pods.
func restore(args []string) error {
	flags := flag.NewFlagSet("restore", flag.ContinueOnError)
	ticketFile := flags.String("ticket", "", "The file that says what to restore.")
	manifests := flags.String("manifests", "", "The kubelet's directory of static Pods.")
	dataDir := flags.String("data-dir", "", "etcd's data directory.")
	certificates := flags.String("certificates", "", "The directory of etcd's certificates.")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *ticketFile == "" || *manifests == "" || *dataDir == "" || *certificates == "" {
		return errors.New("--ticket, --manifests, --data-dir and --certificates are all required")
	}
	n := &stagedNode{ownDir: filepath.Dir(*ticketFile), manifests: *manifests, dataDir: *dataDir}
	text, err := os.ReadFile(*ticketFile)
	if err != nil {
		return err
	}
	if json.Unmarshal(text, &n.ticket) != nil || n.ticket.Restore == "" {
		return errors.New("--ticket names a file that is no ticket")
	}
	if made, _ := os.ReadFile(filepath.Join(n.memberDir(), witness)); string(made) == n.ticket.Restore {
		fmt.Println("The word was given before this boot.")
		return n.releasePods()
	}
	if err := n.useHostsProxy(); err != nil {
		return err
	}
	n.bucket = newBucket(n.ticket.CABundle)
	if n.old, err = newOldCluster(*certificates, n.ticket); err != nil {
		return err
	}
	return n.run(context.Background())
}

func (n *stagedNode) memberDir() string { return filepath.Join(n.dataDir, "member") }

// useHostsProxy takes the proxy settings that kubeadm has copied from the host to the API server. A static Pod gets none by itself.
func (n *stagedNode) useHostsProxy() (err error) {
	server, _ := readStaticPod(filepath.Join(n.manifests, "kube-apiserver.yaml")) // Without it there are no settings.
	for name, value := range server.proxySettings() {
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}

// run returns once etcd may start.
func (n *stagedNode) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()
	background.Go(func() { n.old.keepAsking(ctx) })
	background.Go(func() { n.keepBuilding(ctx) })
	if err := n.awaitWord(ctx); err != nil {
		return err
	}
	fmt.Println("The word is given, so etcd starts.")
	if err := os.Rename(n.builtDir(), n.memberDir()); err != nil {
		return err
	}
	return errors.Join(n.releasePods(), os.RemoveAll(n.workDir()))
}

// hopeless marks a failure that no further try would mend.
type hopeless struct{ error }

// keepBuilding tries until there is a data directory, and puts each outcome on the receipt.
func (n *stagedNode) keepBuilding(ctx context.Context) {
	for pause := pace; ctx.Err() == nil; pause = min(2*pause, 10*pace) {
		data, err := n.build(ctx)
		_, givenUp := errors.AsType[hopeless](err)
		receipt := mailbox.Receipt{Node: n.etcd.name, Data: data, Hopeless: givenUp}
		if err != nil {
			receipt.Problem = err.Error()
		}
		n.mu.Lock()
		n.receipt = receipt
		n.mu.Unlock()
		fmt.Println(cmp.Or(receipt.Problem, "The data directory is built, and waits for the word."))
		if err == nil || givenUp {
			return
		}
		sleep(ctx, pause)
	}
}

func sleep(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// awaitWord keeps the receipt current until the manager says to start.
func (n *stagedNode) awaitWord(ctx context.Context) error {
	var sent mailbox.Receipt
	var lastFailure string
	for ; ctx.Err() == nil; sleep(ctx, pace) {
		n.mu.Lock()
		receipt := n.receipt
		n.mu.Unlock()
		word, storeTime, err := n.bucket.readWord(ctx, n.ticket)
		if word.Start && receipt.Data != nil {
			return nil
		}
		n.old.report(&receipt)
		receipt.Written, receipt.Unsaved = storeTime, n.unsaved(receipt.Data)
		if err == nil && isDue(receipt, sent) {
			if err = n.bucket.leaveReceipt(ctx, n.ticket, receipt); err == nil {
				sent = receipt
			}
		}
		if err != nil && err.Error() != lastFailure {
			lastFailure = err.Error()
			fmt.Println("The store cannot be reached:", lastFailure)
		}
	}
	return ctx.Err()
}

// unsaved returns a member whose data would be lost, as that of one which answered only after the build.
func (n *stagedNode) unsaved(data *mailbox.Data) string {
	if data == nil {
		return ""
	}
	safe := data.EtcdRevision
	if data.Survivor.SHA256 != "" {
		safe = data.Survivor.EtcdRevision
	}
	if data.FromSurvivor {
		// The member may have applied more between its answer and the copy.
		safe = max(safe, data.EtcdRevision)
	}
	ahead, _ := n.old.newest(safe)
	return ahead.URL
}

// isDue reports whether a receipt is worth a write. Each second counts at first, while the manager waits for the node to have listened.
func isDue(receipt, sent mailbox.Receipt) bool {
	if sent.Listened < time.Minute || receipt.Written.Sub(sent.Written) >= receiptEvery {
		return true
	}
	sent.Written, sent.Listened = receipt.Written, receipt.Listened
	return receipt != sent
}

// releasePods lets the API server and the owner's static Pods start.
func (n *stagedNode) releasePods() error {
	held, err := os.ReadDir(filepath.Join(n.ownDir, heldDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, pod := range held {
		if err := os.Rename(filepath.Join(n.ownDir, heldDir, pod.Name()), filepath.Join(n.manifests, pod.Name())); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(n.ownDir, startedFile), nil, 0o600)
}

// awaitRestore is the init container of a staged Machine's API server. That server would otherwise open its port with no etcd,
// and a load balancer that only checks the port would send it the live cluster's requests.
func awaitRestore(args []string) error {
	if len(args) != 1 {
		return errors.New("await-restore takes the directory of the ticket")
	}
	for ; ; time.Sleep(100 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(args[0], startedFile)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
}
