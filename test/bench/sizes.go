package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/test/lab"
)

// timing is the seconds that one piece of work took in each run.
type timing struct {
	work    string
	seconds sample
}

// sizes times what people do to a whole fleet, on a small one and then on a large one. Nothing may grow faster than the fleet.
func (b bench) sizes(ctx context.Context) error {
	if err := b.buildPlugin(ctx); err != nil {
		return err
	}
	if err := b.connect(ctx, lab.Keelson, 0); err != nil {
		return err
	}
	f, err := b.newClassFleet(ctx)
	if err != nil {
		return err
	}
	small, err := f.timingsAt(ctx, b.small)
	if err != nil {
		return err
	}
	large, err := f.timingsAt(ctx, b.large)
	if err != nil {
		return err
	}
	printHeading("Simulated clusters of one class, each with a worker, under one policy", "Seconds", fmt.Sprint(b.small), fmt.Sprint(b.large), "Ratio", "Target")
	for i := range small {
		printRow(comparison(small[i].work, small[i].seconds, large[i].seconds, atMost(float64(b.large)/float64(b.small)))...)
	}
	return nil
}

func (f *classFleet) timingsAt(ctx context.Context, size int) (all []timing, err error) {
	if err := f.growTo(ctx, size); err != nil {
		return nil, err
	}
	f.editClass()
	for _, measure := range []func(context.Context) ([]timing, error){f.timePlan, f.timeGates, f.timeVerbs, f.timePolicyEdit, f.timeStart} {
		if err := f.awaitCalm(ctx); err != nil {
			return nil, err
		}
		timings, err := measure(ctx)
		if err != nil {
			return nil, err
		}
		for _, t := range timings {
			say("%d clusters: %s: %s s", size, t.work, t.seconds)
		}
		all = append(all, timings...)
	}
	return all, nil
}

// timeGates stores the class's edit, which the policy holds for every control plane and its workers.
func (f *classFleet) timeGates(ctx context.Context) ([]timing, error) {
	var c cost
	err := f.profiled(ctx, func() (err error) {
		c, err = f.measure(ctx, func() error {
			return errors.Join(f.class.Update(ctx), f.await(ctx, f.patience(), func() error { return f.allHeld(ctx) }))
		})
		return err
	})
	return []timing{{"The manager's CPU to hold a class edit at the gates", sample{c.controllerCPU}}}, err
}

// timePolicyEdit times the dry run of an edit that would release every rollout. It fails unless the warnings say so.
func (f *classFleet) timePolicyEdit(ctx context.Context) ([]timing, error) {
	var warnings warningLog
	config := rest.CopyConfig(f.RESTConfig)
	config.WarningHandler, config.WarningHandlerWithContext = &warnings, nil
	editor, err := client.New(config, client.Options{Scheme: f.Client.Scheme(), Mapper: f.Client.RESTMapper()})
	if err != nil {
		return nil, err
	}
	preview := timing{work: "The preview of a policy's edit"}
	for range f.runs {
		warnings = nil
		stored := newGatingPolicy()
		edited := stored.DeepCopy()
		edited.Spec.Start = v1alpha1.StartImmediately
		start := time.Now()
		if err := editor.Patch(ctx, edited, client.MergeFrom(stored), client.DryRunAll); err != nil {
			return nil, err
		}
		preview.seconds = append(preview.seconds, time.Since(start).Seconds())
		wanted := fmt.Sprintf("releases the held rollout of %d clusters", f.size)
		if !slices.ContainsFunc(warnings, func(warning string) bool { return strings.Contains(warning, wanted) }) {
			return nil, fmt.Errorf("no warning says that the edit %s: %q", wanted, warnings)
		}
	}
	return []timing{preview}, nil
}

func newGatingPolicy() *v1alpha1.RolloutPolicy {
	return &v1alpha1.RolloutPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: "gating"},
		Spec:       v1alpha1.RolloutPolicySpec{Start: v1alpha1.StartOnApproval, Workers: true, MaxConcurrent: new(int32(5))},
	}
}

type warningLog []string

// HandleWarningHeader implements rest.WarningHandler.
func (w *warningLog) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

// timeStart times a new manager until it is connected to every cluster, and takes its CPU once it has come to rest.
func (f *classFleet) timeStart(ctx context.Context) ([]timing, error) {
	wall, cpu := timing{work: "The manager's start"}, timing{work: "The manager's CPU for its start"}
	for range f.runs {
		start := time.Now()
		if err := f.connect(ctx, lab.Keelson, f.size); err != nil {
			return nil, err
		}
		wall.seconds = append(wall.seconds, time.Since(start).Seconds())
		if err := f.awaitCalm(ctx); err != nil {
			return nil, err
		}
		spent, err := f.controllerSpent()
		if err != nil {
			return nil, err
		}
		cpu.seconds = append(cpu.seconds, spent.controllerCPU)
	}
	return []timing{wall, cpu}, nil
}
