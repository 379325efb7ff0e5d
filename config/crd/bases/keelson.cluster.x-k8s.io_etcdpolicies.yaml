---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    clusterctl.cluster.x-k8s.io/move: ""
  name: etcdpolicies.keelson.cluster.x-k8s.io
spec:
  group: keelson.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: EtcdPolicy
    listKind: EtcdPolicyList
    plural: etcdpolicies
    singular: etcdpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.snapshots.store.bucket
      name: Bucket
      type: string
    - jsonPath: .spec.snapshots.every
      name: Every
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          EtcdPolicy has the etcd of the Clusters that it selects saved and defragmented. Where several select a Cluster, the
          first by name that has snapshots counts for those, and likewise for defragment.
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
            description: EtcdPolicySpec says how the stacked etcd of some Clusters
              is looked after.
            properties:
              clusterSelector:
                description: clusterSelector picks Clusters by their labels. An empty
                  selector picks all.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              defragment:
                description: Defragment says when a member's database is worth rewriting.
                properties:
                  freePercent:
                    default: 45
                    description: freePercent is how much of the file must be unused.
                    format: int32
                    maximum: 99
                    minimum: 10
                    type: integer
                  minSize:
                    default: 100Mi
                    description: minSize is how large the file must be, as a quantity.
                    maxLength: 32
                    type: string
                type: object
              namespaceSelector:
                description: |-
                  namespaceSelector keeps the policy to the namespaces with these labels, which a tenant cannot choose as they can
                  a Cluster's. Absent means every namespace.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              snapshots:
                description: Snapshots says where and when etcd is saved.
                properties:
                  beforeUpgrade:
                    description: beforeUpgrade makes a new version of Kubernetes or
                      etcd wait for a snapshot.
                    type: boolean
                  encryptionKey:
                    description: encryptionKey has the key "identity", as age-keygen
                      writes it. The first identity encrypts, and any can decrypt.
                    properties:
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        maxLength: 63
                        minLength: 1
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                  every:
                    description: every is the time between scheduled snapshots, and
                      at least 1m. Without it there is no schedule.
                    maxLength: 32
                    minLength: 1
                    type: string
                  keep:
                    description: Keep says which snapshots outlast retention. With
                      none of the three set, all do.
                    properties:
                      daily:
                        description: daily keeps the newest of each day, for this
                          many days that have one. Days are in UTC.
                        format: int32
                        minimum: 0
                        type: integer
                      last:
                        description: last keeps this many of the newest.
                        format: int32
                        minimum: 0
                        type: integer
                      weekly:
                        description: weekly keeps the newest of each week, for this
                          many weeks that have one.
                        format: int32
                        minimum: 0
                        type: integer
                    type: object
                  store:
                    description: Store is a bucket in S3-compatible storage.
                    properties:
                      bucket:
                        maxLength: 63
                        minLength: 3
                        type: string
                      caBundle:
                        description: caBundle has the PEM certificates to trust in
                          place of the public ones.
                        maxLength: 16384
                        type: string
                      credentials:
                        description: credentials has the keys AWS_ACCESS_KEY_ID and
                          AWS_SECRET_ACCESS_KEY. Without it the manager's Pod uses
                          its own identity.
                        properties:
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                          namespace:
                            maxLength: 63
                            minLength: 1
                            type: string
                        required:
                        - name
                        - namespace
                        type: object
                      endpoint:
                        description: endpoint is the storage's URL, such as https://s3.example.com.
                          The manager and new control-plane nodes must both reach
                          it.
                        maxLength: 512
                        type: string
                      prefix:
                        description: prefix goes before the name of every object.
                        maxLength: 256
                        type: string
                      region:
                        description: region is asked of the storage if it is not given.
                        maxLength: 64
                        type: string
                    required:
                    - bucket
                    - endpoint
                    type: object
                required:
                - encryptionKey
                - store
                type: object
            required:
            - clusterSelector
            type: object
          status:
            description: EtcdPolicyStatus says whether a policy can be followed. No
              decision reads it.
            properties:
              conditions:
                description: conditions has Ready.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
