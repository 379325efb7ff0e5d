package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/keelson/keelson/internal/inplace/order"
)

// glance is the time between two looks at the Secret, or at a Pod that starts.
const glance = 200 * time.Millisecond

// updater carries out one Order. It can be killed at any point, and goes on from its journal.
type updater struct {
	id   string
	disk disk
	post *post
	pods pods
	// render returns all the files that an Order changes.
	render func(context.Context, order.Order) (rendering, error)
}

// deliver is the ordinary Pod that starts the helper. A kubelet whose API server is down hears nothing, and after a reboot
// starts only static Pods. So whatever may have to undo a change must be a static Pod.
func deliver(args []string) error {
	if len(args) != 1 {
		return errors.New("deliver takes the helper's manifest")
	}
	node, manifest := disk(order.HostRoot), order.ManifestOf(order.HelperPod)
	// Another Order's helper may still be at work, and removes its own manifest last.
	for ; ; time.Sleep(glance) {
		switch earlier, err := node.read(manifest); {
		case err != nil:
			return err
		case earlier == nil || string(earlier.Content) == args[0]:
			return node.write(manifest, &order.File{Content: []byte(args[0]), Mode: 0o600})
		}
	}
}

// update is that static Pod.
func update(args []string) error {
	flags := flag.NewFlagSet("update", flag.ContinueOnError)
	id := flags.String("order", "", "The ID of the Order.")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *id == "" {
		return errors.New("--order is required")
	}
	node := disk(order.HostRoot)
	cluster, err := connectAsAdmin(node)
	if err != nil {
		return err
	}
	u := &updater{
		id: *id, disk: node, post: &post{id: *id, secrets: cluster.core.Secrets(systemNamespace)},
		pods:   &nodePods{disk: node, cluster: cluster, firstRuns: map[string]int{}},
		render: renderer{disk: node, scratch: "/", kubeadm: runKubeadm}.render,
	}
	return u.run(context.Background())
}

// run returns once the Order is over, and the node has nothing left of it.
func (u *updater) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go u.post.keepInTouch(ctx)

	j, err := u.resume()
	if j == nil && err == nil {
		j, err = u.prepare(ctx)
	}
	if j != nil && err == nil {
		err = u.finish(ctx, j)
	}
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	return u.leave()
}

// resume returns the journal of an update that was cut off, or nil.
func (u *updater) resume() (*journal, error) {
	j, err := u.disk.readJournal()
	if j == nil || j.Phase != order.Trying {
		return j, err
	}
	// Nobody has watched the new API server meanwhile.
	j.PastUndoing = j.PastUndoing || (j.OneWay && u.pods.started(j.Switch, order.APIServer))
	if time.Now().After(j.Deadline) && !j.PastUndoing {
		err = u.begin(j, order.Undoing)
	}
	return j, cmp.Or(err, u.disk.writeJournal(j))
}

// finish stores each phase before it reports that phase, or does any of its work.
func (u *updater) finish(ctx context.Context, j *journal) error {
	for !j.Phase.Final() {
		u.post.send(j.Report)
		if err := u.advance(ctx, j); err != nil {
			return err
		}
		if err := u.disk.writeJournal(j); err != nil {
			return err
		}
	}
	fmt.Println("The update ends as", j.Phase)
	return u.post.sendLast(ctx, j.Report)
}

// leave takes away the copies of the node's files, and then the helper itself.
func (u *updater) leave() error {
	if err := os.RemoveAll(u.disk.path(filepath.Dir(journalFile))); err != nil {
		return err
	}
	return u.disk.write(order.ManifestOf(order.HelperPod), nil)
}

// prepare changes nothing. It returns a journal that is either final, or stored and about to be tried. It returns none if
// there is nothing to report.
func (u *updater) prepare(ctx context.Context) (*journal, error) {
	ended := func(report order.Report) (*journal, error) { return &journal{Report: report}, ctx.Err() }
	letters, sealed := u.post.await(ctx, func(order.Letters) bool { return true })
	if phase := letters.Report.Phase; letters.ID != u.id || (phase != order.Unheard && phase != order.Prepared) {
		// The Order is withdrawn or over. Or its journal is lost, and then the manager must not be told that all is as it was.
		return nil, nil
	}
	o, made, err := u.open(ctx, sealed)
	if _, refused := errors.AsType[harmful](err); refused {
		return ended(order.Report{Phase: order.Undone, Problem: err.Error()})
	}
	if err != nil {
		return ended(order.Report{Phase: order.Unfit, Problem: order.Hide(err.Error(), o.Hidden)})
	}
	j := newJournal(o, made)
	u.post.send(order.Report{Phase: order.Prepared, RestartsEtcd: j.RestartsEtcd})

	letters, _ = u.post.await(ctx, func(l order.Letters) bool { return l.ID != u.id || l.Word != order.NoWord })
	if letters.ID != u.id || letters.Word != order.Go {
		return ended(order.Report{Phase: order.Undone})
	}
	if err := u.disk.stillHas(j.Changes); err != nil {
		return ended(order.Report{Phase: order.Unfit, Problem: err.Error()})
	}
	if err := u.begin(j, order.Trying); err != nil {
		return ended(order.Report{Phase: order.Unfit, Problem: err.Error()})
	}
	return j, u.disk.writeJournal(j)
}

