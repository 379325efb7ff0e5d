package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// sample holds one figure from each run.
type sample []float64

func sampleOf[Run any](runs []Run, figure func(Run) float64) (s sample) {
	for _, run := range runs {
		s = append(s, figure(run))
	}
	return s
}

func (s sample) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// percentile returns the smallest value that p percent of all are at or below.
func (s sample) percentile(p int) float64 {
	return slices.Sorted(slices.Values(s))[(len(s)*p+99)/100-1]
}

// String gives the median and the range.
func (s sample) String() string {
	low, high := number(slices.Min(s)), number(slices.Max(s))
	if low == high {
		return low
	}
	return fmt.Sprintf("%s (%s to %s)", number(s.median()), low, high)
}

// number keeps three digits, or all before the point.
func number(value float64) string {
	if math.Abs(value) >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

// target bounds a ratio. The zero value is none.
type target struct{ least, most float64 }

func atMost(most float64) target { return target{most: most} }

func (t target) judge(ratio float64) string {
	bounds := fmt.Sprintf("at most %.2f", t.most)
	switch {
	case t == target{}:
		return ""
	case t.least > 0:
		bounds = fmt.Sprintf("%.2f to %.2f", t.least, t.most)
	}
	return verdict(bounds, t.least <= ratio && ratio <= t.most)
}

func verdict(goal string, met bool) string {
	if met {
		return goal + ": met"
	}
	return goal + ": **missed**"
}

// comparison returns the cells of a row that sets a sample against its base.
func comparison(name string, base, other sample, t target) []string {
	ratio := other.median() / base.median()
	if base.median() == other.median() {
		ratio = 1
	}
	return []string{name, base.String(), other.String(), fmt.Sprintf("%.2f", ratio), t.judge(ratio)}
}

// printHeading starts a Markdown table.
func printHeading(title string, columns ...string) {
	fmt.Printf("\n%s\n\n", title)
	printRow(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

func printRow(cells ...string) {
	fmt.Printf("| %s |\n", strings.Join(cells, " | "))
}

// printComparison prints a row for one figure of two series of runs.
func printComparison[Run any](name string, base, other []Run, t target, figure func(Run) float64) {
	printRow(comparison(name, sampleOf(base, figure), sampleOf(other, figure), t)...)
}

// counts says how often each kind of thing happened.
type counts map[string]float64

// dividedBy returns the counts for each of so many.
func (c counts) dividedBy(n int) counts {
	each := counts{}
	for kind, count := range c {
		each[kind] = count / float64(n)
	}
	return each
}

// printCounts prints two sets of counts side by side, if there are any.
func printCounts(title, baseName, otherName string, base, other counts) {
	kinds := sets.KeySet(base).Union(sets.KeySet(other))
	if len(kinds) == 0 {
		return
	}
	printHeading(title, "Kind", baseName, otherName)
	for _, kind := range sets.List(kinds) {
		printRow(kind, number(base[kind]), number(other[kind]))
	}
}
