package admission_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson/keelson/api/v1alpha1"
)

const (
	configField    = "spec.kubeadmConfigSpec"
	clusterField   = configField + ".clusterConfiguration"
	apiServerField = clusterField + ".apiServer.extraArgs"
)

// arg sets the only extra argument at a path.
func (f *fixture) arg(path, name, value string) object {
	if f.api == v1beta1 {
		return at(path, object{name: value})
	}
	return at(path, []object{{"name": name, "value": value}})
}

// built adds a joined Machine with a KubeadmConfig that has the control plane's kubeadmConfigSpec.
func (f *fixture) built(v string, patches ...object) {
	f.t.Helper()
	configs := resource{"bootstrap.cluster.x-k8s.io", "KubeadmConfig"}
	spec, _ := merged(at(configField+".preKubeadmCommands", []string{"true"}), merged(patches...))["spec"].(object)
	f.create(configs, name, at("spec", spec["kubeadmConfigSpec"])).store()
	f.newCluster().store()
	f.newControlPlane(version(v), merged(patches...)).store()
	f.newMachine(name, v, label("cluster.x-k8s.io/control-plane", ""), at("spec.bootstrap.configRef", f.reference(configs.group, configs.kind))).store()
	f.patch(machines, name, at("status.nodeRef.name", name), "status").store()
	f.serveAPI(http.NotFound)
}

func TestAnUpgradePastARemovedFlagMustDropIt(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.built("v1.32.3", f.arg(apiServerField, "cloud-provider", "external"))
		f.edit(version("v1.32.9")).accepted()
		f.edit(version("v1.33.4")).refused(apiServerField+"[cloud-provider]", "removed the flag", "1.33", v1alpha1.AllowFlagsAnnotation)
		f.edit(version("v1.33.4"), annotation(v1alpha1.AllowFlagsAnnotation, "cloud-provider")).accepted()
		f.edit(version("v1.33.4"), at(apiServerField, nil), at(clusterField+".apiServer.certSANs", []string{"a.example.com"})).accepted()
	})
}

func TestEachKindOfDoomedEditIsRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t, v1beta2)
	f.built("v1.34.3")
	const kubeletField = configField + ".joinConfiguration.nodeRegistration.kubeletExtraArgs"
	for field, c := range map[string]struct {
		edit object
		says string
	}{
		apiServerField + "[audit-log-pth]":            {f.arg(apiServerField, "audit-log-pth", "-"), "audit-log-path"},
		apiServerField + "[audit-log-maxage]":         {f.arg(apiServerField, "audit-log-maxage", "week"), "audit-log-maxage"},
		apiServerField + "[enable-admission-plugins]": {f.arg(apiServerField, "enable-admission-plugins", "PodSecurityPolicy"), "PodSecurityPolicy"},
		kubeletField + "[feature-gates]":              {f.arg(kubeletField, "feature-gates", "DevicePluginCDIDevices=true"), "1.34"},
		kubeletField + "[node-labels]":                {f.arg(kubeletField, "node-labels", "node-role.kubernetes.io/edge="), "node-role.kubernetes.io/edge"},
		clusterField + ".apiServer.certSANs":          {at(clusterField+".apiServer.certSANs", []string{"a.example.com:6443"}), "no port"},
		clusterField + ".etcd.local.imageTag":         {at(clusterField+".etcd.local.imageTag", "3.5.21-0"), "cannot join a cluster of 3.6"},
		"spec.rollout.before.certificatesExpiryDays":  {at("spec.rollout.before.certificatesExpiryDays", 400), "365"},
	} {
		f.edit(c.edit).refused(field, c.says)
	}
	f.edit(f.arg(apiServerField, "audit-log-maxage", "{{ ds.meta_data.days }}")).accepted()
	f.edit(f.arg(apiServerField, "audit-policy-file", "/etc/audit/policy.yaml")).warned("/etc/audit/policy.yaml")
	f.newTemplate("typo", inTemplate(f.arg(apiServerField, "audit-log-pth", "-"))).refused("spec.template."+apiServerField+"[audit-log-pth]", "audit-log-path")
	f.newTemplate("older", inTemplate(f.arg(apiServerField, "cloud-provider", "external"))).warned("from that minor on")
}

func TestAStoredFlagBlocksNoUnrelatedEdit(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		vendor := f.arg(apiServerField, "vendor-thing", "1")
		f.newCluster().store()
		f.newControlPlane(vendor).refused(apiServerField+"[vendor-thing]", "vendor-thing")
		f.patch(clusters, name, paused).store()
		f.newControlPlane(vendor).warned("paused", "vendor-thing")
		f.newControlPlane(vendor).store()
		f.join("v1.33.4")
		f.edit(version("v1.33.5"), at(configField+".preKubeadmCommands", []string{"true"})).accepted()
	})
}

