---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  labels:
    clusterctl.cluster.x-k8s.io/move: ""
  name: rolloutpolicies.keelson.cluster.x-k8s.io
spec:
  group: keelson.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: RolloutPolicy
    listKind: RolloutPolicyList
    plural: rolloutpolicies
    singular: rolloutpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.start
      name: Start
      type: string
    - jsonPath: .spec.after.policy
      name: After
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Frozen")].status
      name: Frozen
      priority: 1
      type: string
    - jsonPath: .status.current
      name: Current
      type: integer
    - jsonPath: .status.held
      name: Held
      type: integer
    - jsonPath: .status.rolling
      name: Rolling
      type: integer
    - jsonPath: .status.stalled
      name: Stalled
      type: integer
    - jsonPath: .status.nextWindow
      name: Next window
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          RolloutPolicy decides when the control planes of the Clusters it selects may replace Machines.
          Where several policies select a Cluster, all must allow the step.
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
            description: RolloutPolicySpec says when, and how fast, control-plane
              Machines may be replaced.
            properties:
              after:
                description: after makes a revision wait until an earlier stage has
                  settled on its version, and has been well for a time.
                properties:
                  bake:
                    description: |-
                      bake is how long every control plane of the earlier stage must have been current and available.
                      A change other than the version also waits this long from its own arrival.
                    maxLength: 32
                    minLength: 1
                    type: string
                  policy:
                    description: policy names the RolloutPolicy of the earlier stage.
                    maxLength: 253
                    minLength: 1
                    type: string
                  tolerate:
                    description: |-
                      tolerate is how many control planes of the earlier stage may be held, paused or down without stopping promotion.
                      One that is stalled always stops it, and at least one must be well.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                required:
                - policy
                type: object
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
              freezes:
                description: freezes are the times at which no replacement starts.
                  Repair and expiring certificates go on.
                items:
                  description: Freeze is a span of time in which no replacement starts,
                    whatever the windows say.
                  properties:
                    from:
                      description: from is when the freeze begins.
                      maxLength: 64
                      minLength: 1
                      type: string
                    reason:
                      description: reason is shown to the owners of the control planes
                        that wait.
                      maxLength: 200
                      type: string
                    until:
                      description: until is when the freeze ends.
                      maxLength: 64
                      minLength: 1
                      type: string
                  required:
                  - from
                  - until
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              inPlace:
                description: |-
                  inPlace has flags, their files, static Pods and certificates change on the Machines that are there. With Prefer,
                  any other change replaces Machines. With Require, it waits for an approval first. Absent means that every change replaces them.
                enum:
                - Prefer
                - Require
                type: string
              maxConcurrent:
                description: maxConcurrent is how many of this policy's control planes
                  may roll at once. Unset means any number.
                format: int32
                minimum: 1
                type: integer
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
              progressDeadline:
                description: progressDeadline is how long one replacement, soak included,
                  may take before it counts as stalled.
                maxLength: 32
                minLength: 1
                type: string
              protectDeletion:
                description: protectDeletion refuses the deletion of a selected Cluster,
                  unless that has the allow-deletion annotation.
                type: boolean
              removal:
                description: removal applies to every Machine that leaves, in a rollout
                  or not.
                properties:
                  delay:
                    description: |-
                      delay is the least time from a Machine's deletion to the end of its API server, and at most 1h.
                      It is for a load balancer that deregisters a Machine once that is deleting.
                    maxLength: 32
                    minLength: 1
                    type: string
                  stopAPIServer:
                    description: |-
                      stopAPIServer stops a leaving Machine's API server gracefully before its etcd member is removed.
                      That takes a Pod on its Node, which runs keelson-node.
                    type: boolean
                type: object
              restricted:
                description: |-
                  restricted makes approving, expediting, leaving this policy and editing Keelson's own annotations take
                  the verb approve on this policy.
                type: boolean
              soak:
                description: soak is how long a new Machine must stay healthy before
                  an old one goes.
                maxLength: 32
                minLength: 1
                type: string
              start:
                default: Immediately
                description: 'start says what a change waits for: nothing, the next
                  version change, or an approval of its revision.'
                enum:
                - Immediately
                - WithVersionChange
                - OnApproval
                type: string
              windows:
                description: windows are the times at which a replacement may start.
                  None means always. An upgrade that has begun is finished.
                items:
                  description: Window is a recurring span of time in which replacements
                    may start.
                  properties:
                    duration:
                      description: duration is how long the window stays open, in
                        elapsed time.
                      maxLength: 32
                      minLength: 1
                      type: string
                    schedule:
                      description: schedule is a five-field cron expression for the
                        moments at which the window opens.
                      maxLength: 256
                      minLength: 1
                      type: string
                    timeZone:
                      description: timeZone is the IANA name of the zone that schedule
                        is read in. The default is UTC.
                      maxLength: 64
                      type: string
                  required:
                  - duration
                  - schedule
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              workers:
                description: workers makes the Clusters' MachineDeployments wait at
                  this policy's gates too, and at holds. MachinePools cannot be held.
                type: boolean
            required:
            - clusterSelector
            type: object
          status:
            description: RolloutPolicyStatus counts the policy's control planes. Each
              is in exactly one count.
            properties:
              conditions:
                description: conditions are Invalid, Frozen and Halted. Each is true
                  while it keeps rollouts from starting.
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
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              current:
                description: current counts the control planes with nothing to replace.
                format: int32
                type: integer
              held:
                description: held counts those with a change that waits.
                format: int32
                type: integer
              nextWindow:
                description: nextWindow is when a window next opens.
                format: date-time
                type: string
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              rolling:
                description: rolling counts those that are replacing Machines.
                format: int32
                type: integer
              stalled:
                description: stalled counts those with a replacement past its deadline.
                format: int32
                type: integer
              tolerated:
                description: tolerated names the control planes of the earlier stage
                  that promotion goes on without, each with its trouble.
                items:
                  type: string
                maxItems: 100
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
