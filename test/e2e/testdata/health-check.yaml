apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata: {name: "${CLUSTER_NAME}"}
spec:
  clusterName: ${CLUSTER_NAME}
  selector: {matchLabels: {mhc-test: fail}}
  checks:
    nodeStartupTimeoutSeconds: 30
    unhealthyNodeConditions: [{type: e2e.remediation.condition, status: "False", timeoutSeconds: 10}]
