# A scrape of the manager for the Prometheus operator, with an account that may read the metrics and nothing else.
apiVersion: v1
kind: ServiceAccount
metadata: {name: keelson-metrics-reader, namespace: keelson-system}
---
apiVersion: v1
kind: Secret
metadata:
  name: keelson-metrics-reader
  namespace: keelson-system
  annotations: {kubernetes.io/service-account.name: keelson-metrics-reader}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: keelson-metrics-reader}
rules: [{nonResourceURLs: [/metrics], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: keelson-metrics-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: keelson-metrics-reader}
subjects: [{kind: ServiceAccount, name: keelson-metrics-reader, namespace: keelson-system}]
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: keelson, namespace: keelson-system}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: keelson}}
  podMetricsEndpoints:
    - port: metrics
      scheme: https
      # The manager makes this certificate anew at each start.
      tlsConfig: {insecureSkipVerify: true}
      authorization: {credentials: {name: keelson-metrics-reader, key: token}}
