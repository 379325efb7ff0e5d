package lab

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// Change is a step in a Machine's life.
type Change string

// The steps that a Recorder notes, in the order in which they happen.
const (
	Created  Change = "created"
	Deleting Change = "deleting"
	Gone     Change = "gone"
)

// Event is one Change to one Machine.
type Event struct {
	Time         time.Time
	Change       Change
	Name         string
	Version      string
	ControlPlane bool
}

// History is what happened to a cluster's Machines since a Recorder started.
type History struct {
	// Events covers workers too, in the API server's order. The other fields cover only the control plane.
	Events []Event
	// Created and Deleted name the Machines that were created, and those whose deletion began, in order.
	Created, Deleted []string
	// Max is the most Machines that existed at once, deleting ones included.
	Max int
	// Min is the fewest Machines that existed at once, deleting ones excluded.
	Min int
}

// Recorder watches a cluster's Machines, so that it sees every state, however brief.
type Recorder struct {
	cluster *Cluster

	mu      sync.Mutex
	last    map[string]Event
	history History
}

// Record starts a Recorder, which runs until the context ends. Machines that already exist count, but make no events.
func (c *Cluster) Record(ctx context.Context) (*Recorder, error) {
	var list clusterv1.MachineList
	if err := c.home.Client.List(ctx, &list, c.selection()); err != nil {
		return nil, err
	}
	r := &Recorder{cluster: c, last: map[string]Event{}}
	for i := range list.Items {
		r.last[list.Items[i].Name] = stateOf(&list.Items[i])
	}
	r.history.Max, r.history.Min = r.count()
	go func() {
		// An API server can restart, or in a cluster that manages itself be replaced.
		for version, err := list.ResourceVersion, error(nil); ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			if version, err = r.follow(ctx, version); apierrors.IsResourceExpired(err) {
				version = r.catchUp(ctx, version)
			}
		}
	}()
	return r, nil
}

// follow consumes one watch, and returns where the next must resume.
func (r *Recorder) follow(ctx context.Context, version string) (string, error) {
	options := r.cluster.selection()
	options.Raw = &metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true}
	watcher, err := r.cluster.home.Client.Watch(ctx, &clusterv1.MachineList{}, options)
	if err != nil {
		return version, err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		machine, ok := event.Object.(*clusterv1.Machine)
		if !ok {
			return version, apierrors.FromObject(event.Object)
		}
		version = machine.ResourceVersion
		if event.Type == watch.Bookmark {
			continue
		}
		state := stateOf(machine)
		if event.Type == watch.Deleted {
			state.Change = Gone
		}
		r.note(state)
	}
	return version, ctx.Err()
}

// catchUp notes the present state, where a new API server has no record of how it came about. It returns where to resume.
func (r *Recorder) catchUp(ctx context.Context, version string) string {
	var list clusterv1.MachineList
	if r.cluster.home.Client.List(ctx, &list, r.cluster.selection()) != nil {
		return version
	}
	r.mu.Lock()
	known := maps.Clone(r.last)
	r.mu.Unlock()
	for name, state := range known {
		if !slices.Contains(Names(list.Items), name) {
			state.Time, state.Change = time.Now(), Gone
			r.note(state)
		}
	}
	for i := range list.Items {
		r.note(stateOf(&list.Items[i]))
	}
	return list.ResourceVersion
}

func stateOf(machine *clusterv1.Machine) Event {
	state := Event{Time: time.Now(), Change: Created, Name: machine.Name, Version: machine.Spec.Version, ControlPlane: isControlPlane(machine)}
	if !machine.DeletionTimestamp.IsZero() {
		state.Change = Deleting
	}
	return state
}

func (r *Recorder) note(event Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	previous := r.last[event.Name].Change
	if previous == event.Change {
		return
	}
	r.last[event.Name] = event
	h := &r.history
	h.Events = append(h.Events, event)
	switch {
	case !event.ControlPlane:
	case event.Change == Created:
		h.Created = append(h.Created, event.Name)
	case previous != Deleting:
		h.Deleted = append(h.Deleted, event.Name)
	}
	all, staying := r.count()
	h.Max, h.Min = max(h.Max, all), min(h.Min, staying)
}

func (r *Recorder) count() (all, staying int) {
	for _, state := range r.last {
		if state.ControlPlane && state.Change != Gone {
			all++
		}
		if state.ControlPlane && state.Change == Created {
			staying++
		}
	}
	return all, staying
}

// History returns what has happened so far, once the watch has caught up with the API server.
func (r *Recorder) History(ctx context.Context) (History, error) {
	var history History
	err := r.cluster.waitFor(ctx, "be recorded", func(ctx context.Context) error {
		var list clusterv1.MachineList
		if err := r.cluster.home.Client.List(ctx, &list, r.cluster.selection()); err != nil {
			return err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		history = r.history
		history.Events, history.Created, history.Deleted = slices.Clone(history.Events), slices.Clone(history.Created), slices.Clone(history.Deleted)
		if !r.agreesWith(list.Items) {
			return errors.New("the watch is behind")
		}
		return nil
	})
	return history, err
}

func (r *Recorder) agreesWith(machines []clusterv1.Machine) bool {
	live, seen := map[string]Change{}, map[string]Change{}
	for i := range machines {
		live[machines[i].Name] = stateOf(&machines[i]).Change
	}
	for name, state := range r.last {
		if state.Change != Gone {
			seen[name] = state.Change
		}
	}
	return maps.Equal(live, seen)
}
