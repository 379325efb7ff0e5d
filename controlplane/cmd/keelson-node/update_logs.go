package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/keelson/keelson/internal/inplace/order"
)

// The kubelet gives each version of a static Pod a directory of logs, and each run of a container a numbered file there.
// It makes the directory only once the Pod's earlier version has ended.

func (n *nodePods) logDirs() []string {
	dirs, _ := filepath.Glob(n.disk.path(order.PodLogs + "/*")) // The pattern is well formed.
	return dirs
}

func (n *nodePods) dirsOf(namespace, name, node string) []string {
	prefix := namespace + "_" + name + "-" + node + "_"
	return slices.DeleteFunc(n.logDirs(), func(dir string) bool { return !strings.HasPrefix(filepath.Base(dir), prefix) })
}

// logsOf returns the files of a Pod that has started in a switchover, the oldest run first.
func (n *nodePods) logsOf(s switchover, pod staticPod) (logs []string) {
	for _, dir := range n.dirsOf(pod.Namespace, pod.Name, s.Node) {
		if !slices.Contains(s.EarlierLogs, dir) {
			found, _ := filepath.Glob(filepath.Join(dir, "*", "*.log")) // A Pod's name has nothing that a pattern would mistake.
			logs = append(logs, found...)
		}
	}
	slices.SortStableFunc(logs, func(a, b string) int { return runOf(a) - runOf(b) })
	return logs
}

func runOf(log string) int {
	run, _ := strconv.Atoi(strings.TrimSuffix(filepath.Base(log), ".log")) // Any other name counts as the first run's.
	return run
}

func (n *nodePods) newestRun(s switchover, pod staticPod) (run int, started bool) {
	logs := n.logsOf(s, pod)
	if len(logs) == 0 {
		return 0, false
	}
	return runOf(logs[len(logs)-1]), true
}

func (n *nodePods) started(s switchover, component string) bool {
	pod, exists := s.pod(order.ManifestOf(component))
	return exists && len(n.logsOf(s, pod)) > 0
}

// lastWords ends a sentence about a Pod that has failed.
func (n *nodePods) lastWords(s switchover, pod staticPod) string {
	logs := n.logsOf(s, pod)
	if len(logs) == 0 {
		return ": it never started, so check its image and its volumes"
	}
	// The newest run may only just have begun.
	if len(logs) > 1 {
		logs[len(logs)-1], logs[len(logs)-2] = logs[len(logs)-2], logs[len(logs)-1]
	}
	for _, log := range slices.Backward(logs) {
		if words := lastComplaint(tail(log)); words != "" {
			return fmt.Sprintf(". Its last words: %s", words)
		}
	}
	return ""
}

// tail is empty for a log that the kubelet has just removed.
func tail(log string) []byte {
	const most = 256 << 10
	file, err := os.Open(log)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	_, _ = file.Seek(-most, io.SeekEnd) // That fails for a shorter file, which is then read whole.
	text, _ := io.ReadAll(io.LimitReader(file, most))
	return text
}

var (
	// Standard output is left out, since an audit log there has the bodies of requests.
	errorLine = regexp.MustCompile(`^\S+ stderr [FP] (.*\S)`)
	complaint = regexp.MustCompile(`^([EF]\d{4} |Error|panic|flag provided|invalid )|"level":"(error|fatal|panic)"`)
	klogStart = regexp.MustCompile(`^[IWEF]\d{4} [^\]]*\] `)
)

// lastComplaint returns the last line that reports an error, or else the last line.
func lastComplaint(log []byte) string {
	var last, complained string
	for line := range bytes.Lines(log) {
		if match := errorLine.FindSubmatch(line); match != nil {
			if last = string(match[1]); complaint.MatchString(last) {
				complained = last
			}
		}
	}
	if complained != "" {
		last = complained
	}
	return klogStart.ReplaceAllString(last, "")
}
