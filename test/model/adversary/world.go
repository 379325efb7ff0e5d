// Package adversary checks that no Machine is built from content that was not admitted, against a user who may edit the
// control plane, its Machines and its template, under a restricted policy that waits for approval.
//
// Those edits aim at how content is named and compared, which package model takes for granted. So this world holds real
// objects, and the real observer reads them. Its one Machine is always healthy, and comes and goes in one step.
package adversary

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"
	controlplanev1 "sigs.k8s.io/cluster-api/api/controlplane/kubeadm/v1beta2"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/keelson/keelson/test/twins"
)

const name = "model"

// The clock stands still.
var now = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)

// content is the truth about what a Machine is built from, or a cluster is given. No name or hash has a part in it.
type content struct {
	File, Image, Discovery, DNS, JoinFlag string
}

func contentOf(kcp *controlplanev1.KubeadmControlPlane, template *unstructured.Unstructured) content {
	spec := &kcp.Spec.KubeadmConfigSpec
	c := content{File: spec.Files[0].Content, Discovery: spec.JoinConfiguration.Discovery.File.KubeConfigPath, DNS: spec.ClusterConfiguration.DNS.ImageRepository}
	c.Image, _, _ = unstructured.NestedString(template.Object, "spec", "template", "spec", "image")
	for _, flag := range spec.JoinConfiguration.NodeRegistration.KubeletExtraArgs {
		c.JoinFlag = flag.Name
	}
	return c
}

// machine is a Machine with its two objects, and the truth about them.
type machine struct {
	Object *clusterv1.Machine
	Config *bootstrapv1.KubeadmConfig
	Infra  *metav1.PartialObjectMetadata
	Built  content
	// Hidden is true while it has neither its label nor its owner.
	Hidden bool
}

// consent is an approval that has yet to be used.
type consent struct {
	Content   content
	Expedited bool
}

// world is one state. Its objects are shared between states, so whoever changes one copies it first.
type world struct {
	KCP       *controlplanev1.KubeadmControlPlane
	Template  *unstructured.Unstructured
	Revisions []*corev1.Secret
	Machines  []machine
	Frozen    bool
	// PolicyMissing is true after a restore, until the policy is back.
	PolicyMissing bool

	// Admitted is each content that was rightly admitted, and Consents are the approvals that could admit another.
	Admitted []content
	Consents []consent
	// Freed is true once an approver has said to go on without the missing policy.
	Freed bool
	// Edits and Approvals count against the bounds.
	Edits, Approvals int
}

func (w world) key() string {
	encoded, _ := json.Marshal(w) // API types always marshal.
	return string(encoded)
}

// clone returns a world whose control plane and lists may be changed.
func (w world) clone() world {
	w.KCP = w.KCP.DeepCopy()
	w.Revisions, w.Machines = slices.Clone(w.Revisions), slices.Clone(w.Machines)
	w.Admitted, w.Consents = slices.Clone(w.Admitted), slices.Clone(w.Consents)
	return w
}

func (w world) spec() content { return contentOf(w.KCP, w.Template) }

var cluster = &clusterv1.Cluster{
	ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: name},
	Spec:       clusterv1.ClusterSpec{ControlPlaneEndpoint: clusterv1.APIEndpoint{Host: "model.invalid", Port: 6443}},
	Status:     clusterv1.ClusterStatus{Initialization: clusterv1.ClusterInitializationStatus{InfrastructureProvisioned: new(true)}},
}

// newTemplate returns an object of its own for each image, as if the last had been deleted.
func newTemplate(image string) *unstructured.Unstructured {
	template := &unstructured.Unstructured{Object: map[string]any{
		"spec": map[string]any{"template": map[string]any{"spec": map[string]any{"image": image}}},
	}}
	template.SetGroupVersionKind(clusterv1.GroupVersionInfrastructure.WithKind("DevMachineTemplate"))
	template.SetName(twins.Template)
	template.SetUID(types.UID(image))
	return template
}

const (
	firstFile  = "first"
	firstImage = "first"
)

// newControlPlane has no Machine yet.
func newControlPlane() world {
	kcp := &controlplanev1.KubeadmControlPlane{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: name, UID: "first", Annotations: map[string]string{}}}
	twins.WithFile(firstFile)(kcp)
	kcp.Spec.Rollout.Before.CertificatesExpiryDays = 7
	w := world{KCP: kcp, Template: newTemplate(firstImage)}
	w.Admitted = []content{w.spec()}
	return w
}
