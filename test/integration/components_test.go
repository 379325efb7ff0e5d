package integration_test

import (
	"bytes"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/keelson/keelson/api/v1alpha1"
)

// components renders what clusterctl would install, with every variable at its default.
func components(t *testing.T) []unstructured.Unstructured {
	g := NewWithT(t)
	text, err := env.KubectlCommand(t.Context(), "kustomize", filepath.Join(env.RepoDir(), "config/default")).Output()
	g.Expect(err).NotTo(HaveOccurred())
	text = regexp.MustCompile(`\$\{\w+:=([^}]+)}`).ReplaceAll(text, []byte("$1"))
	g.Expect(regexp.MustCompile(`\$\{.*}`).FindAllString(string(text), -1)).To(BeEmpty(), "variables that clusterctl would insist on")
	var objects []unstructured.Unstructured
	for document := range bytes.SplitSeq(text, []byte("\n---\n")) {
		var object unstructured.Unstructured
		g.Expect(yaml.Unmarshal(document, &object)).To(Succeed())
		objects = append(objects, object)
	}
	return objects
}

func component[T any](t *testing.T, objects []unstructured.Unstructured, kind, name string) (typed T) {
	t.Helper()
	g := NewWithT(t)
	i := slices.IndexFunc(objects, func(o unstructured.Unstructured) bool { return o.GetKind() == kind && o.GetName() == name })
	g.Expect(i).NotTo(Equal(-1), "%s %s", kind, name)
	g.Expect(runtime.DefaultUnstructuredConverter.FromUnstructured(objects[i].Object, &typed)).To(Succeed())
	return typed
}

func shippedContainer(t *testing.T) corev1.Container {
	return component[appsv1.Deployment](t, components(t), "Deployment", "keelson-controller-manager").Spec.Template.Spec.Containers[0]
}

//keelson:core
func TestComponentsKeepTheProviderContract(t *testing.T) {
	t.Parallel()
	g, objects := NewWithT(t), components(t)
	for _, plural := range []string{"kubeadmcontrolplanes", "kubeadmcontrolplanetemplates"} {
		crd := component[apiextensionsv1.CustomResourceDefinition](t, objects, "CustomResourceDefinition", plural+"."+controlplanev1.GroupVersion.Group)
		g.Expect(crd.Labels).To(And(HaveKeyWithValue("cluster.x-k8s.io/v1beta1", "v1beta1"), HaveKeyWithValue("cluster.x-k8s.io/v1beta2", "v1beta2")))
		service := crd.Spec.Conversion.Webhook.ClientConfig.Service
		g.Expect(component[corev1.Service](t, objects, "Service", service.Name).Namespace).To(Equal(service.Namespace))
	}
	g.Expect(component[apiextensionsv1.CustomResourceDefinition](t, objects, "CustomResourceDefinition", "rolloutpolicies."+v1alpha1.GroupVersion.Group).Labels).
		To(HaveKey("clusterctl.cluster.x-k8s.io/move"))
	g.Expect(component[rbacv1.ClusterRole](t, objects, "ClusterRole", "keelson-system-provider-kinds").AggregationRule.ClusterRoleSelectors).
		To(ConsistOf(HaveField("MatchLabels", HaveKey("kubeadm.controlplane.cluster.x-k8s.io/aggregate-to-manager"))))
	g.Expect(strings.Count(strings.Join(shippedContainer(t).Args, " "), "--feature-gates")).To(Equal(1), "cluster-api-operator rewrites only the first")
	g.Expect(shippedContainer(t).Env).To(ConsistOf(HaveField("Name", "POD_NAMESPACE"), HaveField("Name", "POD_NAME"), HaveField("Name", "POD_UID")))

	for _, object := range objects {
		// This lab has no cert-manager CRDs.
		if object.GroupVersionKind().Group != "cert-manager.io" {
			err := env.Client.Create(t.Context(), &object, client.DryRunAll, client.FieldValidation("Strict"))
			g.Expect(client.IgnoreAlreadyExists(err)).To(Succeed(), "%s %s", object.GetKind(), object.GetName())
		}
	}
}