func (u *updater) open(ctx context.Context, sealed []byte) (o order.Order, made rendering, _ error) {
	key, err := os.ReadFile(u.disk.path(order.ServiceAccountKey))
	if err == nil {
		o, err = order.Open(sealed, key, u.id)
	}
	if err == nil {
		made, err = u.render(ctx, o)
	}
	if err == nil {
		err = u.disk.canWrite(made.changes)
	}
	if err == nil {
		err = u.pods.canWatch(o.Node)
	}
	return o, made, err
}

// begin turns the journal to the new files in the phase Trying, and to the old ones in Undoing.
func (u *updater) begin(j *journal, phase order.Phase) (err error) {
	j.Phase, j.Deadline = phase, time.Now().Add(order.StartWithin)
	if phase == order.Undoing {
		j.Deadline = time.Now().Add(order.UndoWithin)
	}
	j.Switch, err = j.switchFor(phase)
	j.Switch.EarlierLogs = u.pods.logDirs()
	return err
}

// advance does the work of the journal's phase, and sets the next.
func (u *updater) advance(ctx context.Context, j *journal) error {
	switch j.Phase {
	case order.Trying:
		return u.try(ctx, j)
	case order.Ready:
		return u.awaitVerdict(ctx, j)
	case order.Undoing:
		return u.undo(ctx, j)
	case order.Unheard, order.Prepared, order.Unfit, order.Kept, order.Undone:
	}
	return fmt.Errorf("the journal has the phase %q", j.Phase)
}

func (u *updater) try(ctx context.Context, j *journal) error {
	served := func() error {
		if !j.OneWay || j.PastUndoing {
			return nil
		}
		j.PastUndoing = true
		u.post.send(j.Report)
		return u.disk.writeJournal(j)
	}
	failure := u.switchOver(ctx, j.Switch, j.Deadline, served)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case failure == nil:
		j.Phase, j.Problem, j.Deadline = order.Ready, "", time.Now().Add(order.ConfirmWithin)
		return nil
	}
	if j.Problem = order.Hide(failure.Error(), j.Hidden); j.PastUndoing {
		// What the new API server has written, the old one could not read. So the change stays, and may yet come up.
		j.Deadline = time.Now().Add(order.StartWithin)
		sleep(ctx, time.Second)
		// That includes the Pods whose turn never came, such as kube-vip.
		return u.disk.writeAll(j.Switch.Files)
	}
	return u.begin(j, order.Undoing)
}

func (u *updater) awaitVerdict(ctx context.Context, j *journal) error {
	for ; ctx.Err() == nil; sleep(ctx, glance/2) {
		letters, heard := u.post.last()
		ours := letters.ID == u.id
		switch {
		case ours && letters.Word == order.Keep && u.pods.allAnswer(ctx, j.Switch):
			j.Phase = order.Kept
			return nil
		case j.PastUndoing && heard && !ours:
			// Nobody is left to confirm it. The manager has given this Machine up, and replaces it.
			j.Phase = order.Kept
			return nil
		case j.PastUndoing:
		case (heard && !ours) || letters.Word == order.Undo || time.Now().After(j.Deadline):
			return u.begin(j, order.Undoing)
		}
	}
	return ctx.Err()
}

// undo ends as soon as the old Pods are Ready again.
// If they never are, it ends with the old files in place, which the manager can see for itself.
func (u *updater) undo(ctx context.Context, j *journal) error {
	// An old Pod that crashes gets all the time that there is, since there is nothing else to try.
	for u.switchOver(ctx, j.Switch, j.Deadline, func() error { return nil }) != nil && time.Now().Before(j.Deadline) && ctx.Err() == nil {
		sleep(ctx, time.Second)
	}
	if err := errors.Join(ctx.Err(), u.disk.writeAll(j.Switch.Files)); err != nil {
		return err
	}
	j.Phase = order.Undone
	return nil
}
