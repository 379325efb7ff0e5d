// Package controllers runs the controllers that live in the lab's own process.
package controllers

import (
	"context"
	"io"
	"log/slog"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// Setup adds controllers to a manager.
type Setup func(ctrl.Manager) error

// Start runs controllers against one cluster until stop is called.
func Start(cluster *rest.Config, scheme *runtime.Scheme, log io.Writer, setups ...Setup) (stop func() error, err error) {
	manager, err := ctrl.NewManager(cluster, ctrl.Options{
		Scheme:     scheme,
		Logger:     logr.FromSlogHandler(slog.NewTextHandler(log, nil)),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
		Client:     client.Options{Cache: &client.CacheOptions{Unstructured: true, DisableFor: []client.Object{&corev1.Secret{}}}},
	})
	if err != nil {
		return nil, err
	}
	for _, setup := range setups {
		if err := setup(manager); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- manager.Start(ctx) }()
	return func() error {
		cancel()
		return <-done
	}, nil
}
