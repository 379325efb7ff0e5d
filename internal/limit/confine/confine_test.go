package confine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"text/template"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
)

var functions = template.FuncMap{
	"repeat": strings.Repeat, "pid": os.Getpid, "environment": os.Environ,
	// A child that is blocked uses no processor time, and so ends only when it is killed.
	"announceAndBlock": func(path string) (string, error) {
		err := os.WriteFile(path, fmt.Append(nil, os.Getpid()), 0o600)
		time.Sleep(time.Hour)
		return "", err
	},
}

func execute(text string) (string, error) {
	var out strings.Builder
	err := template.Must(template.New("").Funcs(functions).Parse(text)).Execute(&out, nil)
	return out.String(), err
}

var (
	rendering = NewJob("test-template", execute)
	other     = NewJob("test-other", execute)
)

const endless = "{{ range 100000000000 }}{{ end }}"

var swelling = map[string]string{
	"doubling":       `{{ $s := "padding" }}{{ range 40 }}{{ $s = print $s $s }}{{ end }}`,
	"one allocation": `{{ len (repeat "x" 3000000000) }}`,
	"beyond any":     `{{ len (repeat "x" 1000000000000) }}`,
	"output":         `{{ $s := repeat "x" 100000 }}{{ range 100000 }}{{ $s }}{{ end }}`,
}

func TestARunReturnsItsOutputOrItsError(t *testing.T) {
	g := NewWithT(t)
	g.Expect(rendering.Run(t.Context(), "a", "{{ range 2 }}line\n{{ end }}")).To(Equal("line\nline\n"))

	_, err := rendering.Run(t.Context(), "a", `{{ index "" 5 }}`)
	g.Expect(err).To(And(BeAssignableToTypeOf(&WorkError{}), MatchError(ContainSubstring("out of range"))))
	_, err = rendering.Run(t.Context(), "a", "{{ hunter2")
	g.Expect(err).To(And(BeAssignableToTypeOf(&WorkError{}), MatchError(And(ContainSubstring("panics"), Not(ContainSubstring("hunter2"))))))
}

func TestEachLimitEndsARun(t *testing.T) {
	g := NewWithT(t)
	g.Expect(rendering.Run(t.Context(), "a", endless)).Error().To(Equal(errTime))
	g.Expect(rendering.Run(t.Context(), "a", `{{ repeat "x" 5000000 }}`)).Error().To(Equal(errOutput))
	g.Expect(rendering.Run(t.Context(), "a", strings.Repeat("x", mostInput))).Error().To(Equal(errInput))
	for name, text := range swelling {
		g.Expect(rendering.Run(t.Context(), "a", text)).Error().To(Equal(errMemory), name)
	}
	g.Expect(rendering.Run(t.Context(), "a", "still served")).To(Equal("still served"))
}

func TestGarbageIsNotMemoryInUse(t *testing.T) {
	NewWithT(t).Expect(rendering.Run(t.Context(), "a", `{{ range 300 }}{{ $s := repeat "x" 1000000 }}{{ end }}done`)).To(Equal("done"))
}

func TestAnInputThatPassedALimitIsNotRunAgain(t *testing.T) {
	g := NewWithT(t)
	g.Expect(rendering.Run(t.Context(), "again", swelling["doubling"])).Error().To(Equal(errMemory))
	// With its context ended, a run could not start.
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	g.Expect(rendering.Run(ended, "again", swelling["doubling"])).Error().To(Equal(errMemory))
	g.Expect(rendering.Run(ended, "again", "another")).Error().To(MatchError(context.Canceled))
}

func TestAChildHasNoEnvironment(t *testing.T) {
	t.Setenv("CREDENTIAL", "hunter2")
	g := NewWithT(t)
	c, err := startChild(rendering.name)
	g.Expect(err).NotTo(HaveOccurred())
	defer c.end()
	answer, err := c.ask(t.Context(), []byte(`"{{ environment }}"`))
	g.Expect(string(answer.Output), err).To(And(HavePrefix(`"[`), Not(ContainSubstring("hunter2")), Not(ContainSubstring("PATH"))))
}

func TestAChildIsUsedAgainAndReplacedIfItDies(t *testing.T) {
	g := NewWithT(t)
	first, err := rendering.Run(t.Context(), "a", "{{ pid }}")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(rendering.Run(t.Context(), "b", "{{ pid }}")).To(Equal(first))

	children.idle[len(children.idle)-1].kill()
	g.Expect(rendering.Run(t.Context(), "a", "{{ pid }}")).NotTo(Equal(first))
}

// occupy starts a run that lasts as long as its context, and returns the file in which its child will write its process ID.
func occupy(ctx context.Context, t *testing.T, runs *errgroup.Group, namespace string) string {
	announcement := t.TempDir() + "/pid"
	runs.Go(func() error {
		if _, err := rendering.Run(ctx, namespace, fmt.Sprintf("{{ announceAndBlock %q }}", announcement)); !errors.Is(err, context.Canceled) {
			return fmt.Errorf("the run was not cancelled: %w", err)
		}
		return nil
	})
	return announcement
}

func TestOneNamespaceLeavesChildrenForTheOthers(t *testing.T) {
	g := NewWithT(t)
	ctx, cancel := context.WithCancel(t.Context())
	var runs errgroup.Group
	for range mostPerNamespace {
		g.Eventually(occupy(ctx, t, &runs, "greedy"), time.Minute).Should(BeAnExistingFile())
	}
	for range 20 {
		occupy(ctx, t, &runs, "greedy")
	}

	g.Expect(rendering.Run(Impatient(ctx), "greedy", "more")).Error().To(MatchError(ErrBusy))
	g.Expect(rendering.Run(ctx, "modest", "served")).To(Equal("served"))
	cancel()
	g.Expect(runs.Wait()).To(Succeed())
	g.Expect(sharing.namespaces).To(BeEmpty())
}

func TestThereAreNeverMoreChildrenThanTheMost(t *testing.T) {
	g := NewWithT(t)
	g.Expect(other.Run(t.Context(), "a", "leaves an idle child")).Error().NotTo(HaveOccurred())
	ctx, cancel := context.WithCancel(t.Context())
	var runs errgroup.Group
	for i := range mostChildren {
		g.Eventually(occupy(ctx, t, &runs, fmt.Sprint(i)), time.Minute).Should(BeAnExistingFile())
	}
	children.mutex.Lock()
	idle := len(children.idle)
	children.mutex.Unlock()
	g.Expect(idle).To(BeZero())

	brief, cancelBrief := context.WithTimeout(ctx, patience)
	defer cancelBrief()
	g.Expect(other.Run(brief, "one more", "text")).Error().To(MatchError(context.DeadlineExceeded))
	cancel()
	g.Expect(runs.Wait()).To(Succeed())
}

func TestIsPlain(t *testing.T) {
	for text, want := range map[string]bool{
		"": true, "no { action } here": true, "{{ .cluster.name }}-{{.random}}": true, "{{- .a.b -}}\n": true,
		endless: false, "{{ .a }}{{ range 9 }}{{ end }}": false, "{{ .a | js | js }}": false, `{{ printf "%999999d" 1 }}`: false,
		"{{ .a .b }}": false, "{{{ .a }}": false, "{{ .a": false, `{{ define "a" }}{{ end }}`: false,
		strings.Repeat("{{ .a }}", mostPlainActions+1): false,
	} {
		NewWithT(t).Expect(IsPlain(text)).To(Equal(want), text)
	}
}
