// Command lab runs Keelson's lab for a person: "up" leaves a cluster running, and "demo" tells Keelson's story on one.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/keelson/keelson/test/lab"
)

const usage = `Usage:
  lab up   [--nodes=simulated|kubeadm] [--controller=keelson|upstream] [-- MANAGER FLAGS]
  lab demo [--nodes=simulated|kubeadm]
`

func main() {
	options, command, err := parse(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print(usage)
		return
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "lab: %v\n%s", err, usage)
		os.Exit(2)
	}
	os.Exit(lab.Run(options, command))
}

func parse(args []string) (options lab.Options, command func(context.Context, *lab.Lab) error, err error) {
	if len(args) == 0 {
		return options, nil, errors.New("name a command")
	}
	flags := flag.NewFlagSet(args[0], flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar((*string)(&options.Nodes), "nodes", string(lab.Simulated), "")
	switch args[0] {
	case "up":
		command = up
		flags.StringVar((*string)(&options.Controller), "controller", "", "")
	case "demo":
		command, options.Controller = demo, lab.Keelson
	case "help", "-h", "--help":
		return options, nil, flag.ErrHelp
	default:
		return options, nil, fmt.Errorf("unknown command %q", args[0])
	}
	if err := flags.Parse(args[1:]); err != nil {
		return options, nil, err
	}
	if options.Nodes == lab.None {
		return options, nil, fmt.Errorf("a cluster needs machines: use --nodes=%s or --nodes=%s", lab.Simulated, lab.Kubeadm)
	}
	if options.ManagerArgs = flags.Args(); flags.NArg() > 0 && !strings.HasPrefix(flags.Arg(0), "-") {
		return options, nil, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	return options, command, nil
}
