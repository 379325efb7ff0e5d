package tools

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onsi/gomega"
)

const version = "v1.34.3"

// release is a local stand-in for the Kubernetes download site. Each program's content is its name.
type release struct {
	requests atomic.Int32
	corrupt  atomic.Bool
}

func (r *release) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.requests.Add(1)
	dir, file := path.Split(request.URL.Path)
	if dir != "/"+version+"/bin/linux/"+runtime.GOARCH+"/" {
		http.NotFound(w, request)
		return
	}
	body := file
	if program, isChecksum := strings.CutSuffix(file, ".sha256"); isChecksum {
		body = fmt.Sprintf("%x\n", sha256.Sum256([]byte(program)))
	} else if r.corrupt.Load() {
		body += " with damage"
	}
	http.ServeContent(w, request, file, time.Time{}, strings.NewReader(body))
}

// newToolbox returns a Toolbox with an empty cache, the directory that is all of PATH, and its release server.
func newToolbox(t *testing.T) (*Toolbox, string, *release) {
	pathDir, served := t.TempDir(), &release{}
	t.Setenv("PATH", pathDir)
	server := httptest.NewServer(served)
	t.Cleanup(server.Close)
	return &Toolbox{CacheDir: t.TempDir(), ReleaseURL: server.URL, Progress: log.New(io.Discard, "", 0)}, pathDir, served
}

func writeScript(g gomega.Gomega, dir, name, body string) {
	g.Expect(os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+body+"\n"), 0o755)).To(gomega.Succeed())
}

func writeKubernetes(g gomega.Gomega, dir, reportedVersion string) {
	for _, name := range KubernetesPrograms {
		writeScript(g, dir, name, "echo "+reportedVersion)
	}
}

func TestReleaseIsDownloadedOnce(t *testing.T) {
	g := gomega.NewWithT(t)
	box, _, served := newToolbox(t)

	dir, err := box.Kubernetes(t.Context(), version)
	g.Expect(err).NotTo(gomega.HaveOccurred())
	for _, name := range KubernetesPrograms {
		g.Expect(os.ReadFile(filepath.Join(dir, name))).To(gomega.BeEquivalentTo(name))
		g.Expect(exec.LookPath(filepath.Join(dir, name))).NotTo(gomega.BeEmpty(), "%s is not executable", name)
	}

	requests := served.requests.Load()
	g.Expect(box.Kubernetes(t.Context(), version)).To(gomega.Equal(dir))
	g.Expect(served.requests.Load()).To(gomega.Equal(requests))
}

func TestDamagedDownloadIsRefusedAndNotCached(t *testing.T) {
	g := gomega.NewWithT(t)
	box, _, served := newToolbox(t)

	served.corrupt.Store(true)
	_, err := box.Kubernetes(t.Context(), version)
	g.Expect(err).To(gomega.MatchError(gomega.ContainSubstring("has checksum")))

	served.corrupt.Store(false)
	dir, err := box.Kubernetes(t.Context(), version)
	g.Expect(err).NotTo(gomega.HaveOccurred())
	g.Expect(os.ReadFile(filepath.Join(dir, "kube-apiserver"))).To(gomega.BeEquivalentTo("kube-apiserver"))
}

func TestMissingReleaseNamesTheWayOut(t *testing.T) {
	box, _, _ := newToolbox(t)
	_, err := box.Kubernetes(t.Context(), "v1.2.0")
	gomega.NewWithT(t).Expect(err).To(gomega.MatchError(gomega.MatchRegexp(`404 Not Found.*of v1.2.0 in one directory on PATH`)))
}

func TestProgramsOnPathAreUsedOnlyAtTheRightVersion(t *testing.T) {
	g := gomega.NewWithT(t)
	box, pathDir, served := newToolbox(t)

	writeKubernetes(g, pathDir, version)
	g.Expect(box.Kubernetes(t.Context(), version)).To(gomega.Equal(pathDir))
	g.Expect(served.requests.Load()).To(gomega.BeZero())

	writeKubernetes(g, pathDir, "v1.33.4")
	g.Expect(box.Kubernetes(t.Context(), version)).To(gomega.HavePrefix(box.CacheDir))
}

func TestFailedCondaInstallFallsBackToTheRelease(t *testing.T) {
	g := gomega.NewWithT(t)
	box, pathDir, served := newToolbox(t)
	var progress strings.Builder
	box.Progress.SetOutput(&progress)
	writeScript(g, pathDir, "micromamba", "echo no such package >&2; exit 1")

	g.Expect(box.Kubernetes(t.Context(), version)).To(gomega.HavePrefix(box.CacheDir))
	g.Expect(progress.String()).To(gomega.ContainSubstring("no such package"))
	g.Expect(served.requests.Load()).NotTo(gomega.BeZero())
}

func TestLockWaitsForItsHolder(t *testing.T) {
	g := gomega.NewWithT(t)
	file := filepath.Join(t.TempDir(), "lock")
	first, err := Lock(t.Context(), file, func() { t.Error("waited for a free lock") })
	g.Expect(err).NotTo(gomega.HaveOccurred())

	waited := false
	second, err := Lock(t.Context(), file, func() {
		waited = true
		g.Expect(first.Close()).To(gomega.Succeed())
	})
	g.Expect(err).NotTo(gomega.HaveOccurred())
	g.Expect(waited).To(gomega.BeTrue())
	g.Expect(second.Close()).To(gomega.Succeed())
}
