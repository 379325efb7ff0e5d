package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const bootIDFile = "/proc/sys/kernel/random/boot_id"

// stopAPIServer removes the API server's static Pod, which the kubelet then stops gracefully.
func stopAPIServer(args []string) error {
	flags := flag.NewFlagSet("stop-apiserver", flag.ContinueOnError)
	manifests := flags.String("manifests", "", "The kubelet's directory of static Pods.")
	wanted := flags.String("boot-id", "", "The boot of the node that is leaving.")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *manifests == "" {
		return errors.New("--manifests is required")
	}
	// A Pod is bound to a Node's name, and a later Machine can get that same name.
	bootID, err := os.ReadFile(bootIDFile)
	if err != nil {
		return err
	}
	if strings.TrimSpace(string(bootID)) != *wanted {
		return errors.New("--boot-id is that of another boot or another host, so the API server is left running")
	}
	ctx, cancel := context.WithTimeout(context.Background(), addressPatience)
	defer cancel()
	if err := stopKubeVIP(ctx, *manifests, hasAddress); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(*manifests, "kube-apiserver.yaml")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	fmt.Println("The API server's manifest is gone, so the kubelet stops it.")
	return nil
}

// kube-vip reaches the cluster through its own node's API server. Without that server it keeps the cluster's address until its
// lease has run out, and every client fails meanwhile. Told to stop, it gives up the lease and the address at once. So it goes first.

// addressPatience allows for the kubelet to see that a manifest is gone, and for the Pod's usual time to end.
const addressPatience = 45 * time.Second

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
		// What cannot be read as a Pod is none to the kubelet either.
		pod, err := readStaticPod(path)
		if err != nil || pod.floatingAddress() == "" {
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
