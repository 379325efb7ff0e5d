package main

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// latePod refuses so many reads, and then has the manager's Pod.
type latePod struct {
	client.Reader
	refusals int
}

func (r *latePod) Get(_ context.Context, _ client.ObjectKey, pod client.Object, _ ...client.GetOption) error {
	if r.refusals--; r.refusals >= 0 {
		return errors.New("forbidden")
	}
	pod.(*corev1.Pod).Spec.Containers = []corev1.Container{{Name: "proxy", Image: "other"}, {Name: "manager", Image: "keelson"}}
	return nil
}

func TestTheManagerFindsItsImageThoughItsRightsComeLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewWithT(t)
		g.Expect(nodeHelperImage(t.Context(), &latePod{refusals: 5}, ownImage)).To(Equal("keelson"))
		g.Expect(nodeHelperImage(t.Context(), &latePod{refusals: 1000}, ownImage)).To(BeEmpty(), "and starts without it in the end")
	})
}
