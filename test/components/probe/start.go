//go:build linux

package probe

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// Start runs a server until it prints a mark, which accepts, or until it ends. It has no network, and so gets no further than its first dial.
func (p Program) Start(ctx context.Context, mark string, args ...string) (answer Answer, _ error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := p.Command(ctx, args...)
	out, err := cmd.StderrPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		return answer, err
	}
	for lines := bufio.NewScanner(out); !answer.Accepted && lines.Scan(); {
		answer.Accepted = strings.Contains(lines.Text(), mark)
		answer.Output += lines.Text() + "\n"
	}
	if ctx.Err() != nil {
		err = fmt.Errorf("%s neither started nor ended:\n%s", p, answer.Output)
	}
	cancel()
	_ = cmd.Wait() // It has failed, or has just been killed.
	return answer, err
}
