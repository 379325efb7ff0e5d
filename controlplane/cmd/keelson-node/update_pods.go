package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson/keelson/internal/inplace/order"
)

const (
	// exitsToFail allows for one exit, as of a component that starts before the one that it needs.
	exitsToFail = 2
	// steadyFor is how long a Pod with no readiness probe must run. Such a Pod is Ready for a moment before each crash.
	steadyFor = 10 * time.Second
)

// nodePods watches the static Pods by their logs, their probes and their mirror Pods. It needs no right on the container runtime.
type nodePods struct {
	disk    disk
	cluster cluster
	// firstRuns has the run at which each Pod was first seen. Earlier exits may be those of a reboot.
	firstRuns map[string]int
	// leader is the controller manager that was last seen to lead, and ledFrom its first renewal that was seen.
	leader  string
	ledFrom time.Time
}

func (n *nodePods) look(ctx context.Context, s switchover, pod staticPod) (progress, error) {
	run, started := n.newestRun(s, pod)
	if !started {
		return notStarted, nil
	}
	key := s.Stamp + "/" + pod.Namespace + "/" + pod.Name
	if _, seen := n.firstRuns[key]; !seen {
		n.firstRuns[key] = run
	}
	reached := probe(ctx, pod)
	if run >= n.firstRuns[key]+exitsToFail {
		delete(n.firstRuns, key)
		return reached, fmt.Errorf("%s keeps exiting%s", pod.Name, n.lastWords(s, pod))
	}
	if reached == healthy && n.mirrorIsReady(ctx, s, pod) && n.leadIsSteady(ctx, pod) {
		return proven, nil
	}
	return reached, nil
}

func (n *nodePods) allAnswer(ctx context.Context, s switchover) bool {
	return !slices.ContainsFunc(slices.Concat(s.stages()...), func(manifest string) bool {
		pod, exists := s.pod(manifest)
		return exists && probe(ctx, pod) < healthy
	})
}

// prober asks as the kubelet does, which sends no credentials and so has no need to check who answers.
var prober = &http.Client{
	Timeout:   time.Second,
	Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true},
}

// probeAddress returns the Pod's own HTTP probe, and where to send it. It is nil if the Pod has none on the node's network.
func probeAddress(pod staticPod) (*corev1.HTTPGetAction, string) {
	container := pod.first()
	get := cmp.Or(container.ReadinessProbe, container.LivenessProbe, &corev1.Probe{}).HTTPGet
	if get == nil || get.Host == "" || !pod.Spec.HostNetwork {
		return nil, ""
	}
	port := get.Port.IntValue()
	for _, named := range container.Ports {
		if named.Name == get.Port.String() {
			port = int(named.ContainerPort)
		}
	}
	return get, net.JoinHostPort(get.Host, strconv.Itoa(port))
}

// probe takes a Pod that it cannot ask for healthy, and leaves the rest to its mirror Pod.
func probe(ctx context.Context, pod staticPod) progress {
	get, address := probeAddress(pod)
	if get == nil {
		return healthy
	}
	scheme := strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP)))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+"://"+address+get.Path, nil)
	if err != nil {
		return running
	}
	for _, header := range get.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	response, err := prober.Do(request)
	if err != nil {
		return running
	}
	if response.Body.Close() != nil || response.StatusCode >= http.StatusBadRequest {
		return serving
	}
	return healthy
}

// mirrorIsReady also shows that the kubelet is let in by the API server that it talks to.
func (n *nodePods) mirrorIsReady(ctx context.Context, s switchover, pod staticPod) bool {
	mirror, err := n.cluster.core.Pods(pod.Namespace).Get(ctx, pod.Name+"-"+s.Node, metav1.GetOptions{})
	if err != nil || mirror.Annotations[stampKey] != s.Stamp {
		return false
	}
	return mirror.Status.Phase == corev1.PodSucceeded || slices.ContainsFunc(mirror.Status.Conditions, func(c corev1.PodCondition) bool {
		steady := pod.first().ReadinessProbe != nil || time.Since(c.LastTransitionTime.Time) >= steadyFor
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue && steady
	})
}

// leadIsSteady reports whether one controller manager has kept renewing its Lease. Only the leader builds its controllers,
// so a bad value can look healthy on every node but the last. That one is then undone, and leads.
func (n *nodePods) leadIsSteady(ctx context.Context, pod staticPod) bool {
	if pod.Name != order.ControllerManager || pod.flag("leader-elect") == "false" {
		return true
	}
	leases := n.cluster.leases.Leases(cmp.Or(pod.flag("leader-elect-resource-namespace"), systemNamespace))
	lease, err := leases.Get(ctx, cmp.Or(pod.flag("leader-elect-resource-name"), order.ControllerManager), metav1.GetOptions{})
	if err != nil || lease.Spec.RenewTime == nil {
		return false
	}
	if holder := ptr.Deref(lease.Spec.HolderIdentity, ""); holder != n.leader {
		n.leader, n.ledFrom = holder, lease.Spec.RenewTime.Time
	}
	return lease.Spec.RenewTime.Sub(n.ledFrom) >= steadyFor/2
}

func (n *nodePods) giveUpAddress(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, addressPatience)
	defer cancel()
	return stopKubeVIP(ctx, n.disk.path(order.Manifests), hasAddress)
}

func (n *nodePods) canWatch(node string) error {
	if len(n.dirsOf(systemNamespace, order.APIServer, node)) == 0 {
		return fmt.Errorf("%s has no log of the API server, so a failure could not be seen", order.PodLogs)
	}
	return nil
}