func TestDroppingEncryptionIsWarnedOf(t *testing.T) {
	inBothAPIs(t, func(f *fixture) {
		f.built("v1.34.3", f.arg(apiServerField, "encryption-provider-config", "/etc/kubernetes/pki/encryption.yaml"))
		f.edit(at(apiServerField, nil), at(clusterField+".apiServer.certSANs", []string{"a.example.com"})).warned("become unreadable")
	})
}

func TestAFirstCoreDNSPinIsComparedWithWhatRuns(t *testing.T) {
	t.Parallel()
	f := newFixture(t, v1beta2)
	f.built("v1.34.3")
	const tagField = clusterField + ".dns.imageTag"
	labels := map[string]string{"app": "coredns"}
	f.Expect(client.IgnoreAlreadyExists(env.Client.Create(t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "coredns"},
		Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "coredns", Image: "registry.k8s.io/coredns/coredns:v1.12.1"}}},
		}},
	}))).To(Succeed())
	f.serveAPI(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	f.edit(at(tagField, "v1.11.1")).warned("did not say in time")
	// The lab's own API server stands in for the cluster's.
	f.becomeManager()
	f.edit(at(tagField, "v1.11.1")).refused(tagField, "CoreDNS 1.12.1 runs")
	f.edit(at(tagField, "v1.12.1")).accepted()
}

func TestWhatASpecNamesAndDoesNotExistIsWarnedOf(t *testing.T) {
	t.Parallel()
	f := newFixture(t, v1beta2)
	f.Expect(env.Client.Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: f.namespace, Name: "present"}})).To(Succeed())
	unpaused := at("metadata.annotations", nil)
	file := func(secret string) object {
		return object{"path": "/etc/" + secret, "contentFrom": at("secret", object{"name": secret, "key": "value"})}
	}
	f.newControlPlane(unpaused, at(configField+".files", []object{file("absent"), file("present")})).
		warned(`Secret "absent" does not exist`, `Secret "present" does not have the key "value"`, `DevMachineTemplate "subject" does not exist`)
	f.newControlPlane(unpaused, at("spec.machineTemplate.spec.infrastructureRef.kind", "DevMachineTemplat")).warned(`the kind "DevMachineTemplat.`)
}

func TestAChangeOfALiveClustersNetworkIsWarnedOf(t *testing.T) {
	t.Parallel()
	f := newFixture(t, v1beta2)
	endpoint := func(host string) object { return at("spec.controlPlaneEndpoint", object{"host": host, "port": 6443}) }
	services := at("spec.clusterNetwork.services.cidrBlocks", []string{"10.128.0.0/16"})
	f.newCluster(endpoint("a.example.com")).store()
	f.patch(clusters, name, merged(endpoint("b.example.com"), services)).accepted()
	f.patch(clusters, name, at("status.initialization.controlPlaneInitialized", true), "status").store()
	f.patch(clusters, name, merged(endpoint("b.example.com"), services)).warned("keeps its old endpoint", "keep the range")
}

func TestWhatIsInsideAFileIsJudged(t *testing.T) {
	t.Parallel()
	f := newFixture(t, v1beta2)
	const policy, manifest = "/etc/kubernetes/pki/audit.yaml", "/etc/kubernetes/manifests/own.yaml"
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: own}\nspec: {serviceAccountName: own, containers: [{name: own, image: own}]}"
	files := func(level string) object {
		return at(configField+".files", []object{
			{"path": policy, "content": "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: " + level + "}]"}, {"path": manifest, "content": pod},
		})
	}
	f.built("v1.33.4", files("None"), f.arg(apiServerField, "audit-policy-file", policy))
	f.edit(files("Metadata")).accepted()
	f.edit(files("Metdata")).refused(configField+".files["+policy+"]", "rules[0].level", v1alpha1.AllowFlagsAnnotation)
	f.edit(files("Metdata"), annotation(v1alpha1.AllowFlagsAnnotation, policy)).accepted()
	f.edit(version("v1.34.3")).refused(configField+".files["+manifest+"]", "from 1.34 on")
}

// The webhook answers "try it again" once its budget is spent, so a verdict shows that it was not.
func TestTheLargestSpecIsJudgedInTime(t *testing.T) {
	f := newFixture(t, v1beta2)
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: own}\nspec:\n  containers:\n  - name: own\n    image: own\n    env:\n"
	largest := func(first string) object {
		files := []object{{"path": "/etc/kubernetes/manifests/0.yaml", "content": first}}
		for i := range 80 {
			files = append(files, object{"path": fmt.Sprintf("/etc/kubernetes/manifests/own-%d.yaml", i), "content": pod + strings.Repeat("    - {name: A, value: a}\n", 380)})
		}
		return at(configField+".files", files)
	}
	f.built("v1.34.3", largest(pod))
	f.edit(largest("kind: Deployment")).refused(configField+".files[/etc/kubernetes/manifests/0.yaml]", "its kind is not Pod")
}
