package main

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestComparison(t *testing.T) {
	g := NewWithT(t)
	g.Expect(comparison("wall", sample{300, 100, 1200}, sample{99.94, 101}, atMost(1./3))).
		To(Equal([]string{"wall", "300 (100 to 1200)", "100 (99.9 to 101)", "0.33", "at most 0.33: **missed**"}), "the verdict is not rounded")
	g.Expect(comparison("failed", sample{0}, sample{0}, atMost(1))).To(Equal([]string{"failed", "0", "0", "1.00", "at most 1.00: met"}))
	g.Expect(comparison("failed", sample{0}, sample{1}, atMost(1))).To(ContainElement(HaveSuffix("**missed**")))
	g.Expect(comparison("CPU", sample{10}, sample{7}, target{0.8, 1.2})).To(ContainElement("0.80 to 1.20: **missed**"))
}

func TestPercentile(t *testing.T) {
	var s sample
	for value := 200.0; value > 0; value-- {
		s = append(s, value)
	}
	NewWithT(t).Expect([]float64{s.percentile(99), s.percentile(100), s[:1].percentile(99)}).To(Equal([]float64{198, 200, 200}))
}
