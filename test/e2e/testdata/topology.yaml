apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: "${CLUSTER_NAME}"}
spec:
  topology:
    classRef: {name: lab}
    version: ${KUBERNETES_VERSION}
    controlPlane:
      metadata: {labels: {until: edited}, annotations: {until: edited}}
      replicas: ${CONTROL_PLANE_MACHINE_COUNT}
      taints: LAB_TAINTS
    workers:
      machineDeployments:
        - class: worker
          name: w
          replicas: ${WORKER_MACHINE_COUNT}
          taints: LAB_TAINTS
