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
          serves a snapshot, or a surviving member's data.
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
                  Its control-plane Machines are destroyed once a new one has the
                  data.
                maxLength: 253
                minLength: 1
                type: string
              force:
                description: force replaces a cluster that has a quorum, after a snapshot
                  of that cluster.
                type: boolean
              giveUp:
                description: |-
                  giveUp names control-plane Machines that may be destroyed first, to free a host. That is before any new Machine
                  is known to work, and before their members can be asked or saved.
                items:
                  maxLength: 253
                  type: string
                maxItems: 9
                type: array
                x-kubernetes-list-type: set
              latest:
                description: 'latest takes the newest data that there is: that of
                  a member which still serves it, or else the newest snapshot.'
                type: boolean
              machineTemplate:
                description: machineTemplate names an infrastructure machine template
                  in the same namespace, to use in place of the snapshot's own.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              rehearse:
                description: rehearse has a new Machine build and check the data,
                  and then removes that Machine. Nothing is destroyed.
                type: boolean
              snapshot:
                description: snapshot is the name of one of that Cluster's snapshots.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
            required:
            - clusterName
            type: object
            x-kubernetes-validations:
            - message: 'cannot change: create another EtcdRestore'
              reason: FieldValueForbidden
              rule: self == oldSelf
            - message: needs either snapshot or latest, and not both
              rule: has(self.snapshot) != (has(self.latest) && self.latest)
            - fieldPath: .giveUp
              message: 'a rehearsal destroys nothing: leave this out'
              rule: '!(has(self.giveUp) && has(self.rehearse) && self.rehearse)'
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
                    description: clusterID is the UID of the snapshot's kube-system
                      namespace.
                    type: string
                  etcdRevision:
                    description: |-
                      etcdRevision is the least at which the restored etcd starts. No other cluster has reached it, so it proves that one
                      serves this restore's data.
                    format: int64
                    type: integer
                  revision:
                    description: revision is the one that the Machines are built from,
                      but for a machineTemplate.
                    type: string
                  sha256:
                    description: sha256 is that of the stored object. No other is
                      restored.
                    type: string
                  snapshot:
                    description: snapshot is the one that was checked, and takenAt
                      the moment that it shows. With latest there may be none.
                    type: string
                  takenAt:
                    format: date-time
                    type: string
                required:
                - at
                - etcdRevision
                - revision
                type: object
              loses:
                type: string
              machine:
                description: machine is the name of the staged Machine.
                type: string
              message:
                description: message says what is being done or waited for, or why
                  the restore is over.
                type: string
              phase:
                description: RestorePhase is how far a restore has come.
                enum:
                - Checking
                - Staging
                - Fencing
                - Restoring
                - Rebuilding
                - Completed
                - Rehearsed
                - Refused
                - Failed
                type: string
              source:
                description: source says where its data is from, and loses what is
                  not in that data.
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
