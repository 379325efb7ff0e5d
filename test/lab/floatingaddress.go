package lab

import (
	"context"
	"path/filepath"

	bootstrapv1 "sigs.k8s.io/cluster-api/api/bootstrap/kubeadm/v1beta2"

	"github.com/keelson/keelson/test/lab/node"
)

// FloatingAddress is the last of the nodes' subnet. One cluster at a time can use it.
const FloatingAddress = "10.77.0.254"

const floatingAddressImage = "keelson.invalid/labvip:lab"

const floatingAddressPod = `apiVersion: v1
kind: Pod
metadata: {name: kube-vip, namespace: kube-system}
spec:
  hostNetwork: true
  volumes: [{name: kubernetes, hostPath: {path: /etc/kubernetes}}]
  containers:
  - name: kube-vip
    image: "` + floatingAddressImage + `"
    imagePullPolicy: Never
    env: [{name: cp_enable, value: "true"}, {name: address, value: "` + FloatingAddress + `"}]
    securityContext: {capabilities: {add: [NET_ADMIN, NET_RAW]}}
    volumeMounts: [{name: kubernetes, mountPath: /etc/kubernetes, readOnly: true}]
`

// FloatingAddressPod returns a static Pod that keeps FloatingAddress on one control-plane node, as kube-vip would,
// and the entry for ClusterSpec.Images that it needs.
func (l *Lab) FloatingAddressPod(ctx context.Context) (manifest bootstrapv1.File, archive string, err error) {
	program, err := l.tools.BuildLocal(ctx, "test", "lab/cmd/labvip")
	if err != nil {
		return manifest, "", err
	}
	archive = filepath.Join(l.Dir, "labvip.tar")
	manifest = bootstrapv1.File{Path: "/etc/kubernetes/manifests/kube-vip.yaml", Content: floatingAddressPod}
	return manifest, archive, node.PackImage(archive, program, "labvip", floatingAddressImage)
}
