package controlplane

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestSilenceCountsFromTheFirstFailureNotTheLastAnswer(t *testing.T) {
	g, m, start := NewWithT(t), &memo{}, time.Now()
	g.Expect(m.silence(true, start)).To(BeZero())
	g.Expect(m.silence(false, start.Add(10*time.Minute))).To(BeZero())
	g.Expect(m.silence(false, start.Add(12*time.Minute))).To(Equal(2 * time.Minute))
	g.Expect(m.silence(true, start.Add(13*time.Minute))).To(BeZero())
	g.Expect(m.silence(false, start.Add(14*time.Minute))).To(BeZero())
}

func TestStatusIsPutOffForTenSecondsAtMost(t *testing.T) {
	g := NewWithT(t)
	var m memo
	first := time.Now()
	g.Expect(m.mayPutOffStatus(first)).To(BeTrue())
	g.Expect(m.mayPutOffStatus(first.Add(9 * time.Second))).To(BeTrue())
	g.Expect(m.mayPutOffStatus(first.Add(10 * time.Second))).To(BeFalse())
}
