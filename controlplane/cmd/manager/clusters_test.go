package main

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/internal/capi/wake"
)

type lastPause struct {
	wake.Queue
	pause time.Duration
}

func (q *lastPause) AddAfter(_ ctrl.Request, pause time.Duration) { q.pause = pause }

func TestASilentClusterIsTriedLessAndLessOften(t *testing.T) {
	g, inner, now, connected := NewWithT(t), &lastPause{}, time.Unix(0, 0), false
	queue := connectQueue{Queue: inner, connected: func(client.ObjectKey) bool { return connected }, failingSince: cache.NewExpiring(), now: func() time.Time { return now }}
	after := func(passed time.Duration) time.Duration {
		now = now.Add(passed)
		queue.AddAfter(ctrl.Request{}, firstConnectPause)
		return inner.pause
	}
	g.Expect(after(0)).To(Equal(3 * time.Second))
	g.Expect(after(time.Minute)).To(Equal(12 * time.Second))
	g.Expect(after(time.Hour)).To(Equal(30 * time.Second))
	connected = true
	g.Expect(after(0)).To(Equal(3 * time.Second))
	connected = false
	g.Expect(after(time.Minute)).To(Equal(3*time.Second), "a new outage starts afresh")
}
