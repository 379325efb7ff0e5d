// Command labnode is process 1 of each real node, and under other names its systemctl, pause and etcd.
package main

import (
	"fmt"
	"os"

	"github.com/keelson/keelson/test/lab/guest"
)

func main() {
	if err := guest.Main(os.Args); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
