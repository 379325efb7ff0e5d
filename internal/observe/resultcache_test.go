package observe

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
)

func TestResultCacheKeepsWhatTheLastReadingUsedAndNoFailure(t *testing.T) {
	g := NewWithT(t)
	var r generations[string, string]
	read := func(keys ...string) (computed []string) {
		r.turn()
		for _, key := range keys {
			value, err := r.get(key, func() (string, error) {
				if computed = append(computed, key); key == "failing" {
					return "", errors.New(key)
				}
				return "of " + key, nil
			})
			if key == "failing" {
				g.Expect(err).To(MatchError(key))
			} else {
				g.Expect(value).To(Equal("of " + key))
			}
		}
		return computed
	}
	g.Expect(read("a", "b", "failing")).To(HaveExactElements("a", "b", "failing"))
	g.Expect(read("a", "failing")).To(HaveExactElements("failing"))
	g.Expect(read("a", "b")).To(HaveExactElements("b"))
}
