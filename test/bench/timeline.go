package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
)

// stage is a point in a Machine's life. A static Pod's readiness is a stage that has the component's name.
type stage string

const (
	created   stage = "created"
	nodeReady stage = "Node Ready"
	deleting  stage = "deleting"
	drained   stage = "drained"
	released  stage = "released"
	gone      stage = "gone"
)

// readiness is what a new Machine must have reached before the next step.
var readiness = []stage{nodeReady, "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}

// milestone is when a watch first showed a Machine at a stage. In the lab, a Node has its Machine's name.
type milestone struct {
	at      time.Time
	machine string
	stage   stage
}

// timeline is in order of time.
type timeline []milestone

func (t timeline) find(machine string, s stage) (milestone, bool) {
	if i := slices.IndexFunc(t, func(m milestone) bool { return m.machine == machine && m.stage == s }); i >= 0 {
		return t[i], true
	}
	return milestone{}, false
}

// stepWait adds up the time from each moment at which a rollout could go on to its next create or delete: the edit,
// the new Machine's readiness, or the old one's end. A step that did not wait for the watches counts as no wait.
func (t timeline) stepWait(edited time.Time) (total time.Duration, err error) {
	ready := edited
	for _, m := range t {
		switch {
		case m.at.Before(edited):
		case m.stage == gone:
			ready = m.at
		case m.stage == deleting:
			total += max(0, m.at.Sub(ready))
		case m.stage == created:
			total += max(0, m.at.Sub(ready))
			for _, s := range readiness {
				reached, ok := t.find(m.machine, s)
				if !ok {
					return 0, fmt.Errorf("no watch showed %s of %s", s, m.machine)
				}
				if reached.at.After(ready) {
					ready = reached.at
				}
			}
		}
	}
	return total, nil
}

// hookWait adds up the time for which drained Machines waited for the controller to let them go.
func (t timeline) hookWait() (total time.Duration) {
	for _, m := range t {
		if since, ok := t.find(m.machine, drained); ok && m.stage == released {
			total += max(0, m.at.Sub(since.at))
		}
	}
	return total
}

// leaving reports whether a Machine was between its drain and its end at any time in a span.
func (t timeline) leaving(from, to time.Time) bool {
	return slices.ContainsFunc(t, func(m milestone) bool {
		end, ok := t.find(m.machine, gone)
		return ok && m.stage == drained && m.at.Before(to) && end.at.After(from)
	})
}

// chronicler builds a timeline from watches.
type chronicler struct {
	mu       sync.Mutex
	timeline timeline
}

// chronicle watches a cluster until the context ends.
func (b bench) chronicle(ctx context.Context, cluster *lab.Cluster) (*chronicler, error) {
	config, err := cluster.WorkloadRESTConfig(ctx)
	if err != nil {
		return nil, err
	}
	config.Timeout = 0
	management, managementErr := b.watch(ctx, b.RESTConfig, cache.Options{})
	workload, workloadErr := b.watch(ctx, config, cache.Options{})
	if err := errors.Join(managementErr, workloadErr); err != nil {
		return nil, err
	}
	c := &chronicler{}
	return c, errors.Join(
		follow(ctx, management, &clusterv1.Machine{}, c.seeMachine, func(m *clusterv1.Machine) { c.note(m.Name, gone, true) }),
		follow(ctx, workload, &corev1.Node{}, c.seeNode, func(*corev1.Node) {}),
		follow(ctx, workload, &corev1.Pod{}, c.seePod, func(*corev1.Pod) {}),
	)
}

// follow returns once what exists already has been seen.
func follow[T client.Object](ctx context.Context, watched cache.Cache, kind T, see, lose func(T)) error {
	informer, err := watched.GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	pass := func(to func(T), object any) {
		if typed, ok := object.(T); ok {
			to(typed)
		}
	}
	handler, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { pass(see, object) },
		UpdateFunc: func(_, object any) { pass(see, object) },
		DeleteFunc: func(object any) { pass(lose, object) },
	})
	if err != nil {
		return err
	}
	toolscache.WaitForCacheSync(ctx.Done(), handler.HasSynced)
	return ctx.Err()
}

func (c *chronicler) seeMachine(m *clusterv1.Machine) {
	leaving := !m.DeletionTimestamp.IsZero()
	c.note(m.Name, created, true)
	c.note(m.Name, deleting, leaving)
	c.note(m.Name, drained, conditions.GetReason(m, clusterv1.MachineDeletingCondition) == clusterv1.MachineDeletingWaitingForPreTerminateHookReason)
	c.note(m.Name, released, leaving && !metav1.HasAnnotation(m.ObjectMeta, controlplanev1.PreTerminateHookCleanupAnnotation))
}

func (c *chronicler) seeNode(node *corev1.Node) {
	c.note(node.Name, nodeReady, slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}))
}

func (c *chronicler) seePod(pod *corev1.Pod) {
	c.note(pod.Spec.NodeName, stage(strings.TrimSuffix(pod.Name, "-"+pod.Spec.NodeName)), slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	}))
}

func (c *chronicler) note(machine string, s stage, reached bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.timeline.find(machine, s); reached && !known {
		c.timeline = append(c.timeline, milestone{time.Now(), machine, s})
	}
}

func (c *chronicler) sofar() timeline {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.timeline)
}
