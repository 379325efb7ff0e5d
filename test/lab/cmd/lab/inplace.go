package main

import (
	"context"
	"fmt"
	"strings"
)

const (
	inPlacePolicy = `
apiVersion: keelson.cluster.x-k8s.io/v1alpha1
kind: RolloutPolicy
metadata: {name: in-place}
spec:
  clusterSelector: {}
  inPlace: Prefer
`
	flagPatch = `[{"op":"add","path":"/spec/kubeadmConfigSpec/clusterConfiguration/apiServer/extraArgs/-","value":{"name":"event-ttl","value":"2h"}}]`
)

// changeInPlace needs real nodes, since a simulated one has no disk.
func changeInPlace(ctx context.Context, s *stage) error {
	s.say("Under this policy, flags, their files and certificates change on the Machines that are there:\n\n%s", strings.TrimSpace(inPlacePolicy))
	if err := s.kubectlWithInput(ctx, inPlacePolicy, "apply", "-f", "-"); err != nil {
		return err
	}
	if err := s.kubectl(ctx, "wait", "rolloutpolicy/in-place", "--for=jsonpath={.status.current}=1", "--timeout=1m"); err != nil {
		return err
	}
	history, err := s.follow(ctx, func() error { return s.kubectl(ctx, "patch", "kcp", clusterName, "--type=json", "-p", flagPatch) })
	if err != nil {
		return err
	}
	if len(history.Created) > 0 {
		return fmt.Errorf("the change made Machine %s", history.Created[0])
	}
	return s.kubectlEach(ctx, [][]string{
		{"get", "events", "--field-selector=reason=RecordUpdate", "-o", "custom-columns=TIME:.lastTimestamp,EVENT:.message"},
		{"delete", "rolloutpolicy/in-place"},
	})
}
