// Package kubeadmconfig brings the ClusterConfiguration in kube-system/kubeadm-config in line with a control plane.
// A joining control-plane node takes its whole configuration from there, and not from its Machine.
package kubeadmconfig

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	kubeadmtypes "sigs.k8s.io/cluster-api/bootstrap/kubeadm/pkg/types"
	kubeadmdata "sigs.k8s.io/cluster-api/bootstrap/kubeadm/pkg/types/upstream"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/internal/capi/upstream"
	"github.com/keelson/keelson/internal/limit"
)

// Key locates the ConfigMap.
var Key = client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "kubeadm-config"}

const (
	dataKey = "ClusterConfiguration"
	v1beta3 = "kubeadm.k8s.io/v1beta3"
	v1beta4 = "kubeadm.k8s.io/v1beta4"

	// displacedRepository, on the ConfigMap, remembers the imageRepository that the control plane's own displaced.
	displacedRepository = "keelson.cluster.x-k8s.io/displaced-image-repository"
)

// document is the configuration as plain JSON values, so that fields unknown to Cluster API survive.
type document = map[string]any

// governed lists the fields that follow the control plane. Every other field is left as it is.
var governed = strings.Fields(`
	apiVersion kind kubernetesVersion featureGates encryptionAlgorithm certificateValidityPeriod
	apiServer.extraArgs apiServer.extraEnvs apiServer.extraVolumes apiServer.certSANs
	controllerManager.extraArgs controllerManager.extraEnvs controllerManager.extraVolumes
	scheduler.extraArgs scheduler.extraEnvs scheduler.extraVolumes
	etcd.local.imageRepository etcd.local.imageTag etcd.local.dataDir etcd.local.extraArgs etcd.local.extraEnvs
	etcd.local.serverCertSANs etcd.local.peerCertSANs
	etcd.external.endpoints etcd.external.caFile etcd.external.certFile etcd.external.keyFile`)

var governedDNS = []string{"dns.imageRepository", "dns.imageTag"}

// kubeadmDefaults are what kubeadm init writes for fields left unset. They are no drift.
var kubeadmDefaults = document{
	"etcd.local.dataDir":        "/var/lib/etcd",
	"encryptionAlgorithm":       "RSA-2048",
	"certificateValidityPeriod": "8760h0m0s",
}

// identity lists the fields that kubeadm init writes once. They are written only into a configuration that has nothing else.
var identity = []string{"clusterName", "controlPlaneEndpoint", "networking"}

// Target is what the ConfigMap is to follow.
type Target struct {
	ControlPlane *controlplanev1.KubeadmControlPlane
	Cluster      *clusterv1.Cluster
	// Booted is the configuration that the oldest Machine was given. Only its placeholders can have been rendered.
	Booted *bootstrapv1.ClusterConfiguration
}

// Alignment is the ConfigMap as a Machine of the Target must find it.
type Alignment struct {
	ConfigMap *corev1.ConfigMap
	// Drift names the fields that had to change.
	Drift []string
	// Templated names the fields for which the spec has a placeholder. A value that a node rendered from one is kept.
	Templated []string
	// Blank is true if the stored ConfigMap had no settings at all.
	Blank bool
}

// Text returns the ClusterConfiguration, as kubeadm takes it.
func (a Alignment) Text() string { return a.ConfigMap.Data[dataKey] }

