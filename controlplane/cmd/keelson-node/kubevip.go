package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"sigs.k8s.io/yaml"
)

// kube-vip reaches the cluster through its own node's API server. Without that server it keeps the cluster's address until its
// lease has run out, and every client fails meanwhile. Told to stop, it gives up the lease and the address at once. So it goes first.

// addressPatience allows for the kubelet to see that a manifest is gone, and for the Pod's usual time to end.
const addressPatience = 45 * time.Second

// staticPod is the part of a manifest that this program reads.
type staticPod struct {
	Spec struct{ Containers []container }
}

type container struct {
	Command, Args []string
	Env           []struct{ Name, Value string }
	VolumeMounts  []struct{ Name, MountPath string }
}

// floatingAddress returns the control plane's address if the Pod is a kube-vip that holds it, or else "". It may be a DNS name.
func (p staticPod) floatingAddress() string {
	for _, container := range p.Spec.Containers {
		settings := map[string]string{}
		for _, variable := range container.Env {
			settings[variable.Name] = variable.Value
		}
		if holds, _ := strconv.ParseBool(settings["cp_enable"]); holds {
			return cmp.Or(settings["address"], settings["vip_address"])
		}
	}
	return ""
}

// stopKubeVIP takes away the manifest of each kube-vip, and waits until the node no longer has its address or the context ends.
func stopKubeVIP(ctx context.Context, manifests string, nodeHas func(ctx context.Context, address string) bool) error {
	entries, err := os.ReadDir(manifests)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(manifests, entry.Name())
		var pod staticPod
		// What cannot be read as a Pod is none to the kubelet either.
		if content, err := os.ReadFile(path); err != nil || yaml.Unmarshal(content, &pod) != nil || pod.floatingAddress() == "" {
			continue
		}
		if err := os.Remove(path); err != nil {
			return err
		}
		fmt.Println("kube-vip's manifest is gone, so it hands the cluster's address to another node.")
		for ctx.Err() == nil && nodeHas(ctx, pod.floatingAddress()) {
			time.Sleep(100 * time.Millisecond)
		}
	}
	return nil
}

// hasAddress reports whether one of the node's interfaces has an address. One that cannot be looked up counts as held.
func hasAddress(ctx context.Context, address string) bool {
	floating, lookupErr := net.DefaultResolver.LookupIP(ctx, "ip", address)
	own, err := net.InterfaceAddrs()
	return lookupErr != nil || err != nil || slices.ContainsFunc(own, func(a net.Addr) bool {
		network, isIP := a.(*net.IPNet)
		return isIP && slices.ContainsFunc(floating, network.IP.Equal)
	})
}
