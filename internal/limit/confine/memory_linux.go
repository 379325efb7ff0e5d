//go:build !cgo

package confine

import (
	"fmt"
	"os"
	"syscall"
)

// capMemory has the kernel refuse this process much more address space than it has now. The watcher alone is not enough, since
// one huge allocation can be written to before the watcher next runs.
func capMemory() error {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var pages uint64
	if _, err := fmt.Sscan(string(statm), &pages); err != nil {
		return err
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_AS, &limit); err != nil {
		return err
	}
	// The runtime needs some room beside the heap, to keep track of it.
	const bookkeeping = mostMemory / 4
	limit.Cur = min(limit.Cur, pages*uint64(os.Getpagesize())+mostMemory+bookkeeping)
	return syscall.Setrlimit(syscall.RLIMIT_AS, &limit)
}
