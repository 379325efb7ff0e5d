package limit_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/gomega"

	"github.com/keelson/keelson/internal/limit"
)

func TestALongMessageKeepsItsCauseAndItsWayOut(t *testing.T) {
	g := NewWithT(t)
	for _, filler := range []string{"x", "é", "世", "🚢", "a\xff"} {
		message := limit.Message("The cause: " + strings.Repeat(filler, 50_000) + ". The way out")
		g.Expect(message).To(And(HavePrefix("The cause: "), ContainSubstring("[...]"), HaveSuffix(". The way out")))
		g.Expect(utf8.ValidString(message)).To(BeTrue())
		g.Expect(len(message)).To(BeNumerically("<=", limit.MostMessageBytes))
		g.Expect(limit.Message(message)).To(Equal(message), "a second cut changes nothing")
	}
}

func TestAMessageThatFitsIsUnchanged(t *testing.T) {
	for _, message := range []string{"", "* two\n* lines", strings.Repeat("x", limit.MostMessageBytes)} {
		NewWithT(t).Expect(limit.Message(message)).To(Equal(message))
	}
}
