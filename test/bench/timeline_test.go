package main

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestWaits(t *testing.T) {
	g := NewWithT(t)
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	seen := timeline{
		{at(0), "old", created},
		{at(11), "new", created},
		{at(20), "new", "etcd"}, {at(21), "new", "kube-apiserver"}, {at(22), "new", nodeReady}, {at(23), "new", "kube-controller-manager"},
		{at(30), "new", "kube-scheduler"},
		{at(32), "old", deleting}, {at(33), "old", drained}, {at(41), "old", released}, {at(50), "old", gone},
		{at(54), "other", deleting},
	}
	g.Expect(seen.stepWait(at(10))).To(Equal((1 + 2 + 4) * time.Second))
	g.Expect(seen.hookWait()).To(Equal(8 * time.Second))
	g.Expect([]bool{seen.leaving(at(31), at(32)), seen.leaving(at(32), at(34)), seen.leaving(at(51), at(55))}).To(Equal([]bool{false, true, false}))

	_, err := seen[:6].stepWait(at(10))
	g.Expect(err).To(MatchError("no watch showed kube-scheduler of new"))
}
