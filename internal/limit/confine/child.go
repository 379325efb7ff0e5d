package confine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"time"
)

// child is a process that serves one job, as its parent sees it.
type child struct {
	job      string
	command  *exec.Cmd
	requests io.Writer
	replies  *json.Decoder
	// retirement ends the child once it has been idle for long.
	retirement *time.Timer
}

func startChild(job string) (*child, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	command := exec.Command(program, jobFlag+job)
	// Nil would hand down the parent's environment. Standard error goes nowhere, since a crash can quote the input.
	command.Env = []string{}
	requests, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	replies, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	return &child{job: job, command: command, requests: requests, replies: json.NewDecoder(replies)}, nil
}

// errDied is for a child that something else has ended, such as the kernel of a node that is short of memory.
var errDied = errors.New("the process ended with no answer")

// ask has the child do its job once. After an error the child is gone.
func (c *child) ask(ctx context.Context, request []byte) (reply, error) {
	cancelKill := context.AfterFunc(ctx, c.kill)
	var answer reply
	_, err := c.requests.Write(append(request, '\n'))
	if err == nil {
		err = c.replies.Decode(&answer)
	}
	if cancelKill() && err == nil {
		return answer, nil
	}
	c.end()
	if limit, passed := limitByExitCode[c.command.ProcessState.ExitCode()]; passed {
		return reply{}, limit
	}
	return reply{}, cmp.Or(ctx.Err(), errDied)
}

func (c *child) kill() {
	_ = c.command.Process.Kill() // It may have exited already.
}

// end returns once the process has gone, and its memory with it.
func (c *child) end() {
	c.kill()
	_ = c.command.Wait() // The exit code says all that this error does.
}