// Align works out what the ConfigMap should be. Its errors never quote the configuration, whose arguments can hold credentials.
func Align(configMap *corev1.ConfigMap, target Target) (Alignment, error) {
	current, err := parse(configMap)
	if err != nil {
		return Alignment{}, err
	}
	wanted, err := render(target)
	if err != nil {
		return Alignment{}, err
	}
	result := Alignment{ConfigMap: configMap, Blank: isBlank(current)}
	aligned := configMap.DeepCopy()
	fields := slices.Clone(governed)
	if _, skip := target.ControlPlane.Annotations[controlplanev1.SkipCoreDNSAnnotation]; !skip {
		fields = append(fields, governedDNS...)
	}
	if result.Blank {
		fields = append(fields, identity...)
	}
	booted := bootedWith(target.Booted)
	if governRepository(aligned, current, wanted, booted) {
		fields = append(fields, "imageRepository")
	}
	if current["apiVersion"] != wanted["apiVersion"] {
		// v1beta4 moved this to each node's own configuration.
		unstructured.RemoveNestedField(current, "apiServer", "timeoutForControlPlane")
	}

	for _, field := range fields {
		if err := result.alignField(field, current, wanted, booted); err != nil {
			return Alignment{}, err
		}
	}
	text, err := encode(current)
	if err != nil {
		return Alignment{}, err
	}
	if len(result.Drift) > 0 {
		aligned.Data[dataKey] = text
		result.ConfigMap = aligned
	}
	return result, nil
}

// alignField gives one field of current its wanted value, and notes what it found.
func (a *Alignment) alignField(field string, current, wanted document, booted bootedTexts) error {
	path := strings.Split(field, ".")
	have, _, _ := unstructured.NestedFieldNoCopy(current, path...)
	want, _, _ := unstructured.NestedFieldNoCopy(wanted, path...)
	if hasPlaceholder(want) {
		a.Templated = append(a.Templated, field)
		want = booted.keepRendered(want, have)
	}
	// v1beta3 does not know the top-level fields that v1beta4 defaults.
	isDefault := isEmpty(want) && reflect.DeepEqual(have, kubeadmDefaults[field]) && (wanted["apiVersion"] == v1beta4 || len(path) > 1)
	if isDefault || same(field, have, want) {
		return nil
	}
	a.Drift = append(a.Drift, field)
	if isEmpty(want) {
		unstructured.RemoveNestedField(current, path...)
		return nil
	}
	return set(current, path, want)
}

// render writes the control plane's configuration in the API version that its kubeadm writes.
func render(target Target) (document, error) {
	kcp, network := target.ControlPlane, target.Cluster.Spec.ClusterNetwork
	version, err := semver.ParseTolerant(kcp.Spec.Version)
	if err != nil {
		return nil, fmt.Errorf("spec.version %q is not a version: %w", kcp.Spec.Version, err)
	}
	configuration := kcp.Spec.KubeadmConfigSpec.ClusterConfiguration.DeepCopy()
	configuration.FeatureGates = upstream.FeatureGates(configuration.FeatureGates, version)
	configuration.ControlPlaneEndpoint = cmp.Or(configuration.ControlPlaneEndpoint, target.Cluster.Spec.ControlPlaneEndpoint.String())
	text, err := kubeadmtypes.MarshalClusterConfigurationForVersion(configuration, version, &kubeadmdata.AdditionalData{
		KubernetesVersion: new("v" + version.String()), ClusterName: &target.Cluster.Name,
		DNSDomain: &network.ServiceDomain, ServiceSubnet: new(network.Services.String()), PodSubnet: new(network.Pods.String()),
	})
	if err != nil {
		return nil, fmt.Errorf("the spec cannot be written for kubeadm %s: %w", kcp.Spec.Version, err)
	}
	var wanted document
	if err := utilyaml.Unmarshal([]byte(text), &wanted); err != nil {
		return nil, fmt.Errorf("the spec cannot be written for kubeadm %s", kcp.Spec.Version)
	}
	return wanted, nil
}

// governRepository reports whether imageRepository is governed. Left unset it is not, since a vendor's kubeadm
// has its own default. But taking back a repository that Keelson wrote must bring back the one before it.
func governRepository(configMap *corev1.ConfigMap, current, wanted document, booted bootedTexts) bool {
	have, _ := current["imageRepository"].(string)
	want, _ := wanted["imageRepository"].(string)
	displaced, remembered := configMap.Annotations[displacedRepository]
	switch {
	case want != "" && want != have && !remembered && !booted.rendered(want):
		metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, displacedRepository, have)
	case want == "" && remembered:
		wanted["imageRepository"] = displaced
		delete(configMap.Annotations, displacedRepository)
	}
	return want != "" || remembered
}

