package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strconv"

	"github.com/keelson/keelson/test/lab/process"
)

// The lab's ports lie below the ephemeral range, so that no outgoing connection takes one during a restart,
// and below those of the in-memory provider.
const firstPort, lastPort = 17000, 18999

// spawn starts a process under a name, which is also that of its log.
func (l *Lab) spawn(name string, cmd *exec.Cmd) (*process.Process, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.processes == nil {
		return nil, fmt.Errorf("cannot start %s: the lab has stopped", name)
	}
	if running := l.processes[name]; running != nil && running.Err() == nil {
		return nil, fmt.Errorf("%s is already running: stop it first", name)
	}
	// The caller's environment stays out: it may name proxies or another cluster.
	cmd.Env = append(cmd.Env, "HOME="+l.Dir)
	p, err := process.Start(cmd, l.LogFile(name))
	if err != nil {
		return nil, err
	}
	l.processes[name] = p
	return p, nil
}

// kill ends the named process, if there is one.
func (l *Lab) kill(name string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.processes[name]
	if p == nil {
		return nil
	}
	delete(l.processes, name)
	return p.Kill()
}

// PID returns the id of a running process, named as for LogFile.
func (l *Lab) PID(name string) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.processes[name]
	if p == nil {
		return 0, fmt.Errorf("%s is not running", name)
	}
	return p.PID(), p.Err()
}

// Crashed returns an error for each of the lab's processes and real nodes that has exited without being stopped,
// and for each data race.
func (l *Lab) Crashed() error {
	errs := []error{l.races()}
	if l.real != nil {
		errs = append(errs, l.real.Crashed())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for name, p := range l.processes {
		if err := p.Err(); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

// port returns the port reserved for a purpose, choosing a free one the first time.
// If none is free it returns the last, and the program that needs it reports the conflict.
func (l *Lab) port(purpose string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if port, reserved := l.ports[purpose]; reserved {
		return port
	}
	port := firstPort
	for _, taken := range l.ports {
		port = max(port, taken+1)
	}
	for ; port < lastPort; port++ {
		if listener, err := net.Listen("tcp", loopback(port)); err == nil && listener.Close() == nil {
			break
		}
	}
	l.ports[purpose] = port
	return port
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// answersOK returns a probe that succeeds when a GET of url does.
func answersOK(httpClient *http.Client, url string) func(context.Context) error {
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := httpClient.Do(request)
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK {
			err = fmt.Errorf("GET %s: %s", url, response.Status)
		}
		return errors.Join(err, response.Body.Close())
	}
}
