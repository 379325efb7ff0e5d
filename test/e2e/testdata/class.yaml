apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: LabClusterTemplate
metadata: {name: lab}
spec: {template: {spec: {region: any}}}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata: {name: lab}
spec:
  template:
    spec:
      kubeadmConfigSpec: LAB_CONTROL_PLANE_CONFIG
      rollout:
        strategy:
          type: RollingUpdate
          rollingUpdate:
            maxSurge: ${MAX_SURGE:=1}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {name: lab}
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: LabClusterTemplate, name: lab}
  controlPlane:
    metadata: {labels: {from: class}, annotations: {from: class}}
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: lab}
    machineInfrastructure:
      templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: LabMachineTemplate, name: node}
  workers:
    machineDeployments:
      - class: worker
        bootstrap:
          templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, name: worker}
        infrastructure:
          templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: LabMachineTemplate, name: node}
