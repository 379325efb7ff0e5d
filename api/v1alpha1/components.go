package v1alpha1

// AllowFlagsAnnotation, on a KubeadmControlPlane, its Cluster or a template, lists the component flags, feature gates,
// admission plugins and fields to accept unchecked, separated by commas. Each refusal gives the name to list.
const AllowFlagsAnnotation = "keelson.cluster.x-k8s.io/allow-flags"
