package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// profiled does some work. If profiles were asked for, it takes the controller's CPU profile throughout, and its heap's at the end.
// A CPU profile's length must be named in advance, so there are several, which go tool pprof adds up.
func (b bench) profiled(ctx context.Context, work func() error) error {
	if b.profiles == "" {
		return work()
	}
	if err := os.MkdirAll(b.profiles, 0o750); err != nil {
		return err
	}
	prefix := fmt.Sprintf("%s-%s-", b.Controller(), time.Now().Format("150405"))
	save := func(name, query string) error {
		return fetch(ctx, http.DefaultClient, "http://"+b.ProfilerAddress()+"/debug/pprof/"+query, func(body io.Reader) error {
			data, err := io.ReadAll(body)
			return errors.Join(err, os.WriteFile(filepath.Join(b.profiles, prefix+name), data, 0o600))
		})
	}
	var done atomic.Bool
	var profiling errgroup.Group
	profiling.Go(func() (err error) {
		for n := 0; err == nil && !done.Load(); n++ {
			err = save(fmt.Sprintf("cpu-%03d.pprof", n), "profile?seconds=10")
		}
		return err
	})
	err := work()
	done.Store(true)
	return errors.Join(err, profiling.Wait(), save("heap.pprof", "heap"))
}
