//go:build linux

package main

import (
	"context"
	"slices"

	"github.com/keelson/keelson/test/components/probe"
)

var kubeadmCommands = []string{"init", "join"}

// phaseCandidates has every phase that some kubeadm lists for some command. Another may hide it and still take it.
type phaseCandidates []string

func listedPhases(ctx context.Context, find finder) (phaseCandidates, error) {
	var all []string
	for _, release := range kubernetesReleases {
		path, err := find(probe.Kubeadm, release)
		if err != nil {
			return nil, err
		}
		for _, command := range kubeadmCommands {
			phases, err := probe.Program(path).ListedPhases(ctx, command)
			if err != nil {
				return nil, err
			}
			all = append(all, phases...)
		}
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

// askKubeadm returns the phases that a kubeadm takes, and the minor of its etcd.
func (candidates phaseCandidates) askKubeadm(ctx context.Context, kubeadm probe.Program, release string) (map[name]string, error) {
	etcd, err := kubeadm.DefaultEtcd(ctx, release)
	if err != nil {
		return nil, err
	}
	names := map[name]string{{"image", "etcd"}: etcd}
	for _, command := range kubeadmCommands {
		phases, err := kubeadm.KnownPhases(ctx, release, command, candidates)
		if err != nil {
			return nil, err
		}
		for _, phase := range phases {
			names[name{command + "-phase", phase}] = ""
		}
	}
	return names, nil
}
