package e2e

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/blang/semver/v4"
	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	specs "sigs.k8s.io/cluster-api/test/e2e"
	"sigs.k8s.io/cluster-api/test/framework"
	"sigs.k8s.io/cluster-api/test/framework/clusterctl"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/revision"
	"github.com/keelson/keelson/test/lab"
)

// TestUpstreamSpecs runs Cluster API's own end-to-end specs against Keelson's Pod. -ginkgo.focus picks some.
func TestUpstreamSpecs(t *testing.T) {
	t.Parallel()
	seed := newSeed(t, "specs-seed")
	installKeelson(t, seed, "")
	addFlavors(t)

	gomega.RegisterFailHandler(ginkgo.Fail)
	scheme := runtime.NewScheme()
	framework.TryAddDefaultSchemes(scheme)
	ctx, proxy := t.Context(), framework.NewClusterProxy("seed", seed.Kubeconfig, scheme)
	config, configFile, artifacts := specConfig(), repository(t).ConfigFile(), filepath.Join(env.LogDir(), "specs")

	// KCPAdoptionSpec changes them for the whole process.
	ginkgo.BeforeSuite(setDefaultWaits)
	// In one container they run in order: the light ones first, while another test may be running.
	ginkgo.Describe("Keelson passes", func() {
		ginkgo.Describe("QuickStartSpec", func() {
			specs.QuickStartSpec(ctx, func() specs.QuickStartSpecInput {
				return specs.QuickStartSpecInput{
					E2EConfig: config, ClusterctlConfigPath: configFile, BootstrapClusterProxy: proxy, ArtifactFolder: artifacts, Flavor: new("class"),
				}
			})
		})
		ginkgo.Describe("KCPAndMachineDeploymentRolloutSpec", func() {
			specs.KCPAndMachineDeploymentRolloutSpec(ctx, func() specs.KCPAndMachineDeploymentRolloutSpecInput {
				return specs.KCPAndMachineDeploymentRolloutSpecInput{
					E2EConfig: config, ClusterctlConfigPath: configFile, BootstrapClusterProxy: proxy, ArtifactFolder: artifacts, Flavor: "plain",
				}
			})
		})
		ginkgo.Describe("KCPAdoptionSpec", func() {
			specs.KCPAdoptionSpec(ctx, func() specs.KCPAdoptionSpecInput {
				return specs.KCPAdoptionSpecInput{
					E2EConfig: config, ClusterctlConfigPath: configFile, BootstrapClusterProxy: withoutRevisions{proxy}, ArtifactFolder: artifacts, Flavor: new("adoption"),
				}
			})
		})
		ginkgo.Describe("ClusterClassRolloutSpec", func() {
			specs.ClusterClassRolloutSpec(ctx, func() specs.ClusterClassRolloutSpecInput {
				return specs.ClusterClassRolloutSpecInput{
					E2EConfig: config, ClusterctlConfigPath: configFile, BootstrapClusterProxy: proxy, ArtifactFolder: artifacts, Flavor: "class",
					FilterMetadataBeforeValidation: withoutKeelsonAnnotations,
				}
			})
		})
		ginkgo.Describe("KCPRemediationSpec", func() {
			specs.KCPRemediationSpec(ctx, func() specs.KCPRemediationSpecInput {
				return specs.KCPRemediationSpecInput{
					E2EConfig: config, ClusterctlConfigPath: configFile, BootstrapClusterProxy: proxy, ArtifactFolder: artifacts, Flavor: new("remediation"),
				}
			})
		})
		ginkgo.Describe("ClusterUpgradeConformanceSpec, scaling in", func() {
			specs.ClusterUpgradeConformanceSpec(ctx, func() specs.ClusterUpgradeConformanceSpecInput {
				return specs.ClusterUpgradeConformanceSpecInput{
					E2EConfig: config, ClusterctlConfigPath: configFile, BootstrapClusterProxy: proxy, ArtifactFolder: artifacts, Flavor: new("class"),
					SkipConformanceTests: true, ControlPlaneMachineCount: new(int64(3)), WorkerMachineCount: new(int64(1)),
					ClusterctlVariables: map[string]string{"MAX_SURGE": "0"},
					PreWaitForControlPlaneToBeUpgraded: func(_ framework.ClusterProxy, namespace, name string) {
						kcp, err := seed.Cluster(namespace, name).KCP(ctx)
						gomega.Expect(err).NotTo(gomega.HaveOccurred())
						gomega.Expect(kcp.Spec.Rollout.Strategy.RollingUpdate.MaxSurge.String()).To(gomega.Equal("0"))
					},
				}
			})
		})
	})
	suite, reporter := ginkgo.GinkgoConfiguration()
	suite.FailOnEmpty, reporter.Verbose, reporter.NoColor = true, true, true
	ginkgo.RunSpecs(t, "Cluster API's specs", suite, reporter)
	storyOf(t, seed.Cluster("", "")).expectCleanLog("Creating the first Machine")
}

