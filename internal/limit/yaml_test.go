package limit_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/limit"
)

func TestYAML(t *testing.T) {
	repeated := func(times int) string {
		return "a: &a " + strings.Repeat("x", 1000) + "\nb: [" + strings.Repeat("*a, ", times) + "]\n"
	}
	nested := "l0: &l0 [x, x]\n"
	for level := 1; level < 100; level++ {
		nested += fmt.Sprintf("l%d: &l%[1]d [*l%d, *l%[2]d]\n", level, level-1)
	}
	const aliases = "aliases make it larger than the limit of 16KiB"
	for name, c := range map[string]struct{ text, want string }{
		"a few aliases":             {repeated(10), ""},
		"many aliases":              {repeated(20), aliases},
		"documents that add up":     {repeated(10) + "---\n" + repeated(10), aliases},
		"aliases of aliases":        {nested, aliases},
		"an anchor that holds self": {"a: &a [*a]", ""},
		"a long text":               {strings.Repeat("x", 17<<10), "it is larger than the limit of 16KiB"},
		"no YAML":                   {"a: [", ""},
		"garbage after the aliases": {repeated(20) + "--- @", "not valid YAML"},
		"garbage with an alias":     {"a: [*a", ""},
		"no alias":                  {strings.Repeat("- x\n", 4000), ""},
	} {
		want := Succeed()
		if c.want != "" {
			want = MatchError(ContainSubstring(c.want))
		}
		NewWithT(t).Expect(limit.YAML([]byte(c.text), 16<<10)).To(want, name)
	}
}

func TestEveryKindOfEntryIsCounted(t *testing.T) {
	for _, entry := range []string{"- a\n", "-\n", "-\u0085", "a: b\n", "? a\n", "a,", "[", "{"} {
		text := strings.Repeat(entry, limit.MostMarks+1)
		NewWithT(t).Expect(limit.YAML([]byte(text), 32<<20)).To(MatchError(ContainSubstring("limit of 400000 entries")), entry)
	}
}
