// Package tools finds, installs or builds the programs that the lab runs, and caches them by version.
package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Toolbox hands out programs from a cache directory, which it fills on demand.
type Toolbox struct {
	// CacheDir holds everything that was installed or built.
	CacheDir string
	// RepoDir is the root of Keelson's source tree.
	RepoDir string
	// ReleaseURL is the root of the Kubernetes release downloads.
	ReleaseURL string
	// Progress is told about slow steps.
	Progress *log.Logger
}

// New returns a Toolbox for the source tree around the working directory. It caches
// in $KEELSON_LAB_CACHE, or else under the user's cache directory.
func New(progress io.Writer) (*Toolbox, error) {
	repo, err := findRepo()
	if err != nil {
		return nil, err
	}
	cache := os.Getenv("KEELSON_LAB_CACHE")
	if cache == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("%w; set KEELSON_LAB_CACHE to a directory for the lab's tools", err)
		}
		cache = filepath.Join(base, "keelson-lab")
	}
	if cache, err = filepath.Abs(cache); err != nil {
		return nil, err
	}
	box := &Toolbox{CacheDir: cache, RepoDir: repo, ReleaseURL: "https://dl.k8s.io/release", Progress: log.New(progress, "lab: ", 0)}
	return box, os.MkdirAll(cache, 0o755)
}

func findRepo() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, "test", "lab", "tools")) {
			return dir, nil
		}
	}
	return "", errors.New("the lab builds Keelson from source: run it from inside the repository")
}

// Lock takes an exclusive lock on the file at path, and calls onWait once if another process holds it.
// Closing the result releases the lock, as does the end of this process.
func Lock(ctx context.Context, path string, onWait func()) (io.Closer, error) {
	// A file that another user made in a sticky directory opens only without O_CREAT.
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		file, err = os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o644)
	}
	if err != nil {
		return nil, err
	}
	for first := true; ; first = false {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errors.Join(fmt.Errorf("locking %s: %w", path, err), file.Close())
		}
		if first {
			onWait()
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), file.Close())
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// ensure returns the cache directory called name, after running fill on it unless that has succeeded before.
func (t *Toolbox) ensure(ctx context.Context, name string, fill func(dir string) error) (_ string, err error) {
	dir := filepath.Join(t.CacheDir, name)
	lock, err := Lock(ctx, dir+".lock", func() { t.Progress.Printf("waiting for another process to prepare %s", name) })
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	complete := filepath.Join(dir, ".complete")
	if exists(complete) {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(complete, nil, 0o644)
}

// slowly runs work, and reports on it for as long as it keeps a person waiting.
func (t *Toolbox) slowly(what string, work func() error) error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	start := time.Now()
	for pause := 3 * time.Second; ; pause = 20 * time.Second {
		select {
		case err := <-result:
			if err != nil {
				return fmt.Errorf("%s: %w", what, err)
			}
			return nil
		case <-time.After(pause):
			t.Progress.Printf("%s (%s so far)", what, time.Since(start).Round(time.Second))
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
