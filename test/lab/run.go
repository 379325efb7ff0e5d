package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/keelson/keelson/test/lab/sandbox"
)

// Run starts a lab, calls use, stops the lab and returns an exit code. Ctrl-C cancels the context and stops
// the lab. If use fails, the logs are kept. For real nodes, Run first executes this program again inside new
// namespaces, so whatever the program does before the call happens twice.
func Run(options Options, use func(context.Context, *Lab) error) int {
	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer cancel()
	code, err := run(ctx, options, use)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return 130
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		return max(code, 1)
	}
	return code
}

func run(ctx context.Context, options Options, use func(context.Context, *Lab) error) (int, error) {
	if options.Nodes == Kubeadm && !sandbox.Inside() {
		return runInSandbox(ctx, options)
	}
	l, err := Start(ctx, options)
	if err != nil {
		return 1, err
	}
	err = use(ctx, l)
	return 0, errors.Join(err, l.Stop(err != nil && ctx.Err() == nil))
}

// Main runs a package's tests in one lab, which it stores in *shared:
//
//	func TestMain(m *testing.M) { os.Exit(lab.Main(m, lab.Options{}, &env)) }
func Main(tests interface{ Run() int }, options Options, shared **Lab) int {
	return Run(options, func(ctx context.Context, l *Lab) error {
		*shared = l
		result := make(chan int, 1)
		go func() { result <- tests.Run() }()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case code := <-result:
			if code != 0 {
				return errors.Join(errors.New("tests failed"), l.Crashed())
			}
			return l.Crashed()
		}
	})
}
