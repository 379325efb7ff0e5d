package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/keelson/keelson/internal/inplace/order"
)

// pods is what the helper sees of the node's static Pods, and the little that it does to them apart from their manifests.
type pods interface {
	// canWatch fails if the other methods would not work on this node.
	canWatch(node string) error
	logDirs() []string
	// started reports whether one of kubeadm's Pods has started anew in a switchover.
	started(s switchover, component string) bool
	// look tells how far a Pod of a switchover has come. Its error has the last words of a Pod that keeps failing.
	look(ctx context.Context, s switchover, pod staticPod) (progress, error)
	lastWords(s switchover, pod staticPod) string
	allAnswer(ctx context.Context, s switchover) bool
	// giveUpAddress stops each kube-vip, so that the cluster's address moves before the API server behind it stops.
	giveUpAddress(ctx context.Context) error
	// endAPIServer takes the API server's manifest away, and returns once that server has ended.
	endAPIServer(ctx context.Context, fullGrace bool) error
}

// progress is how far a new Pod has come.
type progress int

const (
	notStarted progress = iota
	running
	// serving has answered its probe, if only to say that it is not ready.
	serving
	healthy
	// proven is seen through the cluster's API to be Ready, and to stay so.
	proven
)

// stages are the manifests that are put in place together. Each stage needs the one before it.
func (s switchover) stages() [][]string {
	etcd, server := order.ManifestOf(order.Etcd), order.ManifestOf(order.APIServer)
	stages := make([][]string, 3)
	for _, file := range slices.Sorted(maps.Keys(s.Files)) {
		switch {
		case file == etcd:
			stages[0] = append(stages[0], file)
		case file == server:
			stages[1] = append(stages[1], file)
		case order.IsManifest(file):
			stages[2] = append(stages[2], file)
		}
	}
	return stages
}

// pod returns the Pod that a manifest is to have, or false if it is to be removed.
func (s switchover) pod(manifest string) (staticPod, bool) {
	if s.Files[manifest] == nil {
		return staticPod{}, false
	}
	pod, err := parseStaticPod(s.Files[manifest].Content)
	return pod, err == nil
}

// awaitsItsStage is false for an owner's Pod other than kube-vip, since the API server may need that, as it does a KMS plugin.
func (s switchover) awaitsItsStage(file string) bool {
	if !order.IsManifest(file) {
		return false
	}
	pod, _ := s.pod(file)
	return slices.Contains(order.Components, pod.Name) || pod.floatingAddress() != ""
}

// switchOver brings the node to the files of a switchover, and returns once their Pods are proven. It can be run again from any point.
// It calls served whenever the new API server is seen to answer.
func (u *updater) switchOver(ctx context.Context, s switchover, deadline time.Time, served func() error) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if err := u.makeWay(ctx, s); err != nil {
		return err
	}
	// A file that is to go stays until no Pod needs it any more.
	first := maps.Clone(s.Files)
	maps.DeleteFunc(first, func(file string, to *order.File) bool { return to == nil || s.awaitsItsStage(file) })
	if err := u.disk.writeAll(first); err != nil {
		return err
	}
	for _, stage := range s.stages() {
		for _, manifest := range stage {
			if err := u.disk.write(manifest, s.Files[manifest]); err != nil {
				return err
			}
		}
		if err := u.awaitPods(ctx, s, stage, healthy, served); err != nil {
			return err
		}
	}
	// Only now is the cluster's API sure to be there, since a single node's kube-vip comes last.
	if err := u.awaitPods(ctx, s, slices.Concat(s.stages()...), proven, served); err != nil {
		return err
	}
	return u.disk.writeAll(s.Files)
}

// makeWay stops an API server that is to be replaced, so that it runs neither with the new files nor without its etcd.
func (u *updater) makeWay(ctx context.Context, s switchover) error {
	manifest := order.ManifestOf(order.APIServer)
	to, restarts := s.Files[manifest]
	if have, _ := u.disk.read(manifest); !restarts || sameFile(have, to) {
		return nil
	}
	if err := u.pods.giveUpAddress(ctx); err != nil {
		return err
	}
	return u.pods.endAPIServer(ctx, s.FullGrace)
}

// awaitPods returns once the Pod of each manifest has come so far, or one is seen to fail.
func (u *updater) awaitPods(ctx context.Context, s switchover, manifests []string, wanted progress, served func() error) error {
	for ; ; sleep(ctx, glance) {
		behind, err := u.podsBehind(ctx, s, manifests, wanted, served)
		switch {
		case err != nil || len(behind) == 0:
			return err
		case ctx.Err() != nil:
			return fmt.Errorf("%s did not become Ready in time%s", behind[0].Name, u.pods.lastWords(s, behind[0]))
		}
	}
}

// podsBehind looks once, and returns the Pods that have yet to come so far.
func (u *updater) podsBehind(
	ctx context.Context, s switchover, manifests []string, wanted progress, served func() error,
) ([]staticPod, error) {
	var behind []staticPod
	for _, manifest := range manifests {
		pod, exists := s.pod(manifest)
		if !exists {
			continue
		}
		reached, err := u.pods.look(ctx, s, pod)
		if manifest == order.ManifestOf(order.APIServer) && reached >= serving {
			err = errors.Join(err, served())
		}
		if err != nil {
			return nil, err
		}
		if reached < wanted {
			behind = append(behind, pod)
		}
	}
	return behind, nil
}
