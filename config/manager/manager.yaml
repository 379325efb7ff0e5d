apiVersion: v1
kind: Namespace
metadata: {name: system}
---
apiVersion: v1
kind: Service
metadata: {name: webhook-service, namespace: system}
spec:
  selector: {app.kubernetes.io/name: keelson}
  ports: [{port: 443, targetPort: webhooks}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: controller-manager}
spec:
  replicas: ${KEELSON_REPLICAS:=1}
  selector:
    matchLabels: {app.kubernetes.io/name: keelson}
  template:
    metadata:
      # Cluster API's scrape configuration selects on the provider. The selector above cannot change in an upgrade.
      labels: {app.kubernetes.io/name: keelson, cluster.x-k8s.io/provider: control-plane-keelson}
    spec:
      serviceAccountName: manager
      # A self-hosted cluster may have no other nodes.
      tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app.kubernetes.io/name: keelson}}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: webhook-cert
          secret: {secretName: keelson-webhook-service-cert}
      containers:
        - name: manager
          image: keelson-manager
          # clusterctl fills in the variables.
          args:
            - --leader-elect
            - --webhook-cert-dir=/certs
            - --blocked-management-versions=${KEELSON_BLOCKED_MANAGEMENT_VERSIONS:=none}
            - --diagnostics-address=${CAPI_DIAGNOSTICS_ADDRESS:=:8443}
            - --insecure-diagnostics=${CAPI_INSECURE_DIAGNOSTICS:=false}
            - --node-helper-image=${KEELSON_NODE_HELPER_IMAGE:=self}
            # One argument, because cluster-api-operator rewrites only the first of this name.
            - "--feature-gates=ClusterTopology=${CLUSTER_TOPOLOGY:=false},\
              InPlaceUpdates=${EXP_IN_PLACE_UPDATES:=false},\
              KubeadmBootstrapFormatIgnition=${EXP_KUBEADM_BOOTSTRAP_FORMAT_IGNITION:=false},\
              MachinePool=${EXP_MACHINE_POOL:=true},\
              MachineTaintPropagation=${EXP_MACHINE_TAINT_PROPAGATION:=false},\
              PriorityQueue=${EXP_PRIORITY_QUEUE:=true}"
          # No limit: memory grows with the fleet, and a manager that is killed for it repairs nothing.
          resources: {requests: {cpu: 100m, memory: 256Mi}}
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          ports:
            - {name: webhooks, containerPort: 9443}
            - {name: health, containerPort: 9440}
            - {name: metrics, containerPort: 8443}
          readinessProbe: {httpGet: {port: health, path: /readyz}}
          livenessProbe: {httpGet: {port: health, path: /healthz}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: webhook-cert, mountPath: /certs, readOnly: true}]
---
# With two replicas, a drain waits until the other serves the webhooks. With one, it never waits.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: controller-manager}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {app.kubernetes.io/name: keelson}}
