package integration_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/test/lab"
)

// differentialStories are told to both controllers. Each starts from a settled cluster.
var differentialStories = []struct {
	spec lab.ClusterSpec
	tell func(story)
}{
	{lab.ClusterSpec{Name: "spread", Replicas: 3, FailureDomains: []string{"a", "b", "c"}, Mutate: func(k *kcp) {
		k.Spec.MachineTemplate.ObjectMeta = clusterv1.ObjectMeta{Labels: map[string]string{"team": "a"}, Annotations: map[string]string{"note": "b"}}
		k.Spec.MachineTemplate.Spec.Deletion.NodeDrainTimeoutSeconds = new(int32(20))
	}}, func(s story) {
		s.checkHealth()
		s.remediate(s.names()[0])
		s.Eventually(s.machines).Should(HaveEach(HaveField("Status.Conditions", ContainElement(HaveField("Type", clusterv1.MachineHealthCheckSucceededCondition)))))
	}},
	{lab.ClusterSpec{Name: "to-1-31", Version: "v1.30.3", Mutate: func(k *kcp) {
		k.Spec.KubeadmConfigSpec.ClusterConfiguration.APIServer = bootstrapv1.APIServer{ExtraArgs: []bootstrapv1.Arg{lab.Arg("event-ttl", "2h")}, CertSANs: []string{"api.example.com"}}
	}}, func(s story) {
		// The first rollout has upstream write kubeadm-config in the older API.
		s.patch(withFile("new"))
		s.settle()
		s.Expect(s.kubeadmConfig().APIVersion).To(HaveSuffix("v1beta3"))
		s.patch(func(k *kcp) { k.Spec.Version = "v1.31.4" })
	}},
	{lab.ClusterSpec{Name: "to-1-36", Version: "v1.35.0", Mutate: setGates(map[string]bool{"RootlessControlPlane": true})}, func(s story) {
		s.patch(withFile("new"))
		s.settle()
		s.Expect(s.kubeadmConfig().FeatureGates).To(HaveKey("ControlPlaneKubeletLocalMode"))
		s.patch(func(k *kcp) { k.Spec.Version = "v1.36.0" })
	}},
	{lab.ClusterSpec{Name: "bare", Version: "v1.33.4"}, func(s story) {
		s.patch(func(k *kcp) { k.Spec.Version = "v1.34.3" })
	}},
	{lab.ClusterSpec{Name: "scale-in", Replicas: 3, MaxSurge: new(int32(0))}, func(s story) {
		s.patch(setGates(map[string]bool{"NodeLocalCRISocket": false}))
	}},
}

// facts is an outcome flattened to paths and values.
type facts map[string]string

type outcomes struct {
	mu sync.Mutex
	of map[lab.Controller]facts
}

func (o *outcomes) tell(t *testing.T, controller lab.Controller) {
	for _, differential := range differentialStories {
		spec := differential.spec
		spec.Namespace = string(controller) + "-" + spec.Name
		// Created before the subtest waits for its turn, so that all boot at once.
		cluster := newCluster(t, spec).cluster
		t.Run("story "+spec.Name, func(t *testing.T) {
			t.Parallel()
			s := storyOf(t, cluster)
			s.settle()
			history := s.record()
			differential.tell(s)
			s.settle()
			s.Eventually(func(g Gomega) {
				g.Expect(s.machines()).To(HaveEach(HaveField("Status.CertificatesExpiryDate.Time", Not(BeZero()))))
				g.Expect(s.kcp().Status.AvailableReplicas).To(Equal(s.kcp().Spec.Replicas))
			}).Should(Succeed())
			var outcome facts
			s.Eventually(func() bool {
				previous := outcome
				outcome = s.outcome(history())
				return maps.Equal(previous, outcome)
			}).WithPolling(2*time.Second).Should(BeTrue(), "the outcome stops changing")

			o.mu.Lock()
			defer o.mu.Unlock()
			if o.of == nil {
				o.of = map[lab.Controller]facts{lab.Upstream: {}, lab.Keelson: {}}
			}
			for path, value := range outcome {
				o.of[controller][spec.Name+" "+path] = value
			}
		})
	}
}