func specConfig() *clusterctl.E2EConfig {
	config := &clusterctl.E2EConfig{
		Variables: map[string]string{
			specs.KubernetesVersion: latest, specs.KubernetesVersionUpgradeFrom: previous, specs.KubernetesVersionUpgradeTo: latest,
		},
		Intervals: map[string][]string{"default/check-machines-stable": {"10s", "1s"}},
	}
	for wait := range strings.FieldsSeq(`cluster control-plane control-plane-upgrade delete-cluster machine-deployment-upgrade machine-pool-nodes
		machine-pool-upgrade machine-provisioned machine-upgrade machines nodes-ready worker-nodes`) {
		config.Intervals["default/wait-"+wait] = []string{"7m", "2s"}
	}
	return config
}

// awaitSignal keeps a node from running kubeadm until KCPRemediationSpec lets it.
const awaitSignal = `signal() { kubectl --server=${SERVER} --token=${TOKEN} --insecure-skip-tls-verify -n ${NAMESPACE} "$@"; }
until signal get configmap mhc-test -o yaml | grep -q 'signal: pass'; do sleep 2; done
signal patch configmap mhc-test -p '{"data":{"signal":"ack-pass"}}'`

// addFlavors makes each cluster template from files in testdata.
func addFlavors(t *testing.T) {
	s := storyOf(t, nil)
	inline := func(value any) string {
		text, err := json.Marshal(value)
		s.must(err)
		return string(text)
	}
	for template, files := range map[string][]string{
		"cluster-template-plain":       {"infrastructure", "plain", "workers"},
		"cluster-template-remediation": {"infrastructure", "plain", "health-check"},
		"cluster-template-adoption":    {"infrastructure", "adoption"},
		"cluster-template-class":       {"topology"},
		"clusterclass-lab":             {"infrastructure", "class"},
	} {
		controlPlane := env.NewKCP(lab.ClusterSpec{KubeProxy: slices.Contains(files, "class"), EtcdTag: upgradableEtcd}).Spec.KubeadmConfigSpec
		if slices.Contains(files, "health-check") {
			controlPlane.PreKubeadmCommands = []string{awaitSignal}
		}
		worker := bootstrapv1.KubeadmConfigSpec{JoinConfiguration: bootstrapv1.JoinConfiguration{NodeRegistration: controlPlane.JoinConfiguration.NodeRegistration}}
		// To count as current, a Machine made by hand must look as either controller would have made it.
		byHand := controlPlane
		byHand.JoinConfiguration, byHand.ClusterConfiguration.FeatureGates = bootstrapv1.JoinConfiguration{}, upstream.FeatureGates(nil, semver.MustParse(latest[1:]))
		var documents []string
		for _, file := range files {
			text, err := os.ReadFile(filepath.Join("testdata", file+".yaml"))
			s.must(err)
			documents = append(documents, string(text))
		}
		s.must(repository(t).AddTemplate(template, []byte(strings.NewReplacer(
			"LAB_CONTROL_PLANE_CONFIG", inline(controlPlane), "LAB_INIT_CONFIG", inline(byHand),
			"LAB_WORKER_CONFIG", inline(worker), "LAB_TAINTS", inline(expectedTaints),
		).Replace(strings.Join(documents, "---\n")))))
	}
}

// expectedTaints are what the rollout specs ask of a template.
var expectedTaints = []clusterv1.MachineTaint{
	{Key: "pre-existing-always-taint", Value: "always-value", Effect: corev1.TaintEffectPreferNoSchedule, Propagation: clusterv1.MachineTaintPropagationAlways},
	{Key: "pre-existing-on-initialization-taint", Value: "on-initialization-value", Effect: corev1.TaintEffectPreferNoSchedule, Propagation: clusterv1.MachineTaintPropagationOnInitialization},
}

func withoutKeelsonAnnotations(object client.Object) clusterv1.ObjectMeta {
	annotations := maps.Clone(object.GetAnnotations())
	maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") })
	return clusterv1.ObjectMeta{Labels: object.GetLabels(), Annotations: annotations}
}

// withoutRevisions hides the revision Secrets from a spec that counts a cluster's Secrets.
type withoutRevisions struct{ framework.ClusterProxy }

func (p withoutRevisions) GetClient() client.Client {
	return revisionFilter{p.ClusterProxy.GetClient()}
}

type revisionFilter struct{ client.Client }

func (c revisionFilter) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	err := c.Client.List(ctx, list, options...)
	if secrets, ok := list.(*corev1.SecretList); ok {
		secrets.Items = slices.DeleteFunc(secrets.Items, func(secret corev1.Secret) bool { return secret.Type == revision.SecretType })
	}
	return err
}
