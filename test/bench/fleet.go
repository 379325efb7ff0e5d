package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/blang/semver/v4"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
)

// fleet is a set of simulated clusters in one namespace.
type fleet struct {
	bench
	clusters []*lab.Cluster
	// version is the last that was asked for.
	version semver.Version
	// watched spares the API server a poll of every control plane.
	watched client.Reader
	// refusals counts the version edits that were refused, all of them sound.
	refusals atomic.Int64
}

func (b bench) newFleet(ctx context.Context, size int) (*fleet, error) {
	watched, err := b.watch(ctx, b.RESTConfig, cache.Options{})
	if err != nil {
		return nil, err
	}
	f := &fleet{bench: b, version: semver.Version{Major: 1, Minor: 30}, watched: watched}
	return f, f.growTo(ctx, size)
}

// watch returns a running cache of a cluster.
func (b bench) watch(ctx context.Context, config *rest.Config, options cache.Options) (cache.Cache, error) {
	options.Scheme, options.DefaultUnsafeDisableDeepCopy = b.Client.Scheme(), new(true)
	watched, err := cache.New(config, options)
	if err != nil {
		return nil, err
	}
	go func() { _ = watched.Start(ctx) }() // It fails only if it is started twice.
	watched.WaitForCacheSync(ctx)
	return watched, ctx.Err()
}

func (f *fleet) growTo(ctx context.Context, size int) error {
	say("growing the fleet to %d control planes of %d", size, f.replicas)
	for len(f.clusters) < size {
		cluster, err := f.CreateCluster(ctx, lab.ClusterSpec{
			Name: fmt.Sprintf("fleet-%d-%d", f.version.Minor, len(f.clusters)), Replicas: f.replicas, Version: f.tag(),
			Labels: map[string]string{stageLabel: stages[len(f.clusters)%len(stages)]},
		})
		if err != nil {
			return err
		}
		f.clusters = append(f.clusters, cluster)
	}
	return f.awaitSettled(ctx, f.clusters)
}

func (f *fleet) tag() string { return "v" + f.version.String() }

func (f *fleet) awaitSettled(ctx context.Context, clusters []*lab.Cluster) error {
	return f.await(ctx, 5*time.Minute+time.Duration(len(clusters))*20*time.Second, func() error { return f.settled(ctx, clusters) })
}

// settled goes by the status, which is what a fleet's owner sees.
func (f *fleet) settled(ctx context.Context, clusters []*lab.Cluster) error {
	want := []clusterv1.StatusVersion{{Version: f.tag(), Replicas: f.replicas}}
	for _, cluster := range clusters {
		kcp := &controlplanev1.KubeadmControlPlane{}
		if err := f.watched.Get(ctx, cluster.Key(), kcp); err != nil {
			return err
		}
		if s := kcp.Status; !slices.Equal(s.Versions, want) || ptr.Deref(s.UpToDateReplicas, 0) != f.replicas || ptr.Deref(s.ReadyReplicas, 0) != f.replicas {
			return fmt.Errorf("%s has not settled at %s: it runs %v", cluster.Name, f.tag(), s.Versions)
		}
	}
	return nil
}

const editsAtOnce = 25

func inParallel(clusters []*lab.Cluster, do func(*lab.Cluster) error) error {
	var group errgroup.Group
	group.SetLimit(editsAtOnce)
	for _, cluster := range clusters {
		group.Go(func() error { return do(cluster) })
	}
	return group.Wait()
}

func (f *fleet) askForVersion(ctx context.Context, clusters []*lab.Cluster) error {
	return inParallel(clusters, func(cluster *lab.Cluster) error {
		return lab.Insist(func() error {
			err := cluster.Patch(ctx, func(kcp *controlplanev1.KubeadmControlPlane) { kcp.Spec.Version = f.tag() })
			if err != nil {
				f.refusals.Add(1)
				say("the edit of %s was refused: %v", cluster.Name, err)
			}
			return err
		})
	})
}

// upgrade moves clusters to the fleet's version, all at once.
func (f *fleet) upgrade(ctx context.Context, clusters []*lab.Cluster) (cost, error) {
	var c cost
	err := f.profiled(ctx, func() (err error) {
		c, err = f.measure(ctx, func() error {
			if err := f.askForVersion(ctx, clusters); err != nil {
				return err
			}
			return f.awaitSettled(ctx, clusters)
		})
		return err
	})
	if err != nil {
		return c, err
	}
	say("%s took %d control planes to %s in %.1f s, with %.0f passes, %d writes, %.1f s of CPU (API server: %.1f s) and %.0f MiB",
		f.Controller(), len(clusters), f.tag(), c.wall.Seconds(), c.passes, len(c.writes), c.controllerCPU, c.serverCPU, c.peakMiB)
	// A status that claimed too much must not pass for speed.
	if err := inParallel(clusters, func(cluster *lab.Cluster) error { return cluster.Settled(ctx) }); err != nil {
		return c, fmt.Errorf("the status said that the upgrade was done, but: %w", err)
	}
	return c, nil
}
