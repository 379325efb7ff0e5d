package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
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
