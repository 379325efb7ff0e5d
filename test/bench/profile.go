package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// profile takes the controller's CPU profile for the next half minute, and then its heap's, if profiles were asked for.
func (b bench) profile(ctx context.Context) error {
	if b.profiles == "" {
		return nil
	}
	prefix := fmt.Sprintf("%s-%s-", b.Controller(), time.Now().Format("150405"))
	save := func(name, query string) error {
		return fetch(ctx, http.DefaultClient, "http://"+b.ProfilerAddress()+"/debug/pprof/"+query, func(body io.Reader) error {
			data, err := io.ReadAll(body)
			return errors.Join(err, os.WriteFile(filepath.Join(b.profiles, prefix+name), data, 0o600))
		})
	}
	return errors.Join(os.MkdirAll(b.profiles, 0o750), save("cpu.pprof", "profile?seconds=30"), save("heap.pprof", "heap"))
}
