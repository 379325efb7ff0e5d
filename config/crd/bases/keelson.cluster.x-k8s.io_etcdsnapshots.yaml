---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: etcdsnapshots.keelson.cluster.x-k8s.io
spec:
  group: keelson.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: EtcdSnapshot
    listKind: EtcdSnapshotList
    plural: etcdsnapshots
    singular: etcdsnapshot
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterName
      name: Cluster
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.takenAt
      name: Taken
      type: string
    - jsonPath: .status.kubernetesVersion
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: EtcdSnapshot is one snapshot of a cluster's etcd. Create one
          to take one. Deleting one deletes no data.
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
            description: EtcdSnapshotSpec names the cluster to save.
            properties:
              clusterName:
                description: clusterName is that of a Cluster in the same namespace.
                maxLength: 253
                minLength: 1
                type: string
            required:
            - clusterName
            type: object
            x-kubernetes-validations:
            - message: 'cannot change: create another EtcdSnapshot'
              reason: FieldValueForbidden
              rule: self == oldSelf
          status:
            description: EtcdSnapshotStatus repeats what the bucket says. No restore
              relies on it.
            properties:
              finishedAt:
                description: finishedAt is when it became Ready or Failed.
                format: date-time
                type: string
              kubernetesVersion:
                type: string
              message:
                description: message gives the progress, the cause of a failure, or
                  why it is set aside.
                type: string
              object:
                description: object is its name in the bucket.
                type: string
              phase:
                description: SnapshotPhase is how far a snapshot has come.
                enum:
                - Pending
                - Running
                - Ready
                - Failed
                - SetAside
                type: string
              revision:
                description: revision is the one that a restore builds Machines from.
                type: string
              size:
                description: size is that of the stored object, in bytes.
                format: int64
                type: integer
              takenAt:
                description: takenAt is the moment that the snapshot shows.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
