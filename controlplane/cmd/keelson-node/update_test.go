package main

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/keyutil"

	"github.com/keelson/keelson/internal/inplace/order"
)

const (
	serverManifest = order.Manifests + "/kube-apiserver.yaml"
	pluginManifest = order.Manifests + "/kms.yaml"
	policyFile     = order.KubernetesDir + "/audit.yaml"
)

func serverWith(args ...string) *order.File {
	const pod = `{metadata: {name: kube-apiserver}, spec: {volumes: [{name: all, hostPath: {path: /etc/kubernetes}}],
  containers: [{volumeMounts: [{name: all, mountPath: /config}], command: [kube-apiserver, `
	return text(pod + strings.Join(args, ", ") + "]}]}}")
}

func text(content string) *order.File { return &order.File{Content: []byte(content), Mode: 0o600} }

// simulatedNode has a real disk, and stands in for the kubelet and for the Secret.
type simulatedNode struct {
	*WithT
	disk disk
	made rendering

	mu sync.Mutex
	// data is the Secret's, or nil.
	data map[string][]byte
	// steps counts the looks at a Pod and the stops of one. After killAt of them the helper is killed.
	steps, killAt int
	kill          context.CancelFunc
}

func newSimulatedNode(t *testing.T, newFlag string) *simulatedNode {
	n := &simulatedNode{WithT: NewWithT(t), disk: disk(t.TempDir())}
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	n.Expect(err).NotTo(HaveOccurred())
	sealed, err := order.Order{ID: "this", Node: "a", Hidden: []string{"hunter2"}}.Seal(key)
	n.Expect(err).NotTo(HaveOccurred())
	n.data = map[string][]byte{order.IDKey: []byte("this"), order.OrderKey: sealed}
	n.made.changes = []order.FileChange{
		{Path: policyFile, Before: text("old"), After: text("new")},
		{Path: policyFile + ".added", After: text("added")},
		{Path: serverManifest, Before: serverWith("--old"), After: serverWith(newFlag)},
	}
	n.Expect(n.disk.writeAll(files{
		order.ServiceAccountKey: text(string(key)), order.ManifestOf(order.HelperPod): text("the helper"), policyFile: text("old"), serverManifest: serverWith("--old"),
	})).To(Succeed())
	return n
}

func (n *simulatedNode) runs(flag string) bool {
	pod, _ := readStaticPod(n.disk.path(serverManifest))
	return strings.Contains(strings.Join(pod.commandLine(), " "), flag)
}

func (n *simulatedNode) has(file string) bool {
	found, _ := n.disk.read(file)
	return found != nil
}

func (n *simulatedNode) step() {
	if n.steps++; n.steps == n.killAt {
		n.kill()
		panic(errKilled)
	}
}

var errKilled = errors.New("killed")

func (n *simulatedNode) canWatch(string) error                      { return nil }
func (n *simulatedNode) logDirs() []string                          { return nil }
func (n *simulatedNode) started(switchover, string) bool            { return !n.runs("--old") && n.runs("--") }
func (n *simulatedNode) lastWords(switchover, staticPod) string     { return "" }
func (n *simulatedNode) allAnswer(context.Context, switchover) bool { n.step(); return true }
func (n *simulatedNode) giveUpAddress(context.Context) error        { n.step(); return nil }

func (n *simulatedNode) endAPIServer(context.Context, bool) error {
	defer n.step()
	return n.disk.write(serverManifest, nil)
}

func (n *simulatedNode) look(context.Context, switchover, staticPod) (progress, error) {
	switch n.step(); {
	case n.runs("--crash"):
		return running, errors.New("it says: bad password hunter2")
	case n.runs("--never-ready"), n.runs("--kms") && !n.has(pluginManifest):
		return serving, nil
	}
	return proven, nil
}

// The only API server is the node's own.
func (n *simulatedNode) Get(context.Context, string, metav1.GetOptions) (*corev1.Secret, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case !n.runs("--") || n.runs("--crash"):
		return nil, errors.New("connection refused")
	case n.data == nil:
		return nil, apierrors.NewNotFound(corev1.Resource("secrets"), order.SecretName)
	}
	return &corev1.Secret{Data: maps.Clone(n.data)}, nil
}

func (n *simulatedNode) Update(_ context.Context, secret *corev1.Secret, _ metav1.UpdateOptions) (*corev1.Secret, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.data != nil {
		n.data[order.ReportKey] = secret.Data[order.ReportKey]
	}
	return secret, nil
}

