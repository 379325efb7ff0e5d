package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
)

// traceFlags have controller-runtime log each pass, and client-go each request. Bodies are logged only from level 8.
var traceFlags = []string{"--v=6", "--logging-format=json"}

// trace breaks a controller's passes and its requests to workload clusters down by kind.
type trace struct{ passes, requests counts }

// logLine has the fields of a controller's log that a trace reads.
type logLine struct {
	Millis       float64              `json:"ts"`
	Message      string               `json:"msg"`
	Controller   string               `json:"controller"`
	ControlPlane types.NamespacedName `json:"KubeadmControlPlane"`
	// Reason is that of an event which Keelson gave the control plane.
	Reason string `json:"reason"`
	Verb   string `json:"verb"`
	URL    string `json:"url"`
}

// phase is where a control plane stands in the one rollout that a trace covers.
type phase string

const (
	beforeRollout phase = "1. before its first new Machine"
	inRollout     phase = "2. in its rollout"
	afterRollout  phase = "3. once it has settled"
)

// loop follows the passes of one control plane.
type loop struct {
	phase phase
	// dueMillis is when the timer that the last pass set runs out. Zero is never.
	dueMillis float64
}

// follow reads a line about the loop's control plane. If the line begins a pass, follow returns the kind of that pass.
func (l *loop) follow(line logLine) (pass string) {
	sleep, sleeps := strings.CutPrefix(line.Message, "Reconcile done, requeueing after ")
	switch {
	case line.Message == "Reconciling":
		wake := "a watch"
		if l.dueMillis > 0 && line.Millis >= l.dueMillis {
			wake = "its timer"
		}
		l.dueMillis = 0
		return string(l.phase) + ", woken by " + wake
	case sleeps:
		after, _ := time.ParseDuration(sleep) // controller-runtime printed it from a Duration.
		l.dueMillis = line.Millis + 1000*after.Seconds()
	case line.Reason == "CreateMachine":
		l.phase = inRollout
	case line.Reason == "Settled" && l.phase == inRollout:
		l.phase = afterRollout
	}
	return ""
}

// readTrace counts what a log tells of. Requests to the management cluster's address are left out.
func readTrace(log io.Reader, management string) (trace, error) {
	t, loops := trace{passes: counts{}, requests: counts{}}, map[types.NamespacedName]*loop{}
	lines := bufio.NewScanner(log)
	// The line in which the work queue lists its items grows with the fleet.
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		var line logLine
		if json.Unmarshal(lines.Bytes(), &line) != nil {
			continue // Some libraries log plain text, or give a field another type.
		}
		switch {
		case line.Message == "Response" && !strings.HasPrefix(line.URL, management+"/"):
			kind, err := requestKind(line.Verb, line.URL)
			if err != nil {
				return t, err
			}
			t.requests[kind]++
		case line.Controller == "kubeadmcontrolplane" && line.ControlPlane.Name != "":
			loops[line.ControlPlane] = cmp.Or(loops[line.ControlPlane], &loop{phase: beforeRollout})
			if pass := loops[line.ControlPlane].follow(line); pass != "" {
				t.passes[pass]++
			}
		}
	}
	return t, lines.Err()
}

// requestKind gives a request's verb and resource as the API server would, or else its path.
func requestKind(method, address string) (string, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return "", err
	}
	factory := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	info, err := factory.NewRequestInfo(&http.Request{Method: method, URL: parsed})
	if err != nil {
		return "", err
	}
	return info.Verb + " " + cmp.Or(path.Join(info.Resource, info.Subresource), info.Path, "/"), nil
}

// startTrace returns a function that traces what the controller has logged since. Without --trace, that is nothing.
func (b bench) startTrace() (func() (trace, error), error) {
	if !b.trace {
		return func() (trace, error) { return trace{}, nil }, nil
	}
	log, err := os.Open(b.LogFile(string(b.Controller())))
	if err != nil {
		return nil, err
	}
	_, err = log.Seek(0, io.SeekEnd)
	return func() (trace, error) {
		t, err := readTrace(log, b.RESTConfig.Host)
		if err == nil && len(t.passes) == 0 {
			err = errors.New("the controller's log shows no pass, so its format may have changed")
		}
		return t, errors.Join(err, log.Close())
	}, err
}
