package report

import (
	"errors"
	"slices"
)

// Question is a value of doctor's --for. The zero value asks about everything.
type Question string

var questions = map[Question][]Operation{"swap": {SwapToKeelson, SwapToUpstream}, "move": {Move}, "upgrade": {Upgrade}, "health": {Soundness}}

// Set implements pflag.Value.
func (q *Question) Set(value string) error {
	if *q = Question(value); questions[*q] == nil {
		return errors.New("use swap, move, upgrade or health")
	}
	return nil
}

// String implements pflag.Value.
func (q *Question) String() string { return string(*q) }

// Type implements pflag.Value.
func (*Question) Type() string { return "QUESTION" }

// Narrow turns the problems that do not bear on the question into notes.
func (q *Question) Narrow(findings []Finding) {
	for i, finding := range findings {
		bears := slices.ContainsFunc(finding.Affects, func(o Operation) bool { return slices.Contains(questions[*q], o) })
		findings[i].Problem = finding.Problem && (*q == "" || bears)
	}
}
