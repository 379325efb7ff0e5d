package versions_test

import (
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"

	"github.com/keelson/keelson/internal/rules/versions"
)

// members returns the minors from 1.33 to 1.39 that are in ranges.
func members(ranges versions.Ranges) []uint64 {
	var found []uint64
	for n := uint64(33); n <= 39; n++ {
		if ranges.Contains(minor(n)) {
			found = append(found, n)
		}
	}
	return found
}

func TestRangesHoldTheMinorsTheyName(t *testing.T) {
	for text, want := range map[string][]uint64{
		"":                  nil,
		"none":              nil,
		" ":                 nil,
		"1.35":              {35},
		"1.3":               nil,
		"1.35,>=1.38":       {35, 38, 39},
		" v1.35 , > v1.38 ": {35, 39},
		"<1.34":             {33},
		"<=1.34":            {33, 34},
		">=2.0":             nil,
	} {
		g := NewWithT(t)
		ranges, err := versions.ParseRanges(text)
		g.Expect(err).NotTo(HaveOccurred(), text)
		g.Expect(members(ranges)).To(Equal(want), text)
	}
}

func TestBadRangesAreRefusedWithAnExample(t *testing.T) {
	for _, text := range []string{"1", "1.", "1.35.0", "1.x", "1.35,", ",", "=>1.35", ">=", "1.35 1.36", "1.-3", "1.+3", "1.35-1.37", "1.99999999999"} {
		_, err := versions.ParseRanges(text)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring("such as 1.35,>=1.38")), text)
	}
}

func TestRepeatedFlagAddsMinors(t *testing.T) {
	g := NewWithT(t)
	var ranges versions.Ranges
	flags := pflag.NewFlagSet("manager", pflag.ContinueOnError)
	flags.Var(&ranges, "blocked", "")
	g.Expect(flags.Parse([]string{"--blocked=1.35", "--blocked=", "--blocked=>=1.39"})).To(Succeed())
	g.Expect(members(ranges)).To(Equal([]uint64{35, 39}))
}

func FuzzRangesReadBackWhatTheyPrint(f *testing.F) {
	for _, seed := range []string{"", "1.35,>=1.38", " <= v1.3", "1.35.0", ">>1.2", "01.035,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		ranges, err := versions.ParseRanges(text)
		if err != nil {
			g.Expect(ranges).To(BeZero())
			return
		}
		again, err := versions.ParseRanges(ranges.String())
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(again).To(Equal(ranges))
	})
}