// run starts the helper as often as it is killed, with a manager that has a word for some phases. It returns the last Report.
func (n *simulatedNode) run(words map[order.Phase]order.Word, patience time.Duration) order.Report {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer synctest.Wait()
	defer cancel()
	go func() {
		for ; ctx.Err() == nil; sleep(ctx, time.Second) {
			n.mu.Lock()
			if word, has := words[order.Read(n.data).Report.Phase]; has && n.data != nil {
				if n.data[order.WordKey] = []byte(word); word == "delete" {
					n.data = nil
				}
			}
			n.mu.Unlock()
		}
	}()
	for n.runOnce(ctx) {
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return order.Read(n.data).Report
}

func (n *simulatedNode) runOnce(ctx context.Context) (killed bool) {
	defer func() { killed = recover() != nil }()
	ctx, n.kill = context.WithCancel(ctx)
	render := func(context.Context, order.Order) (rendering, error) { return n.made, nil }
	if err := (&updater{id: "this", disk: n.disk, post: &post{id: "this", secrets: n}, pods: n, render: render}).run(ctx); ctx.Err() == nil {
		n.Expect(err).NotTo(HaveOccurred())
	}
	return false
}

func (n *simulatedNode) expectOnDisk(flag, policy string, others ...string) {
	n.THelper()
	n.Expect(n.runs(flag)).To(BeTrue(), "the API server has "+flag)
	n.Expect(os.ReadFile(n.disk.path(policyFile))).To(BeEquivalentTo(policy))
	all, err := n.disk.readDir("/")
	n.Expect(err).NotTo(HaveOccurred())
	for _, file := range append(others, serverManifest, policyFile, order.ServiceAccountKey) {
		n.Expect(all).To(HaveKey(file))
		delete(all, file)
	}
	n.Expect(all).To(BeEmpty(), "nothing else is left")
}

var (
	confirming = map[order.Phase]order.Word{order.Prepared: order.Go, order.Ready: order.Keep}
	// dying is a manager that gives its first word, and no other.
	dying = map[order.Phase]order.Word{order.Prepared: order.Go}
)

func TestAnUpdateEndsTheSameWhereverTheHelperIsKilled(t *testing.T) {
	for killAt := range 10 {
		synctest.Test(t, func(t *testing.T) {
			n := newSimulatedNode(t, "--new")
			n.killAt = killAt
			n.Expect(n.run(confirming, time.Hour)).To(Equal(order.Report{Phase: order.Kept}))
			n.expectOnDisk("--new", "new", policyFile+".added")

			n = newSimulatedNode(t, "--crash")
			n.killAt = killAt
			n.Expect(n.run(dying, time.Hour)).To(Equal(order.Report{Phase: order.Undone, Problem: "it says: bad password …"}))
			n.expectOnDisk("--old", "old")
		})
	}
}

func TestAChangeThatIsNotConfirmedIsUndone(t *testing.T) {
	for name, c := range map[string]struct {
		flag  string
		words map[order.Phase]order.Word
		after time.Duration
	}{
		"the manager dies":      {"--new", dying, order.ConfirmWithin},
		"it is never Ready":     {"--never-ready", confirming, order.StartWithin},
		"the manager says so":   {"--new", map[order.Phase]order.Word{order.Prepared: order.Go, order.Ready: order.Undo}, 0},
		"it is called off":      {"--new", map[order.Phase]order.Word{order.Prepared: order.Undo}, 0},
		"its Secret is deleted": {"--new", map[order.Phase]order.Word{order.Prepared: order.Go, order.Ready: "delete"}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			n, began := newSimulatedNode(t, c.flag), time.Now()
			n.Expect(n.run(c.words, time.Hour).Phase).To(BeElementOf(order.Undone, order.Unheard), name)
			n.Expect(time.Since(began)).To(BeNumerically("~", c.after, 10*time.Second), name)
			n.expectOnDisk("--old", "old")
		})
	}
}

func TestAOneWayChangeIsUndoneOnlyIfItNeverServed(t *testing.T) {
	for flag, want := range map[string]order.Report{
		"--crash":       {Phase: order.Undone, Problem: "it says: bad password …"},
		"--new":         {Phase: order.Ready, PastUndoing: true},
		"--never-ready": {Phase: order.Trying, PastUndoing: true, Problem: "kube-apiserver did not become Ready in time"},
	} {
		synctest.Test(t, func(t *testing.T) {
			n := newSimulatedNode(t, flag)
			n.made.oneWay = true
			n.Expect(n.run(dying, 2*order.StartWithin)).To(Equal(want))
			n.Expect(n.runs(flag)).To(Equal(want.PastUndoing))
		})
	}
}

func TestAnAPIServerGetsThePodThatItNeeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimulatedNode(t, "--kms")
		n.made.changes = append(n.made.changes, order.FileChange{Path: pluginManifest, After: text("{metadata: {name: kms}, spec: {containers: [{}]}}")})
		n.Expect(n.run(confirming, time.Hour).Phase).To(Equal(order.Kept))
	})
}

func TestANodeThatIsChangedWhileItWaitsIsUnfit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newSimulatedNode(t, "--new")
		n.Expect(n.disk.write(policyFile, text("a person's"))).To(Succeed())
		n.Expect(n.run(confirming, time.Hour)).To(And(HaveField("Phase", order.Unfit), HaveField("Problem", HavePrefix(policyFile))))
		n.expectOnDisk("--old", "a person's")
	})
}

func TestLastWords(t *testing.T) {
	g, n := NewWithT(t), &nodePods{disk: disk(t.TempDir()), firstRuns: map[string]int{}}
	pod, _ := parseStaticPod(serverWith("--x").Content)
	log := func(uid, run, content string) {
		g.Expect(n.disk.write(filepath.Join(order.PodLogs, "default_kube-apiserver-a_"+uid, "c", run+".log"), text(content))).To(Succeed())
	}
	log("old", "7", "t stderr F Error: of the old Pod\n")
	s := switchover{Node: "a", EarlierLogs: n.logDirs()}
	g.Expect(n.lastWords(s, pod)).To(ContainSubstring("it never started"))
	log("new", "9", "t stderr F E0102 03:04:05.6 1 run.go:72] \"command failed\" err=\"no such file\"\nt stderr F I0102 bye\nt stdout F Error: an audit event\n")
	log("new", "10", "t stderr F I0102 starting\n")
	g.Expect(n.lastWords(s, pod)).To(Equal(`. Its last words: "command failed" err="no such file"`))
}