// incidental matches what differs between any two runs: times, UIDs, revisions' names, tokens, ports, wording,
// and whether an empty set of annotations is owned.
var incidental = regexp.MustCompile(`(\.(lastTransitionTime|observedGeneration|message|uid|time|token|caCertHashes|apiServerEndpoint|controlPlaneEndpoint)(\[\d+])?|certificates-expiry|f:annotations)$`)
var incidentalText = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:]+Z|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|\b[0-9a-f]{10}\b`)

func (s story) outcome(history lab.History) facts {
	machineName := regexp.MustCompile(regexp.QuoteMeta(s.cluster.Name) + `-[bcdfghjklmnpqrstvwxz2456789]{5}\b`)
	normal := func(text string) string {
		return incidentalText.ReplaceAllString(machineName.ReplaceAllString(text, "MACHINE"), "*")
	}
	f := facts{}
	var flatten func(path string, value any)
	flatten = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, child := range value {
				flatten(path+"."+key, child)
			}
		case []any:
			for i, child := range value {
				key := strconv.Itoa(i)
				if entry, ok := child.(map[string]any); ok && entry["type"] != nil {
					key = fmt.Sprint(entry["type"])
				}
				flatten(path+"["+key+"]", child)
			}
		default:
			if f[normal(path)] = normal(fmt.Sprint(value)); incidental.MatchString(path) {
				delete(f, normal(path))
			}
		}
	}
	add := func(path string, value any) {
		text, err := json.Marshal(value)
		s.must(err)
		var decoded any
		s.must(json.Unmarshal(text, &decoded))
		flatten(path, decoded)
	}
	addMetadata := func(path string, object client.Object) {
		add(path, map[string]any{"labels": object.GetLabels(), "finalizers": object.GetFinalizers(), "owners": object.GetOwnerReferences()})
		for key, value := range object.GetAnnotations() {
			add(path+".annotations."+key, strings.ReplaceAll(value, s.cluster.Namespace, ""))
		}
		for manager, fields := range ownership(object) {
			// Fields are leaves with no value, which flatten would pass over.
			add(path+".ownership."+manager, json.RawMessage(strings.ReplaceAll(fields, "{}", "true")))
		}
	}

	current := s.kcp()
	addMetadata("kcp", current)
	add("kcp.status", current.Status)
	add("history", map[string]int{"created": len(history.Created), "deleted": len(history.Deleted), "most": history.Max, "fewest": history.Min})
	add("domains", slices.Sorted(slices.Values(s.domains())))
	for i, machine := range s.machines() {
		path, config := fmt.Sprintf("machine[%d]", i), s.config(machine.Name)
		machine.Spec.FailureDomain = ""
		addMetadata(path, &machine)
		add(path+".spec", machine.Spec)
		add(path+".status", clusterv1.MachineStatus{Conditions: machine.Status.Conditions, Deprecated: machine.Status.Deprecated})
		addMetadata(path+".config", config)
		add(path+".config.spec", config.Spec)
		addMetadata(path+".infra", s.infraMachine(machine.Name))
	}
	var secrets corev1.SecretList
	s.must(env.Client.List(s.ctx, &secrets, client.InNamespace(s.cluster.Namespace)))
	for _, stored := range secrets.Items {
		if !machineName.MatchString(stored.Name) {
			path := "secret." + strings.TrimPrefix(stored.Name, s.cluster.Name+"-")
			addMetadata(path, &stored)
			add(path+".type", stored.Type)
		}
	}
	addMetadata("template", get(s, s.cluster.Name, env.NewMachineTemplate("", "")))
	add("kubeadm-config", s.kubeadmConfig().Fields)
	return f
}

// compare fails on a difference that docs/differences.md does not list, and on a listed one that never shows.
func (o *outcomes) compare(t *testing.T) {
	g := NewWithT(t)
	doc, err := os.ReadFile(filepath.Join(env.RepoDir(), "docs/differences.md"))
	g.Expect(err).NotTo(HaveOccurred())
	_, table, _ := strings.Cut(string(doc), "## In stored objects")
	table, _, _ = strings.Cut(table, "\n## ")
	unseen := map[string]bool{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([^`]+)` ").FindAllStringSubmatch(table, -1) {
		unseen[row[1]] = true
	}
	listed := slices.Collect(maps.Keys(unseen))

	ours, theirs := o.of[lab.Keelson], o.of[lab.Upstream]
	all := maps.Clone(ours)
	maps.Copy(all, theirs)
	g.Expect(len(all)).To(BeNumerically(">", 1000), "facts compared")
	for _, path := range slices.Sorted(maps.Keys(all)) {
		ourValue, weHave := ours[path]
		theirValue, theyHave := theirs[path]
		if ourValue == theirValue && weHave == theyHave {
			continue
		}
		if i := slices.IndexFunc(listed, func(pattern string) bool {
			return regexp.MustCompile(`(^| )` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")).MatchString(path)
		}); i >= 0 {
			delete(unseen, listed[i])
			continue
		}
		t.Errorf("%s: Keelson has %q (%t), upstream %q (%t)", path, ourValue, weHave, theirValue, theyHave)
	}
	g.Expect(unseen).To(BeEmpty(), "listed differences that no story shows")
}