func set(doc document, path []string, value any) error {
	for depth := 1; depth < len(path); depth++ {
		// A section with nothing under it reads as null.
		if parent, _, _ := unstructured.NestedFieldNoCopy(doc, path[:depth]...); parent == nil {
			unstructured.RemoveNestedField(doc, path[:depth]...)
		}
	}
	if err := unstructured.SetNestedField(doc, value, path...); err != nil {
		return fmt.Errorf("its %s has no mapping at %s: correct it with kubectl edit", dataKey, strings.Join(path[:len(path)-1], "."))
	}
	return nil
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case document:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil || value == ""
}

func same(field string, a, b any) bool {
	if strings.HasSuffix(field, ".extraArgs") {
		a, b = sortedByName(a), sortedByName(b)
	}
	return (isEmpty(a) && isEmpty(b)) || reflect.DeepEqual(a, b)
}

func sortedByName(value any) any {
	args, ok := value.([]any)
	if !ok {
		return value
	}
	return slices.SortedStableFunc(slices.Values(args), func(a, b any) int { return cmp.Compare(nameOf(a), nameOf(b)) })
}

// sizeLimit is all that a ConfigMap can hold, and so all that could be written back with the aliases spelled out.
const sizeLimit = corev1.MaxSecretSize

func parse(configMap *corev1.ConfigMap) (document, error) {
	text, ok := configMap.Data[dataKey]
	if !ok {
		return nil, fmt.Errorf("it has no %s key: restore that, for example with kubeadm init phase upload-config kubeadm", dataKey)
	}
	current := document{}
	for parts := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		part, err := parts.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err := limit.YAML(part, sizeLimit); err != nil {
			return nil, err
		}
		var parsed document
		switch {
		case err != nil || utilyaml.Unmarshal(part, &parsed) != nil:
			return nil, fmt.Errorf("its %s is not a YAML mapping: correct it with kubectl edit", dataKey)
		case len(parsed) > 0 && len(current) > 0:
			return nil, fmt.Errorf("its %s holds more than one YAML document, and a rewrite would lose the rest: "+
				"remove them with kubectl edit", dataKey)
		case len(parsed) > 0:
			current = parsed
		}
	}
	if apiVersion := current["apiVersion"]; len(current) > 0 && apiVersion != v1beta3 && apiVersion != v1beta4 {
		return nil, fmt.Errorf("its %s is neither %s nor %s: convert it with kubeadm config migrate", dataKey, v1beta3, v1beta4)
	}
	return current, nil
}

func isBlank(configuration document) bool {
	for field, value := range configuration {
		if field != "apiVersion" && field != "kind" && !isEmpty(value) {
			return false
		}
	}
	return true
}

// encode returns a configuration as text, provided that kubeadm could decode that text.
func encode(configuration document) (string, error) {
	if text, ok := decodable(configuration); ok {
		return text, nil
	}
	// The decoder names no field, so each is tried by itself. One that fails is one of kubeadm's, and so safe to name.
	for _, field := range slices.Sorted(maps.Keys(configuration)) {
		alone := document{"apiVersion": configuration["apiVersion"], "kind": configuration["kind"], field: configuration[field]}
		if _, ok := decodable(alone); !ok {
			return "", fmt.Errorf("its %s has a value of the wrong type in %s: correct it with kubectl edit", dataKey, field)
		}
	}
	return "", fmt.Errorf("its %s is not one that kubeadm can read: correct it with kubectl edit", dataKey)
}

func decodable(configuration document) (string, bool) {
	text, err := yaml.Marshal(configuration)
	if err == nil {
		_, _, err = kubeadmtypes.UnmarshalClusterConfiguration(string(text))
	}
	return string(text), err == nil
}
