package lab

import (
	"context"

	"github.com/keelson/keelson/test/lab/tools"
)

// programs are the paths of what a lab runs. A field is empty where the lab's options do not need it.
type programs struct {
	clusterAPI, clusterAPITest tools.Module

	// kubernetes maps a version to the directory of its programs.
	kubernetes map[string]string

	etcd, core, bootstrap, inMemory, labnode, nodeHelper, cloudInit, controller string
}

func preparePrograms(ctx context.Context, box *tools.Toolbox, options Options) (p programs, err error) {
	versions := []string{NewVersion}
	if options.Nodes == Kubeadm {
		if versions = append(versions, OldVersion); options.Supported {
			versions = append(versions, PreviousVersion, LatestVersion)
		}
		if p.cloudInit, err = box.CloudInit(ctx); err != nil {
			return p, err
		}
		if p.labnode, err = box.BuildLocal(ctx, "test", "lab/cmd/labnode"); err != nil {
			return p, err
		}
		if p.nodeHelper, err = box.BuildLocal(ctx, ".", "controlplane/cmd/keelson-node"); err != nil {
			return p, err
		}
	}
	p.kubernetes = map[string]string{}
	for _, version := range versions {
		if p.kubernetes[version], err = box.Kubernetes(ctx, version); err != nil {
			return p, err
		}
	}
	etcd, err := box.Module(ctx, "go.etcd.io/etcd/server/v3")
	if err != nil {
		return p, err
	}
	if p.etcd, err = box.BuildPinned(ctx, etcd, ".", "etcd", "etcd"); err != nil {
		return p, err
	}
	if p.clusterAPI, err = box.Module(ctx, "sigs.k8s.io/cluster-api"); err != nil {
		return p, err
	}
	if p.core, err = box.BuildPinned(ctx, p.clusterAPI, "core", "core", "manager"); err != nil {
		return p, err
	}
	if p.bootstrap, err = box.BuildPinned(ctx, p.clusterAPI, "bootstrap/kubeadm", "bootstrap", "manager"); err != nil {
		return p, err
	}
	if options.Nodes == Simulated {
		if p.clusterAPITest, err = box.Module(ctx, "sigs.k8s.io/cluster-api/test"); err != nil {
			return p, err
		}
		if p.inMemory, err = box.BuildPinned(ctx, p.clusterAPITest, "infrastructure/docker", "in-memory", "manager"); err != nil {
			return p, err
		}
	}
	p.controller, err = buildController(ctx, box, p.clusterAPI, options.Controller)
	return p, err
}

// buildController names each program "manager", because that name becomes the field manager of their patches.
func buildController(ctx context.Context, box *tools.Toolbox, clusterAPI tools.Module, controller Controller) (string, error) {
	if controller == Upstream {
		return box.BuildPinned(ctx, clusterAPI, "controlplane/kubeadm", "upstream", "manager")
	}
	if controller == Released {
		program, _, err := box.Release(ctx)
		return program, err
	}
	return box.BuildLocal(ctx, ".", "controlplane/cmd/manager", raceFlags()...)
}
