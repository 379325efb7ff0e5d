package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
)

// refusedFor takes the result of an edit that must be refused, with a message that has the cause in it.
func refusedFor(cause string, err error) error {
	if err == nil {
		return errors.New("the edit was accepted")
	}
	if !strings.Contains(err.Error(), cause) {
		return fmt.Errorf("the edit failed for another reason: %w", err)
	}
	return nil
}

func refuseRemovedFlag(ctx context.Context, s *stage) error {
	s.say("Many providers' templates once set this flag. An API server of 1.33 would not start with it, so Keelson refuses:")
	const patch = `{"spec":{"kubeadmConfigSpec":{"clusterConfiguration":{"apiServer":{"extraArgs":[{"name":"cloud-provider","value":"external"}]}}}}}`
	return refusedFor(`removed the flag "cloud-provider"`, s.patchKCP(ctx, patch))
}

func refuseBlockedMinor(ctx context.Context, s *stage) error {
	s.say("The manager restarts with --blocked-management-versions=1.35, and the cluster gets Cluster API's Cluster CRD, which makes it a management cluster.")
	if err := s.lab.SwapController(ctx, lab.Keelson, "--blocked-management-versions=1.35"); err != nil {
		return err
	}
	workload, err := s.cluster.WorkloadClient(ctx)
	if err != nil {
		return err
	}
	own, crd := &apiextensionsv1.CustomResourceDefinition{}, &apiextensionsv1.CustomResourceDefinition{}
	if err := s.lab.Client.Get(ctx, client.ObjectKey{Name: "clusters.cluster.x-k8s.io"}, own); err != nil {
		return err
	}
	crd.Name, crd.Spec = own.Name, own.Spec
	crd.Spec.Conversion = nil
	if err := workload.Create(ctx, crd); err != nil {
		return err
	}
	return refusedFor("--blocked-management-versions", s.patchKCP(ctx, `{"spec":{"version":"v1.35.0"}}`))
}
