---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: etcdrestores.keelson.cluster.x-k8s.io
spec:
  group: keelson.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: EtcdRestore
    listKind: EtcdRestoreList
    plural: etcdrestores
    singular: etcdrestore
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .spec.snapshot
      name: Snapshot
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: EtcdRestore replaces a cluster's control plane with one that
          serves a snapshot. Every write since that snapshot is lost.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: EtcdRestoreSpec says what to restore.
            properties:
              clusterName:
                description: clusterName is that of a Cluster in the same namespace.
                  All its control-plane Machines are destroyed.
                maxLength: 253
                minLength: 1
                type: string
              force:
                description: force replaces a cluster that has a quorum, after a snapshot
                  of that cluster.
                type: boolean
              snapshot:
                description: snapshot is the name of one of that Cluster's snapshots.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
            required:
            - clusterName
            - snapshot
            type: object
            x-kubernetes-validations:
            - message: 'cannot change: create another EtcdRestore'
              reason: FieldValueForbidden
              rule: self == oldSelf
          status:
            description: EtcdRestoreStatus is the progress of a restore.
            properties:
              checked:
                description: CheckedSnapshot is what was found out about a snapshot
                  before anything was destroyed.
                properties:
                  at:
                    description: at is when the checks passed.
                    format: date-time
                    type: string
                  clusterID:
                    description: |-
                      clusterID is the UID of the snapshot's kube-system namespace, and etcdRevision the least at which the restored etcd
                      starts. The two together prove that a cluster serves this restore's data.
                    type: string
                  etcdRevision:
                    format: int64
                    type: integer
                  revision:
                    description: revision is the one that the Machines are built from.
                    type: string
                  sha256:
                    description: sha256 is that of the stored object. No other is
                      restored.
                    type: string
                required:
                - at
                - clusterID
                - etcdRevision
                - revision
                - sha256
                type: object
              message:
                description: message says what is being done or waited for, or why
                  the restore is over.
                type: string
              phase:
                description: RestorePhase is how far a restore has come.
                enum:
                - Checking
                - Fencing
                - Restoring
                - Rebuilding
                - Completed
                - Refused
                - Failed
                type: string
              workers:
                description: workers says which of them need a restart or a replacement.
                  It has at most 100 entries.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
