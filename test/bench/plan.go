package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
)

// plan times kubectl keelson plan on edits of a class that replace every Machine of a large fleet.
func (b bench) plan(ctx context.Context) error {
	const limitSeconds = 15
	build := exec.CommandContext(ctx, "go", "build", "-o", b.Dir+"/", "./controlplane/cmd/kubectl-keelson")
	build.Dir = b.RepoDir()
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building the plugin: %w: %s", err, out)
	}
	class, err := b.newClassFleet(ctx)
	if err != nil {
		return err
	}

	printHeading(fmt.Sprintf("plan on a class of %d control planes of %d", b.large, b.replicas), "Edit", "Wall time, s", "The plugin's CPU, s", "The lab's CPU, s", "Target")
	for _, edit := range []struct {
		name string
		make func() error
	}{
		{"A new control-plane template", func() error {
			class.ControlPlane.Name, class.ControlPlane.Spec.Template.Spec.KubeadmConfigSpec.PreKubeadmCommands = "edited", []string{"edited"}
			return nil
		}},
		{"And a new machine template", func() error {
			class.Machine.SetName("edited")
			return unstructured.SetNestedField(class.Machine.Object, "7s", "spec", "template", "spec", "backend", "inMemory", "vm", "provisioning", "startupDuration")
		}},
	} {
		if err := edit.make(); err != nil {
			return err
		}
		var wall, plugin, servers sample
		for range b.runs {
			c, err := b.planOnce(ctx, class.Objects())
			if err != nil {
				return err
			}
			wall, plugin, servers = append(wall, c.wall), append(plugin, c.pluginCPU), append(servers, c.labCPU)
		}
		printRow(edit.name, wall.String(), plugin.String(), servers.String(), verdict(fmt.Sprint("under ", limitSeconds), wall.median() < limitSeconds))
	}
	return nil
}

// newClassFleet returns a class whose clusters have settled.
func (b bench) newClassFleet(ctx context.Context) (*lab.Class, error) {
	class := b.NewClass("default", "standard")
	class.ClusterClass.SetGroupVersionKind(clusterv1.GroupVersion.WithKind("ClusterClass"))
	watched, err := b.watch(ctx, b.RESTConfig, cache.Options{})
	if err := errors.Join(err, class.Create(ctx)); err != nil {
		return nil, err
	}
	say("creating %d clusters of %d from a class", b.large, b.replicas)
	for i := range b.large {
		if _, err := class.CreateCluster(ctx, lab.TopologySpec{Name: fmt.Sprint("class-", i), Replicas: b.replicas}); err != nil {
			return nil, err
		}
	}
	if err := b.await(ctx, 5*time.Minute+time.Duration(b.large)*20*time.Second, func() error {
		var list controlplanev1.KubeadmControlPlaneList
		err, ready := watched.List(ctx, &list), 0
		for i := range list.Items {
			if ptr.Deref(list.Items[i].Status.ReadyReplicas, 0) == b.replicas {
				ready++
			}
		}
		if ready < b.large {
			return errors.Join(fmt.Errorf("%d of %d control planes are ready", ready, b.large), err)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	log, err := b.FollowWrites()
	if err == nil {
		_, err = b.awaitQuiet(ctx, log)
	}
	return class, err
}

// planCost is what one run of the plugin took, in seconds.
type planCost struct{ wall, pluginCPU, labCPU float64 }

// planOnce fails unless the plan replaces every Machine and shows its progress.
func (b bench) planOnce(ctx context.Context, objects []client.Object) (planCost, error) {
	var manifest, stdout, stderr bytes.Buffer
	for _, object := range objects {
		if err := json.NewEncoder(&manifest).Encode(object); err != nil {
			return planCost{}, err
		}
	}
	cmd := exec.CommandContext(ctx, filepath.Join(b.Dir, "kubectl-keelson"), "plan", "-f", "-")
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), "KUBECONFIG="+b.Kubeconfig), &manifest, &stdout, &stderr
	before, beforeErr := b.spent()
	start := time.Now()
	runErr := cmd.Run()
	wall := time.Since(start)
	after, afterErr := b.spent()
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return planCost{}, err
	}
	total := fmt.Sprintf("%d Machines would be replaced in %d control planes", b.large*int(b.replicas), b.large)
	if !strings.Contains(stdout.String(), total) || !strings.Contains(stderr.String(), fmt.Sprintf("Planned %d of %[1]d", b.large)) {
		return planCost{}, errors.Join(fmt.Errorf("the plan lacks its progress, or %q:\n%s%s", total, &stdout, &stderr), runErr)
	}
	sum := func(c cost) float64 { return c.controllerCPU + c.serverCPU + c.otherCPU }
	return planCost{wall.Seconds(), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), sum(after) - sum(before)}, nil
}
