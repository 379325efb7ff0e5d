package files

import (
	"bytes"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	podsecurity "k8s.io/pod-security-admission/admission/api"
	podsecurityv1 "k8s.io/pod-security-admission/admission/api/v1"
	podsecurityvalidation "k8s.io/pod-security-admission/admission/api/validation"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/internal/limit"
	"github.com/keelson/keelson/internal/rules/versions"
)

// Plugin is where an admission plugin gets its configuration: from its entry, or else from the file at a path.
type Plugin struct {
	Field, Path string
	Inline      []byte
}

// Admission judges the file of the flag admission-control-config-file. The plugins are by name, and nil if they are not known.
func Admission(content []byte, minor versions.Minor) (_ Verdict, plugins map[string]Plugin) {
	v, config := verdictAt(minor), &apiserverv1.AdmissionConfiguration{}
	isOnePluginsOwn := kindOf(content) != "AdmissionConfiguration" &&
		(bytes.Contains(content, []byte("imagePolicy")) || bytes.Contains(content, []byte("podNodeSelectorPluginConfig")))
	versions := map[string]uint64{configGroup + "v1": 0, "apiserver.k8s.io/v1alpha1": 0}
	f := format{kind: "AdmissionConfiguration", versions: versions, strictSince: 32}
	if isOnePluginsOwn || !v.decode(content, f, config) {
		return v, nil
	}
	plugins = map[string]Plugin{}
	// A plugin takes the first entry with its name.
	for i, entry := range slices.Backward(config.Plugins) {
		plugin := Plugin{Field: fmt.Sprintf("plugins[%d]", i), Path: entry.Path}
		if entry.Configuration != nil {
			plugin.Inline, plugin.Path = entry.Configuration.Raw, ""
		}
		plugins[entry.Name] = plugin
	}
	return v, plugins
}

// PluginConfiguration judges what an admission plugin is given. It knows those that people most often configure.
func PluginConfiguration(name string, content []byte, minor versions.Minor) Verdict {
	v := verdictAt(minor)
	switch name {
	case "PodSecurity":
		v.checkPodSecurity(content)
	case "EventRateLimit":
		v.checkEventRateLimit(content)
	case "ImagePolicyWebhook":
		var config struct {
			ImagePolicy struct{ KubeConfigFile string }
		}
		if limit.YAML(content, MostBytes) == nil && yaml.Unmarshal(content, &config) == nil {
			v.need("imagePolicy.kubeConfigFile", config.ImagePolicy.KubeConfigFile)
		}
	}
	return v
}

func (v *Verdict) checkPodSecurity(content []byte) {
	const group = "pod-security.admission.config.k8s.io/"
	f := format{kind: "PodSecurityConfiguration", versions: map[string]uint64{group + "v1": 0, group + "v1beta1": 0, group + "v1alpha1": 0}}
	config := &podsecurity.PodSecurityConfiguration{}
	if len(content) > 0 && v.load(content, f, &podsecurityv1.PodSecurityConfiguration{}, config) {
		v.addInvalid(true, podsecurityvalidation.ValidatePodSecurityConfiguration(config))
	}
}

// eventRateLimit has a type of its own, since Kubernetes' cannot be imported.
type eventRateLimit struct {
	metav1.TypeMeta `json:",inline"`
	Limits          []struct {
		Type      string `json:"type"`
		QPS       int32  `json:"qps"`
		Burst     int32  `json:"burst"`
		CacheSize int32  `json:"cacheSize"`
	} `json:"limits"`
}

func (v *Verdict) checkEventRateLimit(content []byte) {
	var config eventRateLimit
	f := format{kind: "Configuration", versions: map[string]uint64{"eventratelimit.admission.k8s.io/v1alpha1": 0}, strictSince: never}
	if !v.decode(content, f, &config) {
		return
	}
	if len(config.Limits) == 0 {
		v.refuse("it has no limits: add one")
	}
	for i, each := range config.Limits {
		if !slices.Contains([]string{"Server", "Namespace", "User", "SourceAndObject"}, each.Type) {
			v.refuse("limits[%d].type is not known: write Server, Namespace, User or SourceAndObject", i)
		} else if each.QPS <= 0 || each.Burst <= 0 {
			v.refuse("limits[%d] lets no event through: set qps and burst above zero", i)
		}
	}
}
