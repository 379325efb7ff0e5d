# Templates are joined from the files here. The test fills in the words that begin with LAB_.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: LabMachineTemplate
metadata:
  name: node
  labels: {kcp-adoption.step2: ""}
spec: {template: {spec: {size: any}}}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata: {name: worker}
spec: {template: {spec: LAB_WORKER_CONFIG}}
