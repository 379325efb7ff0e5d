// Command keelson-node is the only program that Keelson runs on a workload cluster's nodes.
// docs/security.md says when, and with which rights.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/keelson/keelson/internal/cli/buildinfo"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "keelson-node:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 0:
	case args[0] == "stop-apiserver":
		return stopAPIServer(args[1:])
	case args[0] == "restore":
		return restore(args[1:])
	case args[0] == "await-restore":
		return awaitRestore(args[1:])
	case args[0] == "deliver":
		return deliver(args[1:])
	case args[0] == "update":
		return update(args[1:])
	case args[0] == "--version":
		fmt.Println("keelson-node", buildinfo.Version())
		return nil
	}
	return errors.New("the first argument must be stop-apiserver, restore, await-restore, deliver, update or --version")
}
