apiVersion: v1
kind: Pod
metadata:
  name: hush
  namespace: kube-system
spec:
  hostNetwork: true
  containers:
  - name: hush
    image: registry.example.com/hush:v1
    args: ["--address=$(ADDRESS)"]
    env:
    - name: PORT
      value: "6443"
    volumeMounts:
    - name: kubeconfig
      mountPath: /kubeconfig
  volumes:
  - name: kubeconfig
    hostPath:
      path: /etc/kubernetes/admin.conf
