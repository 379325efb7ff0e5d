---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: kubeadmcontrolplanetemplates.controlplane.cluster.x-k8s.io
spec:
  group: controlplane.cluster.x-k8s.io
  names:
    categories:
    - cluster-api
    kind: KubeadmControlPlaneTemplate
    listKind: KubeadmControlPlaneTemplateList
    plural: kubeadmcontrolplanetemplates
    singular: kubeadmcontrolplanetemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - description: Time duration since creation of KubeadmControlPlaneTemplate
      jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    deprecated: true
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: KubeadmControlPlaneTemplate is the Schema for the kubeadmcontrolplanetemplates
          API.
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
            description: spec is the desired state of KubeadmControlPlaneTemplate.
            properties:
              template:
                description: template defines the desired state of KubeadmControlPlaneTemplate.
                properties:
                  metadata:
                    description: |-
                      metadata is the standard object's metadata.
                      More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#metadata
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: |-
                          annotations is an unstructured key value map stored with a resource that may be
                          set by external tools to store and retrieve arbitrary metadata. They are not
                          queryable and should be preserved when modifying objects.
                          More info: http://kubernetes.io/docs/user-guide/annotations
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: |-
                          labels is a map of string keys and values that can be used to organize and categorize
                          (scope and select) objects. May match selectors of replication controllers
                          and services.
                          More info: http://kubernetes.io/docs/user-guide/labels
                        type: object
                    type: object
                  spec:
                    description: spec is the desired state of KubeadmControlPlaneTemplateResource.
                    properties:
                      kubeadmConfigSpec:
                        description: |-
                          kubeadmConfigSpec is a KubeadmConfigSpec
                          to use for initializing and joining machines to the control plane.
                        properties:
                          bootCommands:
                            description: |-
                              bootCommands specifies extra commands to run very early in the boot process via the cloud-init bootcmd
                              module. bootcmd will run on every boot, 'cloud-init-per' command can be used to make bootcmd run exactly
                              once. This is typically run in the cloud-init.service systemd unit. This has no effect in Ignition.
                            items:
                              maxLength: 10240
                              minLength: 1
                              type: string
                            maxItems: 1000
                            type: array
                          clusterConfiguration:
                            description: clusterConfiguration along with InitConfiguration
                              are the configurations necessary for the init command
                            properties:
                              apiServer:
                                description: apiServer contains extra settings for
                                  the API server control plane component
                                properties:
                                  certSANs:
                                    description: certSANs sets extra Subject Alternative
                                      Names for the API Server signing cert.
                                    items:
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    maxItems: 100
                                    type: array
                                  extraArgs:
                                    additionalProperties:
                                      type: string
                                    description: extraArgs is an extra set of flags
                                      to pass to the control plane component.
                                    type: object
                                  extraEnvs:
                                    description: |-
                                      extraEnvs is an extra set of environment variables to pass to the control plane component.
                                      Environment variables passed using ExtraEnvs will override any existing environment variables, or *_proxy environment variables that kubeadm adds by default.
                                      This option takes effect only on Kubernetes >=1.31.0.
                                    items:
                                      description: EnvVar represents an environment
                                        variable present in a Container.
                                      properties:
                                        name:
                                          description: |-
                                            Name of the environment variable.
                                            May consist of any printable ASCII characters except '='.
                                          type: string
                                        value:
                                          description: |-
                                            Variable references $(VAR_NAME) are expanded
                                            using the previously defined environment variables in the container and
                                            any service environment variables. If a variable cannot be resolved,
                                            the reference in the input string will be unchanged. Double $$ are reduced
                                            to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                                            "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                                            Escaped references will never be expanded, regardless of whether the variable
                                            exists or not.
                                            Defaults to "".
                                          type: string
                                        valueFrom:
                                          description: Source for the environment
                                            variable's value. Cannot be used if value
                                            is not empty.
                                          properties:
                                            configMapKeyRef:
                                              description: Selects a key of a ConfigMap.
                                              properties:
                                                key:
                                                  description: The key to select.
                                                  type: string
                                                name:
                                                  default: ""
                                                  description: |-
                                                    Name of the referent.
                                                    This field is effectively required, but due to backwards compatibility is
                                                    allowed to be empty. Instances of this type with an empty value here are
                                                    almost certainly wrong.
                                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                                  type: string
                                                optional:
                                                  description: Specify whether the
                                                    ConfigMap or its key must be defined
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            fieldRef:
                                              description: |-
                                                Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                                spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                                              properties:
                                                apiVersion:
                                                  description: Version of the schema
                                                    the FieldPath is written in terms
                                                    of, defaults to "v1".
                                                  type: string
                                                fieldPath:
                                                  description: Path of the field to
                                                    select in the specified API version.
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            fileKeyRef:
                                              description: |-
                                                FileKeyRef selects a key of the env file.
                                                Requires the EnvFiles feature gate to be enabled.
                                              properties:
                                                key:
                                                  description: |-
                                                    The key within the env file. An invalid key will prevent the pod from starting.
                                                    The keys defined within a source may consist of any printable ASCII characters except '='.
                                                    During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                                  type: string
                                                optional:
                                                  default: false
                                                  description: |-
                                                    Specify whether the file or its key must be defined. If the file or key
                                                    does not exist, then the env var is not published.
                                                    If optional is set to true and the specified key does not exist,
                                                    the environment variable will not be set in the Pod's containers.

                                                    If optional is set to false and the specified key does not exist,
                                                    an error will be returned during Pod creation.
                                                  type: boolean
                                                path:
                                                  description: |-
                                                    The path within the volume from which to select the file.
                                                    Must be relative and may not contain the '..' path or start with '..'.
                                                  type: string
                                                volumeName:
                                                  description: The name of the volume
                                                    mount containing the env file.
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              - volumeName
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            resourceFieldRef:
                                              description: |-
                                                Selects a resource of the container: only resources limits and requests
                                                (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                                              properties:
                                                containerName:
                                                  description: 'Container name: required
                                                    for volumes, optional for env
                                                    vars'
                                                  type: string
                                                divisor:
                                                  anyOf:
                                                  - type: integer
                                                  - type: string
                                                  description: Specifies the output
                                                    format of the exposed resources,
                                                    defaults to "1"
                                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  description: 'Required: resource
                                                    to select'
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            secretKeyRef:
                                              description: Selects a key of a secret
                                                in the pod's namespace
                                              properties:
                                                key:
                                                  description: The key of the secret
                                                    to select from.  Must be a valid
                                                    secret key.
                                                  type: string
                                                name:
                                                  default: ""
                                                  description: |-
                                                    Name of the referent.
                                                    This field is effectively required, but due to backwards compatibility is
                                                    allowed to be empty. Instances of this type with an empty value here are
                                                    almost certainly wrong.
                                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                                  type: string
                                                optional:
                                                  description: Specify whether the
                                                    Secret or its key must be defined
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                              x-kubernetes-map-type: atomic
                                          type: object
                                      required:
                                      - name
                                      type: object
                                    maxItems: 100
                                    type: array
                                  extraVolumes:
                                    description: extraVolumes is an extra set of host
                                      volumes, mounted to the control plane component.
                                    items:
                                      description: |-
                                        HostPathMount contains elements describing volumes that are mounted from the
                                        host.
                                      properties:
                                        hostPath:
                                          description: |-
                                            hostPath is the path in the host that will be mounted inside
                                            the pod.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        mountPath:
                                          description: mountPath is the path inside
                                            the pod where hostPath will be mounted.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        name:
                                          description: name of the volume inside the
                                            pod template.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        pathType:
                                          description: pathType is the type of the
                                            HostPath.
                                          type: string
                                        readOnly:
                                          description: readOnly controls write access
                                            to the volume
                                          type: boolean
                                      required:
                                      - hostPath
                                      - mountPath
                                      - name
                                      type: object
                                    maxItems: 100
                                    type: array
                                  timeoutForControlPlane:
                                    description: timeoutForControlPlane controls the
                                      timeout that we use for API server to appear
                                    type: string
                                type: object
                              apiVersion:
                                description: |-
                                  APIVersion defines the versioned schema of this representation of an object.
                                  Servers should convert recognized schemas to the latest internal value, and
                                  may reject unrecognized values.
                                  More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
                                type: string
                              caCertificateValidityPeriodDays:
                                description: |-
                                  caCertificateValidityPeriodDays specifies the validity period for CA certificates generated by Cluster API.
                                  If not specified, Cluster API will use a default of 3650 days (10 years).
                                  This field cannot be modified.
                                format: int32
                                maximum: 36500
                                minimum: 1
                                type: integer
                              certificateValidityPeriodDays:
                                description: |-
                                  certificateValidityPeriodDays specifies the validity period for non-CA certificates generated by kubeadm.
                                  If not specified, kubeadm will use a default of 365 days (1 year).
                                  This field is only supported with Kubernetes v1.31 or above.
                                format: int32
                                maximum: 1095
                                minimum: 1
                                type: integer
                              certificatesDir:
                                description: |-
                                  certificatesDir specifies where to store or look for all required certificates.
                                  NB: if not provided, this will default to `/etc/kubernetes/pki`
                                maxLength: 512
                                minLength: 1
                                type: string
                              clusterName:
                                description: clusterName is the cluster name
                                maxLength: 63
                                minLength: 1
                                type: string
                              controlPlaneEndpoint:
                                description: |-
                                  controlPlaneEndpoint sets a stable IP address or DNS name for the control plane; it
                                  can be a valid IP address or a RFC-1123 DNS subdomain, both with optional TCP port.
                                  In case the ControlPlaneEndpoint is not specified, the AdvertiseAddress + BindPort
                                  are used; in case the ControlPlaneEndpoint is specified but without a TCP port,
                                  the BindPort is used.
                                  Possible usages are:
                                  e.g. In a cluster with more than one control plane instances, this field should be
                                  assigned the address of the external load balancer in front of the
                                  control plane instances.
                                  e.g.  in environments with enforced node recycling, the ControlPlaneEndpoint
                                  could be used for assigning a stable DNS to the control plane.
                                  NB: This value defaults to the first value in the Cluster object status.apiEndpoints array.
                                maxLength: 512
                                minLength: 1
                                type: string
                              controllerManager:
                                description: controllerManager contains extra settings
                                  for the controller manager control plane component
                                properties:
                                  extraArgs:
                                    additionalProperties:
                                      type: string
                                    description: extraArgs is an extra set of flags
                                      to pass to the control plane component.
                                    type: object
                                  extraEnvs:
                                    description: |-
                                      extraEnvs is an extra set of environment variables to pass to the control plane component.
                                      Environment variables passed using ExtraEnvs will override any existing environment variables, or *_proxy environment variables that kubeadm adds by default.
                                      This option takes effect only on Kubernetes >=1.31.0.
                                    items:
                                      description: EnvVar represents an environment
                                        variable present in a Container.
                                      properties:
                                        name:
                                          description: |-
                                            Name of the environment variable.
                                            May consist of any printable ASCII characters except '='.
                                          type: string
                                        value:
                                          description: |-
                                            Variable references $(VAR_NAME) are expanded
                                            using the previously defined environment variables in the container and
                                            any service environment variables. If a variable cannot be resolved,
                                            the reference in the input string will be unchanged. Double $$ are reduced
                                            to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                                            "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                                            Escaped references will never be expanded, regardless of whether the variable
                                            exists or not.
                                            Defaults to "".
                                          type: string
                                        valueFrom:
                                          description: Source for the environment
                                            variable's value. Cannot be used if value
                                            is not empty.
                                          properties:
                                            configMapKeyRef:
                                              description: Selects a key of a ConfigMap.
                                              properties:
                                                key:
                                                  description: The key to select.
                                                  type: string
                                                name:
                                                  default: ""
                                                  description: |-
                                                    Name of the referent.
                                                    This field is effectively required, but due to backwards compatibility is
                                                    allowed to be empty. Instances of this type with an empty value here are
                                                    almost certainly wrong.
                                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                                  type: string
                                                optional:
                                                  description: Specify whether the
                                                    ConfigMap or its key must be defined
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            fieldRef:
                                              description: |-
                                                Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                                spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                                              properties:
                                                apiVersion:
                                                  description: Version of the schema
                                                    the FieldPath is written in terms
                                                    of, defaults to "v1".
                                                  type: string
                                                fieldPath:
                                                  description: Path of the field to
                                                    select in the specified API version.
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            fileKeyRef:
                                              description: |-
                                                FileKeyRef selects a key of the env file.
                                                Requires the EnvFiles feature gate to be enabled.
                                              properties:
                                                key:
                                                  description: |-
                                                    The key within the env file. An invalid key will prevent the pod from starting.
                                                    The keys defined within a source may consist of any printable ASCII characters except '='.
                                                    During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                                  type: string
                                                optional:
                                                  default: false
                                                  description: |-
                                                    Specify whether the file or its key must be defined. If the file or key
                                                    does not exist, then the env var is not published.
                                                    If optional is set to true and the specified key does not exist,
                                                    the environment variable will not be set in the Pod's containers.

                                                    If optional is set to false and the specified key does not exist,
                                                    an error will be returned during Pod creation.
                                                  type: boolean
                                                path:
                                                  description: |-
                                                    The path within the volume from which to select the file.
                                                    Must be relative and may not contain the '..' path or start with '..'.
                                                  type: string
                                                volumeName:
                                                  description: The name of the volume
                                                    mount containing the env file.
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              - volumeName
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            resourceFieldRef:
                                              description: |-
                                                Selects a resource of the container: only resources limits and requests
                                                (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                                              properties:
                                                containerName:
                                                  description: 'Container name: required
                                                    for volumes, optional for env
                                                    vars'
                                                  type: string
                                                divisor:
                                                  anyOf:
                                                  - type: integer
                                                  - type: string
                                                  description: Specifies the output
                                                    format of the exposed resources,
                                                    defaults to "1"
                                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  description: 'Required: resource
                                                    to select'
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            secretKeyRef:
                                              description: Selects a key of a secret
                                                in the pod's namespace
                                              properties:
                                                key:
                                                  description: The key of the secret
                                                    to select from.  Must be a valid
                                                    secret key.
                                                  type: string
                                                name:
                                                  default: ""
                                                  description: |-
                                                    Name of the referent.
                                                    This field is effectively required, but due to backwards compatibility is
                                                    allowed to be empty. Instances of this type with an empty value here are
                                                    almost certainly wrong.
                                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                                  type: string
                                                optional:
                                                  description: Specify whether the
                                                    Secret or its key must be defined
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                              x-kubernetes-map-type: atomic
                                          type: object
                                      required:
                                      - name
                                      type: object
                                    maxItems: 100
                                    type: array
                                  extraVolumes:
                                    description: extraVolumes is an extra set of host
                                      volumes, mounted to the control plane component.
                                    items:
                                      description: |-
                                        HostPathMount contains elements describing volumes that are mounted from the
                                        host.
                                      properties:
                                        hostPath:
                                          description: |-
                                            hostPath is the path in the host that will be mounted inside
                                            the pod.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        mountPath:
                                          description: mountPath is the path inside
                                            the pod where hostPath will be mounted.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        name:
                                          description: name of the volume inside the
                                            pod template.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        pathType:
                                          description: pathType is the type of the
                                            HostPath.
                                          type: string
                                        readOnly:
                                          description: readOnly controls write access
                                            to the volume
                                          type: boolean
                                      required:
                                      - hostPath
                                      - mountPath
                                      - name
                                      type: object
                                    maxItems: 100
                                    type: array
                                type: object
                              dns:
                                description: dns defines the options for the DNS add-on
                                  installed in the cluster.
                                properties:
                                  imageRepository:
                                    description: |-
                                      imageRepository sets the container registry to pull images from.
                                      if not set, the ImageRepository defined in ClusterConfiguration will be used instead.
                                    maxLength: 512
                                    minLength: 1
                                    type: string
                                  imageTag:
                                    description: |-
                                      imageTag allows to specify a tag for the image.
                                      In case this value is set, kubeadm does not change automatically the version of the above components during upgrades.
                                    maxLength: 256
                                    minLength: 1
                                    type: string
                                type: object
                              encryptionAlgorithm:
                                description: |-
                                  encryptionAlgorithm holds the type of asymmetric encryption algorithm used for keys and certificates.
                                  Can be one of "RSA-2048", "RSA-3072", "RSA-4096", "ECDSA-P256" or "ECDSA-P384".
                                  For Kubernetes 1.34 or above, "ECDSA-P384" is supported.
                                  If not specified, Cluster API will use RSA-2048 as default.
                                  When this field is modified every certificate generated afterward will use the new
                                  encryptionAlgorithm. Existing CA certificates and service account keys are not rotated.
                                  This field is only supported with Kubernetes v1.31 or above.
                                enum:
                                - ECDSA-P256
                                - ECDSA-P384
                                - RSA-2048
                                - RSA-3072
                                - RSA-4096
                                type: string
                              etcd:
                                description: |-
                                  etcd holds configuration for etcd.
                                  NB: This value defaults to a Local (stacked) etcd
                                properties:
                                  external:
                                    description: |-
                                      external describes how to connect to an external etcd cluster
                                      Local and External are mutually exclusive
                                    properties:
                                      caFile:
                                        description: |-
                                          caFile is an SSL Certificate Authority file used to secure etcd communication.
                                          Required if using a TLS connection.
                                        maxLength: 512
                                        minLength: 1
                                        type: string
                                      certFile:
                                        description: |-
                                          certFile is an SSL certification file used to secure etcd communication.
                                          Required if using a TLS connection.
                                        maxLength: 512
                                        minLength: 1
                                        type: string
                                      endpoints:
                                        description: endpoints of etcd members. Required
                                          for ExternalEtcd.
                                        items:
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        maxItems: 50
                                        type: array
                                      keyFile:
                                        description: |-
                                          keyFile is an SSL key file used to secure etcd communication.
                                          Required if using a TLS connection.
                                        maxLength: 512
                                        minLength: 1
                                        type: string
                                    required:
                                    - caFile
                                    - certFile
                                    - endpoints
                                    - keyFile
                                    type: object
                                  local:
                                    description: |-
                                      local provides configuration knobs for configuring the local etcd instance
                                      Local and External are mutually exclusive
                                    properties:
                                      dataDir:
                                        description: |-
                                          dataDir is the directory etcd will place its data.
                                          Defaults to "/var/lib/etcd".
                                        maxLength: 512
                                        minLength: 1
                                        type: string
                                      extraArgs:
                                        additionalProperties:
                                          type: string
                                        description: |-
                                          extraArgs are extra arguments provided to the etcd binary
                                          when run inside a static pod.
                                        type: object
                                      extraEnvs:
                                        description: |-
                                          extraEnvs is an extra set of environment variables to pass to the control plane component.
                                          Environment variables passed using ExtraEnvs will override any existing environment variables, or *_proxy environment variables that kubeadm adds by default.
                                          This option takes effect only on Kubernetes >=1.31.0.
                                        items:
                                          description: EnvVar represents an environment
                                            variable present in a Container.
                                          properties:
                                            name:
                                              description: |-
                                                Name of the environment variable.
                                                May consist of any printable ASCII characters except '='.
                                              type: string
                                            value:
                                              description: |-
                                                Variable references $(VAR_NAME) are expanded
                                                using the previously defined environment variables in the container and
                                                any service environment variables. If a variable cannot be resolved,
                                                the reference in the input string will be unchanged. Double $$ are reduced
                                                to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                                                "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                                                Escaped references will never be expanded, regardless of whether the variable
                                                exists or not.
                                                Defaults to "".
                                              type: string
                                            valueFrom:
                                              description: Source for the environment
                                                variable's value. Cannot be used if
                                                value is not empty.
                                              properties:
                                                configMapKeyRef:
                                                  description: Selects a key of a
                                                    ConfigMap.
                                                  properties:
                                                    key:
                                                      description: The key to select.
                                                      type: string
                                                    name:
                                                      default: ""
                                                      description: |-
                                                        Name of the referent.
                                                        This field is effectively required, but due to backwards compatibility is
                                                        allowed to be empty. Instances of this type with an empty value here are
                                                        almost certainly wrong.
                                                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                                      type: string
                                                    optional:
                                                      description: Specify whether
                                                        the ConfigMap or its key must
                                                        be defined
                                                      type: boolean
                                                  required:
                                                  - key
                                                  type: object
                                                  x-kubernetes-map-type: atomic
                                                fieldRef:
                                                  description: |-
                                                    Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                                    spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                                                  properties:
                                                    apiVersion:
                                                      description: Version of the
                                                        schema the FieldPath is written
                                                        in terms of, defaults to "v1".
                                                      type: string
                                                    fieldPath:
                                                      description: Path of the field
                                                        to select in the specified
                                                        API version.
                                                      type: string
                                                  required:
                                                  - fieldPath
                                                  type: object
                                                  x-kubernetes-map-type: atomic
                                                fileKeyRef:
                                                  description: |-
                                                    FileKeyRef selects a key of the env file.
                                                    Requires the EnvFiles feature gate to be enabled.
                                                  properties:
                                                    key:
                                                      description: |-
                                                        The key within the env file. An invalid key will prevent the pod from starting.
                                                        The keys defined within a source may consist of any printable ASCII characters except '='.
                                                        During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                                      type: string
                                                    optional:
                                                      default: false
                                                      description: |-
                                                        Specify whether the file or its key must be defined. If the file or key
                                                        does not exist, then the env var is not published.
                                                        If optional is set to true and the specified key does not exist,
                                                        the environment variable will not be set in the Pod's containers.

                                                        If optional is set to false and the specified key does not exist,
                                                        an error will be returned during Pod creation.
                                                      type: boolean
                                                    path:
                                                      description: |-
                                                        The path within the volume from which to select the file.
                                                        Must be relative and may not contain the '..' path or start with '..'.
                                                      type: string
                                                    volumeName:
                                                      description: The name of the
                                                        volume mount containing the
                                                        env file.
                                                      type: string
                                                  required:
                                                  - key
                                                  - path
                                                  - volumeName
                                                  type: object
                                                  x-kubernetes-map-type: atomic
                                                resourceFieldRef:
                                                  description: |-
                                                    Selects a resource of the container: only resources limits and requests
                                                    (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                                                  properties:
                                                    containerName:
                                                      description: 'Container name:
                                                        required for volumes, optional
                                                        for env vars'
                                                      type: string
                                                    divisor:
                                                      anyOf:
                                                      - type: integer
                                                      - type: string
                                                      description: Specifies the output
                                                        format of the exposed resources,
                                                        defaults to "1"
                                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                                      x-kubernetes-int-or-string: true
                                                    resource:
                                                      description: 'Required: resource
                                                        to select'
                                                      type: string
                                                  required:
                                                  - resource
                                                  type: object
                                                  x-kubernetes-map-type: atomic
                                                secretKeyRef:
                                                  description: Selects a key of a
                                                    secret in the pod's namespace
                                                  properties:
                                                    key:
                                                      description: The key of the
                                                        secret to select from.  Must
                                                        be a valid secret key.
                                                      type: string
                                                    name:
                                                      default: ""
                                                      description: |-
                                                        Name of the referent.
                                                        This field is effectively required, but due to backwards compatibility is
                                                        allowed to be empty. Instances of this type with an empty value here are
                                                        almost certainly wrong.
                                                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                                      type: string
                                                    optional:
                                                      description: Specify whether
                                                        the Secret or its key must
                                                        be defined
                                                      type: boolean
                                                  required:
                                                  - key
                                                  type: object
                                                  x-kubernetes-map-type: atomic
                                              type: object
                                          required:
                                          - name
                                          type: object
                                        maxItems: 100
                                        type: array
                                      imageRepository:
                                        description: |-
                                          imageRepository sets the container registry to pull images from.
                                          if not set, the ImageRepository defined in ClusterConfiguration will be used instead.
                                        maxLength: 512
                                        minLength: 1
                                        type: string
                                      imageTag:
                                        description: |-
                                          imageTag allows to specify a tag for the image.
                                          In case this value is set, kubeadm does not change automatically the version of the above components during upgrades.
                                        maxLength: 256
                                        minLength: 1
                                        type: string
                                      peerCertSANs:
                                        description: peerCertSANs sets extra Subject
                                          Alternative Names for the etcd peer signing
                                          cert.
                                        items:
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                        maxItems: 100
                                        type: array
                                      serverCertSANs:
                                        description: serverCertSANs sets extra Subject
                                          Alternative Names for the etcd server signing
                                          cert.
                                        items:
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                        maxItems: 100
                                        type: array
                                    type: object
                                type: object
                              featureGates:
                                additionalProperties:
                                  type: boolean
                                description: featureGates enabled by the user.
                                type: object
                              imageRepository:
                                description: |-
                                  imageRepository sets the container registry to pull images from.
                                  * If not set, the default registry of kubeadm will be used, i.e.
                                    * registry.k8s.io (new registry): >= v1.22.17, >= v1.23.15, >= v1.24.9, >= v1.25.0
                                    * k8s.gcr.io (old registry): all older versions
                                    Please note that when imageRepository is not set we don't allow upgrades to
                                    versions >= v1.22.0 which use the old registry (k8s.gcr.io). Please use
                                    a newer patch version with the new registry instead (i.e. >= v1.22.17,
                                    >= v1.23.15, >= v1.24.9, >= v1.25.0).
                                  * If the version is a CI build (kubernetes version starts with `ci/` or `ci-cross/`)
                                   `gcr.io/k8s-staging-ci-images` will be used as a default for control plane components
                                    and for kube-proxy, while `registry.k8s.io` will be used for all the other images.
                                maxLength: 512
                                minLength: 1
                                type: string
                              kind:
                                description: |-
                                  Kind is a string value representing the REST resource this object represents.
                                  Servers may infer this from the endpoint the client submits requests to.
                                  Cannot be updated.
                                  In CamelCase.
                                  More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
                                type: string
                              kubernetesVersion:
                                description: |-
                                  kubernetesVersion is the target version of the control plane.
                                  NB: This value defaults to the Machine object spec.version
                                maxLength: 256
                                minLength: 1
                                type: string
                              networking:
                                description: |-
                                  networking holds configuration for the networking topology of the cluster.
                                  NB: This value defaults to the Cluster object spec.clusterNetwork.
                                properties:
                                  dnsDomain:
                                    description: dnsDomain is the dns domain used
                                      by k8s services. Defaults to "cluster.local".
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  podSubnet:
                                    description: |-
                                      podSubnet is the subnet used by pods.
                                      If unset, the API server will not allocate CIDR ranges for every node.
                                      Defaults to a comma-delimited string of the Cluster object's spec.clusterNetwork.services.cidrBlocks if that is set
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                  serviceSubnet:
                                    description: |-
                                      serviceSubnet is the subnet used by k8s services.
                                      Defaults to a comma-delimited string of the Cluster object's spec.clusterNetwork.pods.cidrBlocks, or
                                      to "10.96.0.0/12" if that's unset.
                                    maxLength: 1024
                                    minLength: 1
                                    type: string
                                type: object
                              scheduler:
                                description: scheduler contains extra settings for
                                  the scheduler control plane component
                                properties:
                                  extraArgs:
                                    additionalProperties:
                                      type: string
                                    description: extraArgs is an extra set of flags
                                      to pass to the control plane component.
                                    type: object
                                  extraEnvs:
                                    description: |-
                                      extraEnvs is an extra set of environment variables to pass to the control plane component.
                                      Environment variables passed using ExtraEnvs will override any existing environment variables, or *_proxy environment variables that kubeadm adds by default.
                                      This option takes effect only on Kubernetes >=1.31.0.
                                    items:
                                      description: EnvVar represents an environment
                                        variable present in a Container.
                                      properties:
                                        name:
                                          description: |-
                                            Name of the environment variable.
                                            May consist of any printable ASCII characters except '='.
                                          type: string
                                        value:
                                          description: |-
                                            Variable references $(VAR_NAME) are expanded
                                            using the previously defined environment variables in the container and
                                            any service environment variables. If a variable cannot be resolved,
                                            the reference in the input string will be unchanged. Double $$ are reduced
                                            to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                                            "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                                            Escaped references will never be expanded, regardless of whether the variable
                                            exists or not.
                                            Defaults to "".
                                          type: string
                                        valueFrom:
                                          description: Source for the environment
                                            variable's value. Cannot be used if value
                                            is not empty.
                                          properties:
                                            configMapKeyRef:
                                              description: Selects a key of a ConfigMap.
                                              properties:
                                                key:
                                                  description: The key to select.
                                                  type: string
                                                name:
                                                  default: ""
                                                  description: |-
                                                    Name of the referent.
                                                    This field is effectively required, but due to backwards compatibility is
                                                    allowed to be empty. Instances of this type with an empty value here are
                                                    almost certainly wrong.
                                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                                  type: string
                                                optional:
                                                  description: Specify whether the
                                                    ConfigMap or its key must be defined
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            fieldRef:
                                              description: |-
                                                Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                                spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                                              properties:
                                                apiVersion:
                                                  description: Version of the schema
                                                    the FieldPath is written in terms
                                                    of, defaults to "v1".
                                                  type: string
                                                fieldPath:
                                                  description: Path of the field to
                                                    select in the specified API version.
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            fileKeyRef:
                                              description: |-
                                                FileKeyRef selects a key of the env file.
                                                Requires the EnvFiles feature gate to be enabled.
                                              properties:
                                                key:
                                                  description: |-
                                                    The key within the env file. An invalid key will prevent the pod from starting.
                                                    The keys defined within a source may consist of any printable ASCII characters except '='.
                                                    During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                                  type: string
                                                optional:
                                                  default: false
                                                  description: |-
                                                    Specify whether the file or its key must be defined. If the file or key
                                                    does not exist, then the env var is not published.
                                                    If optional is set to true and the specified key does not exist,
                                                    the environment variable will not be set in the Pod's containers.

                                                    If optional is set to false and the specified key does not exist,
                                                    an error will be returned during Pod creation.
                                                  type: boolean
                                                path:
                                                  description: |-
                                                    The path within the volume from which to select the file.
                                                    Must be relative and may not contain the '..' path or start with '..'.
                                                  type: string
                                                volumeName:
                                                  description: The name of the volume
                                                    mount containing the env file.
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              - volumeName
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            resourceFieldRef:
                                              description: |-
                                                Selects a resource of the container: only resources limits and requests
                                                (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                                              properties:
                                                containerName:
                                                  description: 'Container name: required
                                                    for volumes, optional for env
                                                    vars'
                                                  type: string
                                                divisor:
                                                  anyOf:
                                                  - type: integer
                                                  - type: string
                                                  description: Specifies the output
                                                    format of the exposed resources,
                                                    defaults to "1"
                                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  description: 'Required: resource
                                                    to select'
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            secretKeyRef:
                                              description: Selects a key of a secret
                                                in the pod's namespace
                                              properties:
                                                key:
                                                  description: The key of the secret
                                                    to select from.  Must be a valid
                                                    secret key.
                                                  type: string
                                                name:
                                                  default: ""
                                                  description: |-
                                                    Name of the referent.
                                                    This field is effectively required, but due to backwards compatibility is
                                                    allowed to be empty. Instances of this type with an empty value here are
                                                    almost certainly wrong.
                                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                                  type: string
                                                optional:
                                                  description: Specify whether the
                                                    Secret or its key must be defined
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                              x-kubernetes-map-type: atomic
                                          type: object
                                      required:
                                      - name
                                      type: object
                                    maxItems: 100
                                    type: array
                                  extraVolumes:
                                    description: extraVolumes is an extra set of host
                                      volumes, mounted to the control plane component.
                                    items:
                                      description: |-
                                        HostPathMount contains elements describing volumes that are mounted from the
                                        host.
                                      properties:
                                        hostPath:
                                          description: |-
                                            hostPath is the path in the host that will be mounted inside
                                            the pod.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        mountPath:
                                          description: mountPath is the path inside
                                            the pod where hostPath will be mounted.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        name:
                                          description: name of the volume inside the
                                            pod template.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        pathType:
                                          description: pathType is the type of the
                                            HostPath.
                                          type: string
                                        readOnly:
                                          description: readOnly controls write access
                                            to the volume
                                          type: boolean
                                      required:
                                      - hostPath
                                      - mountPath
                                      - name
                                      type: object
                                    maxItems: 100
                                    type: array
                                type: object
                            type: object
                          diskSetup:
                            description: diskSetup specifies options for the creation
                              of partition tables and file systems on devices.
                            properties:
                              filesystems:
                                description: filesystems specifies the list of file
                                  systems to setup.
                                items:
                                  description: Filesystem defines the file systems
                                    to be created.
                                  properties:
                                    device:
                                      description: device specifies the device name
                                      maxLength: 256
                                      minLength: 1
                                      type: string
                                    extraOpts:
                                      description: extraOpts defined extra options
                                        to add to the command for creating the file
                                        system.
                                      items:
                                        maxLength: 256
                                        minLength: 1
                                        type: string
                                      maxItems: 100
                                      type: array
                                    filesystem:
                                      description: filesystem specifies the file system
                                        type.
                                      maxLength: 128
                                      minLength: 1
                                      type: string
                                    label:
                                      description: label specifies the file system
                                        label to be used. If set to None, no label
                                        is used.
                                      maxLength: 512
                                      minLength: 1
                                      type: string
                                    overwrite:
                                      description: |-
                                        overwrite defines whether or not to overwrite any existing filesystem.
                                        If true, any pre-existing file system will be destroyed. Use with Caution.
                                      type: boolean
                                    partition:
                                      description: 'partition specifies the partition
                                        to use. The valid options are: "auto|any",
                                        "auto", "any", "none", and <NUM>, where NUM
                                        is the actual partition number.'
                                      maxLength: 128
                                      minLength: 1
                                      type: string
                                    replaceFS:
                                      description: |-
                                        replaceFS is a special directive, used for Microsoft Azure that instructs cloud-init to replace a file system of <FS_TYPE>.
                                        NOTE: unless you define a label, this requires the use of the 'any' partition directive.
                                      maxLength: 128
                                      minLength: 1
                                      type: string
                                  required:
                                  - device
                                  - filesystem
                                  type: object
                                maxItems: 100
                                type: array
                              partitions:
                                description: partitions specifies the list of the
                                  partitions to setup.
                                items:
                                  description: Partition defines how to create and
                                    layout a partition.
                                  properties:
                                    device:
                                      description: device is the name of the device.
                                      maxLength: 256
                                      minLength: 1
                                      type: string
                                    diskLayout:
                                      description: |-
                                        diskLayout specifies an ordered list of partitions, where each item defines the
                                        percentage of disk space and optional partition type for that partition.
                                        The sum of all partition percentages must not be greater than 100.
                                      items:
                                        description: PartitionSpec defines the size
                                          and optional type for a partition.
                                        properties:
                                          partitionType:
                                            description: |-
                                              partitionType is the partition type (optional).
                                              Supported values are Linux, LinuxSwap, LinuxRAID, LVM, Fat32, NTFS,
                                              and LinuxExtended. These are translated to cloud-init partition type codes.
                                              A full GPT partition GUID is also supported as a passthrough value.
                                            maxLength: 36
                                            minLength: 1
                                            type: string
                                            x-kubernetes-validations:
                                            - message: partitionType must be one of
                                                Linux, LinuxSwap, LinuxRAID, LVM,
                                                Fat32, NTFS, LinuxExtended or a full
                                                GPT partition GUID
                                              rule: self.matches('^(Linux|LinuxSwap|LinuxRAID|LVM|Fat32|NTFS|LinuxExtended|[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12})$')
                                          percentage:
                                            description: percentage of disk that partition
                                              will take (1-100)
                                            format: int32
                                            maximum: 100
                                            minimum: 1
                                            type: integer
                                        required:
                                        - percentage
                                        type: object
                                      maxItems: 100
                                      minItems: 1
                                      type: array
                                    layout:
                                      description: |-
                                        layout specifies the device layout.
                                        If it is true, a single partition will be created for the entire device.
                                        When layout is false, it means don't partition or ignore existing partitioning.
                                      type: boolean
                                    overwrite:
                                      description: |-
                                        overwrite describes whether to skip checks and create the partition if a partition or filesystem is found on the device.
                                        Use with caution. Default is 'false'.
                                      type: boolean
                                    tableType:
                                      description: |-
                                        tableType specifies the tupe of partition table. The following are supported:
                                        'mbr': default and setups a MS-DOS partition table
                                        'gpt': setups a GPT partition table
                                      enum:
                                      - mbr
                                      - gpt
                                      type: string
                                  required:
                                  - device
                                  - layout
                                  type: object
                                maxItems: 100
                                type: array
                            type: object
                          files:
                            description: files specifies extra files to be passed
                              to user_data upon creation.
                            items:
                              description: File defines the input for generating write_files
                                in cloud-init.
                              properties:
                                append:
                                  description: append specifies whether to append
                                    Content to existing file if Path exists.
                                  type: boolean
                                content:
                                  description: content is the actual content of the
                                    file.
                                  maxLength: 10240
                                  minLength: 1
                                  type: string
                                contentFormat:
                                  description: |-
                                    contentFormat specifies how to interpret content after it is resolved (inline or from contentFrom).
                                    When set to "Template", content is rendered as a Go text/template.
                                    Available template variables:
                                      - .controlPlane.version: the Kubernetes version of the control plane (e.g. "v1.35.0").
                                        Only set when the cluster has a control plane reference that exposes spec.version.
                                    When set to "Raw" or omitted, content is used verbatim.
                                  enum:
                                  - Raw
                                  - Template
                                  type: string
                                contentFrom:
                                  description: contentFrom is a referenced source
                                    of content to populate the file.
                                  properties:
                                    secret:
                                      description: secret represents a secret that
                                        should populate this file.
                                      properties:
                                        key:
                                          description: key is the key in the secret's
                                            data map for this value.
                                          maxLength: 256
                                          minLength: 1
                                          type: string
                                        name:
                                          description: name of the secret in the KubeadmBootstrapConfig's
                                            namespace to use.
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  required:
                                  - secret
                                  type: object
                                encoding:
                                  description: encoding specifies the encoding of
                                    the file contents.
                                  enum:
                                  - base64
                                  - gzip
                                  - gzip+base64
                                  type: string
                                owner:
                                  description: owner specifies the ownership of the
                                    file, e.g. "root:root".
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                path:
                                  description: path specifies the full path on disk
                                    where to store the file.
                                  maxLength: 512
                                  minLength: 1
                                  type: string
                                permissions:
                                  description: permissions specifies the permissions
                                    to assign to the file, e.g. "0640".
                                  maxLength: 16
                                  minLength: 1
                                  type: string
                              required:
                              - path
                              type: object
                            maxItems: 200
                            type: array
                          format:
                            description: format specifies the output format of the
                              bootstrap data
                            enum:
                            - cloud-config
                            - ignition
                            type: string
                          ignition:
                            description: ignition contains Ignition specific configuration.
                            properties:
                              containerLinuxConfig:
                                description: containerLinuxConfig contains CLC specific
                                  configuration.
                                properties:
                                  additionalConfig:
                                    description: |-
                                      additionalConfig contains additional configuration to be merged with the Ignition
                                      configuration generated by the bootstrapper controller. More info: https://coreos.github.io/ignition/operator-notes/#config-merging

                                      The data format is documented here: https://kinvolk.io/docs/flatcar-container-linux/latest/provisioning/cl-config/
                                    maxLength: 32768
                                    minLength: 1
                                    type: string
                                  strict:
                                    description: strict controls if AdditionalConfig
                                      should be strictly parsed. If so, warnings are
                                      treated as errors.
                                    type: boolean
                                type: object
                            type: object
                          initConfiguration:
                            description: initConfiguration along with ClusterConfiguration
                              are the configurations necessary for the init command
                            properties:
                              apiVersion:
                                description: |-
                                  APIVersion defines the versioned schema of this representation of an object.
                                  Servers should convert recognized schemas to the latest internal value, and
                                  may reject unrecognized values.
                                  More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
                                type: string
                              bootstrapTokens:
                                description: |-
                                  bootstrapTokens is respected at `kubeadm init` time and describes a set of Bootstrap Tokens to create.
                                  This information IS NOT uploaded to the kubeadm cluster configmap, partly because of its sensitive nature
                                items:
                                  description: BootstrapToken describes one bootstrap
                                    token, stored as a Secret in the cluster.
                                  properties:
                                    description:
                                      description: |-
                                        description sets a human-friendly message why this token exists and what it's used
                                        for, so other administrators can know its purpose.
                                      maxLength: 512
                                      minLength: 1
                                      type: string
                                    expires:
                                      description: |-
                                        expires specifies the timestamp when this token expires. Defaults to being set
                                        dynamically at runtime based on the TTL. Expires and TTL are mutually exclusive.
                                      format: date-time
                                      type: string
                                    groups:
                                      description: |-
                                        groups specifies the extra groups that this token will authenticate as when/if
                                        used for authentication
                                      items:
                                        maxLength: 256
                                        minLength: 1
                                        type: string
                                      maxItems: 100
                                      type: array
                                    token:
                                      description: |-
                                        token is used for establishing bidirectional trust between nodes and control-planes.
                                        Used for joining nodes in the cluster.
                                      type: string
                                    ttl:
                                      description: |-
                                        ttl defines the time to live for this token. Defaults to 24h.
                                        Expires and TTL are mutually exclusive.
                                      type: string
                                    usages:
                                      description: |-
                                        usages describes the ways in which this token can be used. Can by default be used
                                        for establishing bidirectional trust, but that can be changed here.
                                      items:
                                        maxLength: 256
                                        minLength: 1
                                        type: string
                                      maxItems: 100
                                      type: array
                                  required:
                                  - token
                                  type: object
                                maxItems: 100
                                type: array
                              kind:
                                description: |-
                                  Kind is a string value representing the REST resource this object represents.
                                  Servers may infer this from the endpoint the client submits requests to.
                                  Cannot be updated.
                                  In CamelCase.
                                  More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
                                type: string
                              localAPIEndpoint:
                                description: |-
                                  localAPIEndpoint represents the endpoint of the API server instance that's deployed on this control plane node
                                  In HA setups, this differs from ClusterConfiguration.ControlPlaneEndpoint in the sense that ControlPlaneEndpoint
                                  is the global endpoint for the cluster, which then loadbalances the requests to each individual API server. This
                                  configuration object lets you customize what IP/DNS name and port the local API server advertises it's accessible
                                  on. By default, kubeadm tries to auto-detect the IP of the default interface and use that, but in case that process
                                  fails you may set the desired value here.
                                properties:
                                  advertiseAddress:
                                    description: advertiseAddress sets the IP address
                                      for the API server to advertise.
                                    maxLength: 39
                                    minLength: 1
                                    type: string
                                  bindPort:
                                    description: |-
                                      bindPort sets the secure port for the API Server to bind to.
                                      Defaults to 6443.
                                    format: int32
                                    type: integer
                                type: object
                              nodeRegistration:
                                description: |-
                                  nodeRegistration holds fields that relate to registering the new control-plane node to the cluster.
                                  When used in the context of control plane nodes, NodeRegistration should remain consistent
                                  across both InitConfiguration and JoinConfiguration
                                properties:
                                  criSocket:
                                    description: criSocket is used to retrieve container
                                      runtime info. This information will be annotated
                                      to the Node API object, for later re-use
                                    maxLength: 512
                                    minLength: 1
                                    type: string
                                  ignorePreflightErrors:
                                    description: ignorePreflightErrors provides a
                                      slice of pre-flight errors to be ignored when
                                      the current node is registered.
                                    items:
                                      maxLength: 512
                                      minLength: 1
                                      type: string
                                    maxItems: 50
                                    type: array
                                  imagePullPolicy:
                                    description: |-
                                      imagePullPolicy specifies the policy for image pulling
                                      during kubeadm "init" and "join" operations. The value of
                                      this field must be one of "Always", "IfNotPresent" or
                                      "Never". Defaults to "IfNotPresent". This can be used only
                                      with Kubernetes version equal to 1.22 and later.
                                    enum:
                                    - Always
                                    - IfNotPresent
                                    - Never
                                    type: string
                                  imagePullSerial:
                                    description: |-
                                      imagePullSerial specifies if image pulling performed by kubeadm must be done serially or in parallel.
                                      This option takes effect only on Kubernetes >=1.31.0.
                                      Default: true (defaulted in kubeadm)
                                    type: boolean
                                  kubeletExtraArgs:
                                    additionalProperties:
                                      type: string
                                    description: |-
                                      kubeletExtraArgs passes through extra arguments to the kubelet. The arguments here are passed to the kubelet command line via the environment file
                                      kubeadm writes at runtime for the kubelet to source. This overrides the generic base-level configuration in the kubelet-config-1.X ConfigMap
                                      Flags have higher priority when parsing. These values are local and specific to the node kubeadm is executing on.
                                    type: object
                                  name:
                                    description: |-
                                      name is the `.Metadata.Name` field of the Node API object that will be created in this `kubeadm init` or `kubeadm join` operation.
                                      This field is also used in the CommonName field of the kubelet's client certificate to the API server.
                                      Defaults to the hostname of the node if not provided.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  taints:
                                    description: |-
                                      taints specifies the taints the Node API object should be registered with. If this field is unset, i.e. nil, in the `kubeadm init` process
                                      it will be defaulted to []v1.Taint{'node-role.kubernetes.io/master=""'}. If you don't want to taint your control-plane node, set this field to an
                                      empty slice, i.e. `taints: []` in the YAML file. This field is solely used for Node registration.
                                    items:
                                      description: |-
                                        The node this Taint is attached to has the "effect" on
                                        any pod that does not tolerate the Taint.
                                      properties:
                                        effect:
                                          description: |-
                                            Required. The effect of the taint on pods
                                            that do not tolerate the taint.
                                            Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                                          type: string
                                        key:
                                          description: Required. The taint key to
                                            be applied to a node.
                                          type: string
                                        timeAdded:
                                          description: TimeAdded represents the time
                                            at which the taint was added.
                                          format: date-time
                                          type: string
                                        value:
                                          description: The taint value corresponding
                                            to the taint key.
                                          type: string
                                      required:
                                      - effect
                                      - key
                                      type: object
                                    maxItems: 100
                                    type: array
                                type: object
                              patches:
                                description: |-
                                  patches contains options related to applying patches to components deployed by kubeadm during
                                  "kubeadm init". The minimum kubernetes version needed to support Patches is v1.22
                                properties:
                                  directory:
                                    description: |-
                                      directory is a path to a directory that contains files named "target[suffix][+patchtype].extension".
                                      For example, "kube-apiserver0+merge.yaml" or just "etcd.json". "target" can be one of
                                      "kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd". "patchtype" can be one
                                      of "strategic" "merge" or "json" and they match the patch formats supported by kubectl.
                                      The default "patchtype" is "strategic". "extension" must be either "json" or "yaml".
                                      "suffix" is an optional string that can be used to determine which patches are applied
                                      first alpha-numerically.
                                      These files can be written into the target directory via KubeadmConfig.Files which
                                      specifies additional files to be created on the machine, either with content inline or
                                      by referencing a secret.
                                    maxLength: 512
                                    minLength: 1
                                    type: string
                                type: object
                              skipPhases:
                                description: |-
                                  skipPhases is a list of phases to skip during command execution.
                                  The list of phases can be obtained with the "kubeadm init --help" command.
                                  This option takes effect only on Kubernetes >=1.22.0.
                                items:
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                maxItems: 50
                                type: array
                            type: object
                          joinConfiguration:
                            description: joinConfiguration is the kubeadm configuration
                              for the join command
                            properties:
                              apiVersion:
                                description: |-
                                  APIVersion defines the versioned schema of this representation of an object.
                                  Servers should convert recognized schemas to the latest internal value, and
                                  may reject unrecognized values.
                                  More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
                                type: string
                              caCertPath:
                                description: |-
                                  caCertPath is the path to the SSL certificate authority used to
                                  secure comunications between node and control-plane.
                                  Defaults to "/etc/kubernetes/pki/ca.crt".
                                maxLength: 512
                                minLength: 1
                                type: string
                              controlPlane:
                                description: |-
                                  controlPlane defines the additional control plane instance to be deployed on the joining node.
                                  If nil, no additional control plane instance will be deployed.
                                properties:
                                  localAPIEndpoint:
                                    description: localAPIEndpoint represents the endpoint
                                      of the API server instance to be deployed on
                                      this node.
                                    properties:
                                      advertiseAddress:
                                        description: advertiseAddress sets the IP
                                          address for the API server to advertise.
                                        maxLength: 39
                                        minLength: 1
                                        type: string
                                      bindPort:
                                        description: |-
                                          bindPort sets the secure port for the API Server to bind to.
                                          Defaults to 6443.
                                        format: int32
                                        type: integer
                                    type: object
                                type: object
                              discovery:
                                description: discovery specifies the options for the
                                  kubelet to use during the TLS Bootstrap process
                                properties:
                                  bootstrapToken:
                                    description: |-
                                      bootstrapToken is used to set the options for bootstrap token based discovery
                                      BootstrapToken and File are mutually exclusive
                                    properties:
                                      apiServerEndpoint:
                                        description: apiServerEndpoint is an IP or
                                          domain name to the API server from which
                                          info will be fetched.
                                        maxLength: 512
                                        minLength: 1
                                        type: string
                                      caCertHashes:
                                        description: |-
                                          caCertHashes specifies a set of public key pins to verify
                                          when token-based discovery is used. The root CA found during discovery
                                          must match one of these values. Specifying an empty set disables root CA
                                          pinning, which can be unsafe. Each hash is specified as "<type>:<value>",
                                          where the only currently supported type is "sha256". This is a hex-encoded
                                          SHA-256 hash of the Subject Public Key Info (SPKI) object in DER-encoded
                                          ASN.1. These hashes can be calculated using, for example, OpenSSL:
                                          openssl x509 -pubkey -in ca.crt openssl rsa -pubin -outform der 2>&/dev/null | openssl dgst -sha256 -hex
                                        items:
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        maxItems: 100
                                        type: array
                                      token:
                                        description: |-
                                          token is a token used to validate cluster information
                                          fetched from the control-plane.
                                        maxLength: 512
                                        minLength: 1
                                        type: string
                                      unsafeSkipCAVerification:
                                        description: |-
                                          unsafeSkipCAVerification allows token-based discovery
                                          without CA verification via CACertHashes. This can weaken
                                          the security of kubeadm since other nodes can impersonate the control-plane.
                                        type: boolean
                                    type: object
                                  file:
                                    description: |-
                                      file is used to specify a file or URL to a kubeconfig file from which to load cluster information
                                      BootstrapToken and File are mutually exclusive
                                    properties:
                                      kubeConfig:
                                        description: |-
                                          kubeConfig is used (optionally) to generate a KubeConfig based on the KubeadmConfig's information.
                                          The file is generated at the path specified in KubeConfigPath.

                                          Host address (server field) information is automatically populated based on the Cluster's ControlPlaneEndpoint.
                                          Certificate Authority (certificate-authority-data field) is gathered from the cluster's CA secret.
                                        properties:
                                          cluster:
                                            description: |-
                                              cluster contains information about how to communicate with the kubernetes cluster.

                                              By default the following fields are automatically populated:
                                              - Server with the Cluster's ControlPlaneEndpoint.
                                              - CertificateAuthorityData with the Cluster's CA certificate.
                                            properties:
                                              certificateAuthorityData:
                                                description: |-
                                                  certificateAuthorityData contains PEM-encoded certificate authority certificates.

                                                  Defaults to the Cluster's CA certificate if empty.
                                                format: byte
                                                maxLength: 51200
                                                minLength: 1
                                                type: string
                                              insecureSkipTLSVerify:
                                                description: insecureSkipTLSVerify
                                                  skips the validity check for the
                                                  server's certificate. This will
                                                  make your HTTPS connections insecure.
                                                type: boolean
                                              proxyURL:
                                                description: |-
                                                  proxyURL is the URL to the proxy to be used for all requests made by this
                                                  client. URLs with "http", "https", and "socks5" schemes are supported.  If
                                                  this configuration is not provided or the empty string, the client
                                                  attempts to construct a proxy configuration from http_proxy and
                                                  https_proxy environment variables. If these environment variables are not
                                                  set, the client does not attempt to proxy requests.

                                                  socks5 proxying does not currently support spdy streaming endpoints (exec,
                                                  attach, port forward).
                                                maxLength: 512
                                                minLength: 1
                                                type: string
                                              server:
                                                description: |-
                                                  server is the address of the kubernetes cluster (https://hostname:port).

                                                  Defaults to https:// + Cluster.Spec.ControlPlaneEndpoint.
                                                maxLength: 512
                                                minLength: 1
                                                type: string
                                              tlsServerName:
                                                description: tlsServerName is used
                                                  to check server certificate. If
                                                  TLSServerName is empty, the hostname
                                                  used to contact the server is used.
                                                maxLength: 512
                                                minLength: 1
                                                type: string
                                            type: object
                                          user:
                                            description: |-
                                              user contains information that describes identity information.
                                              This is used to tell the kubernetes cluster who you are.
                                            properties:
                                              authProvider:
                                                description: authProvider specifies
                                                  a custom authentication plugin for
                                                  the kubernetes cluster.
                                                properties:
                                                  config:
                                                    additionalProperties:
                                                      type: string
                                                    description: config holds the
                                                      parameters for the authentication
                                                      plugin.
                                                    type: object
                                                  name:
                                                    description: name is the name
                                                      of the authentication plugin.
                                                    maxLength: 256
                                                    minLength: 1
                                                    type: string
                                                required:
                                                - name
                                                type: object
                                              exec:
                                                description: exec specifies a custom
                                                  exec-based authentication plugin
                                                  for the kubernetes cluster.
                                                properties:
                                                  apiVersion:
                                                    description: |-
                                                      apiVersion is preferred input version of the ExecInfo. The returned ExecCredentials MUST use
                                                      the same encoding version as the input.
                                                      Defaults to client.authentication.k8s.io/v1 if not set.
                                                    maxLength: 512
                                                    minLength: 1
                                                    type: string
                                                  args:
                                                    description: args is the arguments
                                                      to pass to the command when
                                                      executing it.
                                                    items:
                                                      maxLength: 512
                                                      minLength: 1
                                                      type: string
                                                    maxItems: 100
                                                    type: array
                                                  command:
                                                    description: command to execute.
                                                    maxLength: 1024
                                                    minLength: 1
                                                    type: string
                                                  env:
                                                    description: |-
                                                      env defines additional environment variables to expose to the process. These
                                                      are unioned with the host's environment, as well as variables client-go uses
                                                      to pass argument to the plugin.
                                                    items:
                                                      description: |-
                                                        KubeConfigAuthExecEnv is used for setting environment variables when executing an exec-based
                                                        credential plugin.
                                                      properties:
                                                        name:
                                                          description: name of the
                                                            environment variable
                                                          maxLength: 512
                                                          minLength: 1
                                                          type: string
                                                        value:
                                                          description: value of the
                                                            environment variable
                                                          maxLength: 512
                                                          minLength: 1
                                                          type: string
                                                      required:
                                                      - name
                                                      - value
                                                      type: object
                                                    maxItems: 100
                                                    type: array
                                                  provideClusterInfo:
                                                    description: |-
                                                      provideClusterInfo determines whether or not to provide cluster information,
                                                      which could potentially contain very large CA data, to this exec plugin as a
                                                      part of the KUBERNETES_EXEC_INFO environment variable. By default, it is set
                                                      to false. Package k8s.io/client-go/tools/auth/exec provides helper methods for
                                                      reading this environment variable.
                                                    type: boolean
                                                required:
                                                - command
                                                type: object
                                            type: object
                                        required:
                                        - user
                                        type: object
                                      kubeConfigPath:
                                        description: kubeConfigPath is used to specify
                                          the actual file path or URL to the kubeconfig
                                          file from which to load cluster information
                                        maxLength: 512
                                        minLength: 1
                                        type: string
                                    required:
                                    - kubeConfigPath
                                    type: object
                                  timeout:
                                    description: timeout modifies the discovery timeout
                                    type: string
                                  tlsBootstrapToken:
                                    description: |-
                                      tlsBootstrapToken is a token used for TLS bootstrapping.
                                      If .BootstrapToken is set, this field is defaulted to .BootstrapToken.Token, but can be overridden.
                                      If .File is set, this field **must be set** in case the KubeConfigFile does not contain any other authentication information
                                    maxLength: 512
                                    minLength: 1
                                    type: string
                                type: object
                              kind:
                                description: |-
                                  Kind is a string value representing the REST resource this object represents.
                                  Servers may infer this from the endpoint the client submits requests to.
                                  Cannot be updated.
                                  In CamelCase.
                                  More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
                                type: string
                              nodeRegistration:
                                description: |-
                                  nodeRegistration holds fields that relate to registering the new control-plane node to the cluster.
                                  When used in the context of control plane nodes, NodeRegistration should remain consistent
                                  across both InitConfiguration and JoinConfiguration
                                properties:
                                  criSocket:
                                    description: criSocket is used to retrieve container
                                      runtime info. This information will be annotated
                                      to the Node API object, for later re-use
                                    maxLength: 512
                                    minLength: 1
                                    type: string
                                  ignorePreflightErrors:
                                    description: ignorePreflightErrors provides a
                                      slice of pre-flight errors to be ignored when
                                      the current node is registered.
                                    items:
                                      maxLength: 512
                                      minLength: 1
                                      type: string
                                    maxItems: 50
                                    type: array
                                  imagePullPolicy:
                                    description: |-
                                      imagePullPolicy specifies the policy for image pulling
                                      during kubeadm "init" and "join" operations. The value of
                                      this field must be one of "Always", "IfNotPresent" or
                                      "Never". Defaults to "IfNotPresent". This can be used only
                                      with Kubernetes version equal to 1.22 and later.
                                    enum:
                                    - Always
                                    - IfNotPresent
                                    - Never
                                    type: string
                                  imagePullSerial:
                                    description: |-
                                      imagePullSerial specifies if image pulling performed by kubeadm must be done serially or in parallel.
                                      This option takes effect only on Kubernetes >=1.31.0.
                                      Default: true (defaulted in kubeadm)
                                    type: boolean
                                  kubeletExtraArgs:
                                    additionalProperties:
                                      type: string
                                    description: |-
                                      kubeletExtraArgs passes through extra arguments to the kubelet. The arguments here are passed to the kubelet command line via the environment file
                                      kubeadm writes at runtime for the kubelet to source. This overrides the generic base-level configuration in the kubelet-config-1.X ConfigMap
                                      Flags have higher priority when parsing. These values are local and specific to the node kubeadm is executing on.
                                    type: object
                                  name:
                                    description: |-
                                      name is the `.Metadata.Name` field of the Node API object that will be created in this `kubeadm init` or `kubeadm join` operation.
                                      This field is also used in the CommonName field of the kubelet's client certificate to the API server.
                                      Defaults to the hostname of the node if not provided.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  taints:
                                    description: |-
                                      taints specifies the taints the Node API object should be registered with. If this field is unset, i.e. nil, in the `kubeadm init` process
                                      it will be defaulted to []v1.Taint{'node-role.kubernetes.io/master=""'}. If you don't want to taint your control-plane node, set this field to an
                                      empty slice, i.e. `taints: []` in the YAML file. This field is solely used for Node registration.
                                    items:
                                      description: |-
                                        The node this Taint is attached to has the "effect" on
                                        any pod that does not tolerate the Taint.
                                      properties:
                                        effect:
                                          description: |-
                                            Required. The effect of the taint on pods
                                            that do not tolerate the taint.
                                            Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                                          type: string
                                        key:
                                          description: Required. The taint key to
                                            be applied to a node.
                                          type: string
                                        timeAdded:
                                          description: TimeAdded represents the time
                                            at which the taint was added.
                                          format: date-time
                                          type: string
                                        value:
                                          description: The taint value corresponding
                                            to the taint key.
                                          type: string
                                      required:
                                      - effect
                                      - key
                                      type: object
                                    maxItems: 100
                                    type: array
                                type: object
                              patches:
                                description: |-
                                  patches contains options related to applying patches to components deployed by kubeadm during
                                  "kubeadm join". The minimum kubernetes version needed to support Patches is v1.22
                                properties:
                                  directory:
                                    description: |-
                                      directory is a path to a directory that contains files named "target[suffix][+patchtype].extension".
                                      For example, "kube-apiserver0+merge.yaml" or just "etcd.json". "target" can be one of
                                      "kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd". "patchtype" can be one
                                      of "strategic" "merge" or "json" and they match the patch formats supported by kubectl.
                                      The default "patchtype" is "strategic". "extension" must be either "json" or "yaml".
                                      "suffix" is an optional string that can be used to determine which patches are applied
                                      first alpha-numerically.
                                      These files can be written into the target directory via KubeadmConfig.Files which
                                      specifies additional files to be created on the machine, either with content inline or
                                      by referencing a secret.
                                    maxLength: 512
                                    minLength: 1
                                    type: string
                                type: object
                              skipPhases:
                                description: |-
                                  skipPhases is a list of phases to skip during command execution.
                                  The list of phases can be obtained with the "kubeadm init --help" command.
                                  This option takes effect only on Kubernetes >=1.22.0.
                                items:
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                maxItems: 50
                                type: array
                            type: object
                          mounts:
                            description: mounts specifies a list of mount points to
                              be setup.
                            items:
                              description: MountPoints defines input for generated
                                mounts in cloud-init.
                              items:
                                maxLength: 512
                                minLength: 1
                                type: string
                              type: array
                            maxItems: 100
                            type: array
                          ntp:
                            description: ntp specifies NTP configuration
                            properties:
                              enabled:
                                description: enabled specifies whether NTP should
                                  be enabled
                                type: boolean
                              servers:
                                description: servers specifies which NTP servers to
                                  use
                                items:
                                  maxLength: 512
                                  minLength: 1
                                  type: string
                                maxItems: 100
                                type: array
                            type: object
                          postKubeadmCommands:
                            description: |-
                              postKubeadmCommands specifies extra commands to run after kubeadm runs.
                              With cloud-init, this is appended to the runcmd module configuration, and is typically executed in
                              the cloud-final.service systemd unit. In Ignition, this is appended to /etc/kubeadm.sh.
                            items:
                              maxLength: 10240
                              minLength: 1
                              type: string
                            maxItems: 1000
                            type: array
                          preKubeadmCommands:
                            description: |-
                              preKubeadmCommands specifies extra commands to run before kubeadm runs.
                              With cloud-init, this is prepended to the runcmd module configuration, and is typically executed in
                              the cloud-final.service systemd unit. In Ignition, this is prepended to /etc/kubeadm.sh.
                            items:
                              maxLength: 10240
                              minLength: 1
                              type: string
                            maxItems: 1000
                            type: array
                          useExperimentalRetryJoin:
                            description: |-
                              useExperimentalRetryJoin replaces a basic kubeadm command with a shell
                              script with retries for joins.

                              This is meant to be an experimental temporary workaround on some environments
                              where joins fail due to timing (and other issues). The long term goal is to add retries to
                              kubeadm proper and use that functionality.

                              This will add about 40KB to userdata

                              For more information, refer to https://github.com/kubernetes-sigs/cluster-api/pull/2763#discussion_r397306055.

                              Deprecated: This experimental fix is no longer needed and this field will be removed in a future release.
                              When removing also remove from staticcheck exclude-rules for SA1019 in golangci.yml
                            type: boolean
                          users:
                            description: users specifies extra users to add
                            items:
                              description: User defines the input for a generated
                                user in cloud-init.
                              properties:
                                gecos:
                                  description: gecos specifies the gecos to use for
                                    the user
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                groups:
                                  description: groups specifies the additional groups
                                    for the user
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                homeDir:
                                  description: homeDir specifies the home directory
                                    to use for the user
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                inactive:
                                  description: inactive specifies whether to mark
                                    the user as inactive
                                  type: boolean
                                lockPassword:
                                  description: lockPassword specifies if password
                                    login should be disabled
                                  type: boolean
                                name:
                                  description: name specifies the user name
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                passwd:
                                  description: passwd specifies a hashed password
                                    for the user
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                passwdFrom:
                                  description: passwdFrom is a referenced source of
                                    passwd to populate the passwd.
                                  properties:
                                    secret:
                                      description: secret represents a secret that
                                        should populate this password.
                                      properties:
                                        key:
                                          description: key is the key in the secret's
                                            data map for this value.
                                          maxLength: 256
                                          minLength: 1
                                          type: string
                                        name:
                                          description: name of the secret in the KubeadmBootstrapConfig's
                                            namespace to use.
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  required:
                                  - secret
                                  type: object
                                primaryGroup:
                                  description: primaryGroup specifies the primary
                                    group for the user
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                shell:
                                  description: shell specifies the user's shell
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                sshAuthorizedKeys:
                                  description: sshAuthorizedKeys specifies a list
                                    of ssh authorized keys for the user
                                  items:
                                    maxLength: 2048
                                    minLength: 1
                                    type: string
                                  maxItems: 100
                                  type: array
                                sudo:
                                  description: sudo specifies a sudo role for the
                                    user
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 100
                            type: array
                          verbosity:
                            description: |-
                              verbosity is the number for the kubeadm log level verbosity.
                              It overrides the `--v` flag in kubeadm commands.
                            format: int32
                            type: integer
                        type: object
                      machineNamingStrategy:
                        description: |-
                          machineNamingStrategy allows changing the naming pattern used when creating Machines.
                          InfraMachines & KubeadmConfigs will use the same name as the corresponding Machines.
                        properties:
                          template:
                            description: |-
                              template defines the template to use for generating the names of the Machine objects.
                              If not defined, it will fallback to `{{ .kubeadmControlPlane.name }}-{{ .random }}`.
                              If the generated name string exceeds 63 characters, it will be trimmed to 58 characters and will
                              get concatenated with a random suffix of length 5.
                              Length of the template string must not exceed 256 characters.
                              The template allows the following variables `.cluster.name`, `.kubeadmControlPlane.name` and `.random`.
                              The variable `.cluster.name` retrieves the name of the cluster object that owns the Machines being created.
                              The variable `.kubeadmControlPlane.name` retrieves the name of the KubeadmControlPlane object that owns the Machines being created.
                              The variable `.random` is substituted with random alphanumeric string, without vowels, of length 5. This variable is required
                              part of the template. If not provided, validation will fail.
                            maxLength: 256
                            minLength: 1
                            type: string
                        type: object
                      machineTemplate:
                        description: |-
                          machineTemplate contains information about how machines
                          should be shaped when creating or updating a control plane.
                        properties:
                          metadata:
                            description: |-
                              metadata is the standard object's metadata.
                              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#metadata
                            properties:
                              annotations:
                                additionalProperties:
                                  type: string
                                description: |-
                                  annotations is an unstructured key value map stored with a resource that may be
                                  set by external tools to store and retrieve arbitrary metadata. They are not
                                  queryable and should be preserved when modifying objects.
                                  More info: http://kubernetes.io/docs/user-guide/annotations
                                type: object
                              labels:
                                additionalProperties:
                                  type: string
                                description: |-
                                  labels is a map of string keys and values that can be used to organize and categorize
                                  (scope and select) objects. May match selectors of replication controllers
                                  and services.
                                  More info: http://kubernetes.io/docs/user-guide/labels
                                type: object
                            type: object
                          nodeDeletionTimeout:
                            description: |-
                              nodeDeletionTimeout defines how long the machine controller will attempt to delete the Node that the Machine
                              hosts after the Machine is marked for deletion. A duration of 0 will retry deletion indefinitely.
                              If no value is provided, the default value for this property of the Machine resource will be used.
                            type: string
                          nodeDrainTimeout:
                            description: |-
                              nodeDrainTimeout is the total amount of time that the controller will spend on draining a controlplane node
                              The default value is 0, meaning that the node can be drained without any time limitations.
                              NOTE: NodeDrainTimeout is different from `kubectl drain --timeout`
                            type: string
                          nodeVolumeDetachTimeout:
                            description: |-
                              nodeVolumeDetachTimeout is the total amount of time that the controller will spend on waiting for all volumes
                              to be detached. The default value is 0, meaning that the volumes can be detached without any time limitations.
                            type: string
                          taints:
                            description: |-
                              taints are the node taints that Cluster API will manage.
                              This list is not necessarily complete: other Kubernetes components may add or remove other taints from nodes,
                              e.g. the node controller might add the node.kubernetes.io/not-ready taint.
                              Only those taints defined in this list will be added or removed by core Cluster API controllers.

                              There can be at most 64 taints.
                              A pod would have to tolerate all existing taints to run on the corresponding node.

                              NOTE: This list is implemented as a "map" type, meaning that individual elements can be managed by different owners.
                            items:
                              description: MachineTaint defines a taint equivalent
                                to corev1.Taint, but additionally having a propagation
                                field.
                              properties:
                                effect:
                                  description: effect is the effect for the taint.
                                    Valid values are NoSchedule, PreferNoSchedule
                                    and NoExecute.
                                  enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                                  type: string
                                key:
                                  description: |-
                                    key is the taint key to be applied to a node.
                                    Must be a valid qualified name of maximum size 63 characters
                                    with an optional subdomain prefix of maximum size 253 characters,
                                    separated by a `/`.
                                  maxLength: 317
                                  minLength: 1
                                  pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                                  type: string
                                propagation:
                                  description: |-
                                    propagation defines how this taint should be propagated to nodes.
                                    Valid values are 'Always' and 'OnInitialization'.
                                    Always: The taint will be continuously reconciled. If it is not set for a node, it will be added during reconciliation.
                                    OnInitialization: The taint will be added during node initialization. If it gets removed from the node later on it will not get added again.
                                  enum:
                                  - Always
                                  - OnInitialization
                                  type: string
                                value:
                                  description: |-
                                    value is the taint value corresponding to the taint key.
                                    It must be a valid label value of maximum size 63 characters.
                                  maxLength: 63
                                  minLength: 1
                                  pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                                  type: string
                              required:
                              - effect
                              - key
                              - propagation
                              type: object
                            maxItems: 64
                            minItems: 1
                            type: array
                            x-kubernetes-list-map-keys:
                            - key
                            - effect
                            x-kubernetes-list-type: map
                        type: object
                      remediationStrategy:
                        description: remediationStrategy is the RemediationStrategy
                          that controls how control plane machine remediation happens.
                        properties:
                          maxRetry:
                            description: "maxRetry is the Max number of retries while
                              attempting to remediate an unhealthy machine.\nA retry
                              happens when a machine that was created as a replacement
                              for an unhealthy machine also fails.\nFor example, given
                              a control plane with three machines M1, M2, M3:\n\n\tM1
                              become unhealthy; remediation happens, and M1-1 is created
                              as a replacement.\n\tIf M1-1 (replacement of M1) has
                              problems while bootstrapping it will become unhealthy,
                              and then be\n\tremediated; such operation is considered
                              a retry, remediation-retry #1.\n\tIf M1-2 (replacement
                              of M1-1) becomes unhealthy, remediation-retry #2 will
                              happen, etc.\n\nA retry could happen only after RetryPeriod
                              from the previous retry.\nIf a machine is marked as
                              unhealthy after MinHealthyPeriod from the previous remediation
                              expired,\nthis is not considered a retry anymore because
                              the new issue is assumed unrelated from the previous
                              one.\n\nIf not set, the remedation will be retried infinitely."
                            format: int32
                            type: integer
                          minHealthyPeriod:
                            description: "minHealthyPeriod defines the duration after
                              which KCP will consider any failure to a machine unrelated\nfrom
                              the previous one. In this case the remediation is not
                              considered a retry anymore, and thus the retry\ncounter
                              restarts from 0. For example, assuming MinHealthyPeriod
                              is set to 1h (default)\n\n\tM1 become unhealthy; remediation
                              happens, and M1-1 is created as a replacement.\n\tIf
                              M1-1 (replacement of M1) has problems within the 1hr
                              after the creation, also\n\tthis machine will be remediated
                              and this operation is considered a retry - a problem
                              related\n\tto the original issue happened to M1 -.\n\n\tIf
                              instead the problem on M1-1 is happening after MinHealthyPeriod
                              expired, e.g. four days after\n\tm1-1 has been created
                              as a remediation of M1, the problem on M1-1 is considered
                              unrelated to\n\tthe original issue happened to M1.\n\nIf
                              not set, this value is defaulted to 1h."
                            type: string
                          retryPeriod:
                            description: |-
                              retryPeriod is the duration that KCP should wait before remediating a machine being created as a replacement
                              for an unhealthy machine (a retry).

                              If not set, a retry will happen immediately.
                            type: string
                        type: object
                      rolloutAfter:
                        description: |-
                          rolloutAfter is a field to indicate a rollout should be performed
                          after the specified time even if no changes have been made to the
                          KubeadmControlPlane.
                        format: date-time
                        type: string
                      rolloutBefore:
                        description: |-
                          rolloutBefore is a field to indicate a rollout should be performed
                          if the specified criteria is met.
                        properties:
                          certificatesExpiryDays:
                            description: |-
                              certificatesExpiryDays indicates a rollout needs to be performed if the
                              certificates of the machine will expire within the specified days.
                            format: int32
                            type: integer
                        type: object
                      rolloutStrategy:
                        default:
                          rollingUpdate:
                            maxSurge: 1
                          type: RollingUpdate
                        description: |-
                          rolloutStrategy is the RolloutStrategy to use to replace control plane machines with
                          new ones.
                        properties:
                          rollingUpdate:
                            description: |-
                              rollingUpdate is the rolling update config params. Present only if
                              RolloutStrategyType = RollingUpdate.
                            properties:
                              maxSurge:
                                anyOf:
                                - type: integer
                                - type: string
                                description: |-
                                  maxSurge is the maximum number of control planes that can be scheduled above or under the
                                  desired number of control planes.
                                  Value can be an absolute number 1 or 0.
                                  Defaults to 1.
                                  Example: when this is set to 1, the control plane can be scaled
                                  up immediately when the rolling update starts.
                                x-kubernetes-int-or-string: true
                            type: object
                          type:
                            description: |-
                              type of rollout. Currently the only supported strategy is
                              "RollingUpdate".
                              Default is RollingUpdate.
                            enum:
                            - RollingUpdate
                            type: string
                        type: object
                    required:
                    - kubeadmConfigSpec
                    type: object
                required:
                - spec
                type: object
            required:
            - template
            type: object
        type: object
    served: true
    storage: false
    subresources: {}
  - additionalPrinterColumns:
    - description: Name of the ClusterClass owning this template
      jsonPath: .metadata.ownerReferences[?(@.kind=="ClusterClass")].name
      name: ClusterClass
      type: string
    - description: Time duration since creation of KubeadmControlPlaneTemplate
      jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: |-
          KubeadmControlPlaneTemplate is the Schema for the kubeadmcontrolplanetemplates API.
          NOTE: This CRD can only be used if the ClusterTopology feature gate is enabled.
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
            description: spec is the desired state of KubeadmControlPlaneTemplate.
            properties:
              template:
                description: template defines the desired state of KubeadmControlPlaneTemplate.
                minProperties: 1
                properties:
                  metadata:
                    description: |-
                      metadata is the standard object's metadata.
                      More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#metadata
                    minProperties: 1
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: |-
                          annotations is an unstructured key value map stored with a resource that may be
                          set by external tools to store and retrieve arbitrary metadata. They are not
                          queryable and should be preserved when modifying objects.
                          More info: http://kubernetes.io/docs/user-guide/annotations
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: |-
                          labels is a map of string keys and values that can be used to organize and categorize
                          (scope and select) objects. May match selectors of replication controllers
                          and services.
                          More info: http://kubernetes.io/docs/user-guide/labels
                        type: object
                    type: object
                  spec:
                    description: spec is the desired state of KubeadmControlPlaneTemplateResource.
                    minProperties: 1
                    properties:
                      kubeadmConfigSpec:
                        description: |-
                          kubeadmConfigSpec is a KubeadmConfigSpec
                          to use for initializing and joining machines to the control plane.
                        minProperties: 1
                        properties:
                          bootCommands:
                            description: |-
                              bootCommands specifies extra commands to run very early in the boot process via the cloud-init bootcmd
                              module. bootcmd will run on every boot, 'cloud-init-per' command can be used to make bootcmd run exactly
                              once. This is typically run in the cloud-init.service systemd unit. This has no effect in Ignition.
                            items:
                              maxLength: 10240
                              minLength: 1
                              type: string
                            maxItems: 1000
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                          clusterConfiguration:
                            description: clusterConfiguration along with InitConfiguration
                              are the configurations necessary for the init command
                            minProperties: 1
                            properties:
                              apiServer:
                                description: apiServer contains extra settings for
                                  the API server control plane component
                                minProperties: 1
                                properties:
                                  certSANs:
                                    description: certSANs sets extra Subject Alternative
                                      Names for the API Server signing cert.
                                    items:
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    maxItems: 100
                                    minItems: 1
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  extraArgs:
                                    description: |-
                                      extraArgs is a list of args to pass to the control plane component.
                                      The arg name must match the command line flag name except without leading dash(es).
                                      Extra arguments will override existing default arguments set by kubeadm.
                                    items:
                                      description: Arg represents an argument with
                                        a name and a value.
                                      properties:
                                        name:
                                          description: name is the Name of the extraArg.
                                          maxLength: 256
                                          minLength: 1
                                          type: string
                                        value:
                                          description: value is the Value of the extraArg.
                                          maxLength: 1024
                                          minLength: 0
                                          type: string
                                      required:
                                      - name
                                      - value
                                      type: object
                                    maxItems: 100
                                    minItems: 1
                                    type: array
                                    x-kubernetes-list-map-keys:
                                    - name
                                    - value
                                    x-kubernetes-list-type: map
                                    x-kubernetes-validations:
                                    - message: extraArgs name must be unique
                                      rule: self.all(x, self.exists_one(y, x.name
                                        == y.name))
                                  extraEnvs:
                                    description: |-
                                      extraEnvs is an extra set of environment variables to pass to the control plane component.
                                      Environment variables passed using ExtraEnvs will override any existing environment variables, or *_proxy environment variables that kubeadm adds by default.
                                      This option takes effect only on Kubernetes >=1.31.0.
                                    items:
                                      description: EnvVar represents an environment
                                        variable present in a Container.
                                      properties:
                                        name:
                                          description: |-
                                            Name of the environment variable.
                                            May consist of any printable ASCII characters except '='.
                                          type: string
                                        value:
                                          description: |-
                                            Variable references $(VAR_NAME) are expanded
                                            using the previously defined environment variables in the container and
                                            any service environment variables. If a variable cannot be resolved,
                                            the reference in the input string will be unchanged. Double $$ are reduced
                                            to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                                            "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                                            Escaped references will never be expanded, regardless of whether the variable
                                            exists or not.
                                            Defaults to "".
                                          type: string
                                        valueFrom:
                                          description: Source for the environment
                                            variable's value. Cannot be used if value
                                            is not empty.
                                          properties:
                                            configMapKeyRef:
                                              description: Selects a key of a ConfigMap.
                                              properties:
                                                key:
                                                  description: The key to select.
                                                  type: string
                                                name:
                                                  default: ""
                                                  description: |-
                                                    Name of the referent.
                                                    This field is effectively required, but due to backwards compatibility is
                                                    allowed to be empty. Instances of this type with an empty value here are
                                                    almost certainly wrong.
                                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                                  type: string
                                                optional:
                                                  description: Specify whether the
                                                    ConfigMap or its key must be defined
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            fieldRef:
                                              description: |-
                                                Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                                spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                                              properties:
                                                apiVersion:
                                                  description: Version of the schema
                                                    the FieldPath is written in terms
                                                    of, defaults to "v1".
                                                  type: string
                                                fieldPath:
                                                  description: Path of the field to
                                                    select in the specified API version.
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            fileKeyRef:
                                              description: |-
                                                FileKeyRef selects a key of the env file.
                                                Requires the EnvFiles feature gate to be enabled.
                                              properties:
                                                key:
                                                  description: |-
                                                    The key within the env file. An invalid key will prevent the pod from starting.
                                                    The keys defined within a source may consist of any printable ASCII characters except '='.
                                                    During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                                  type: string
                                                optional:
                                                  default: false
                                                  description: |-
                                                    Specify whether the file or its key must be defined. If the file or key
                                                    does not exist, then the env var is not published.
                                                    If optional is set to true and the specified key does not exist,
                                                    the environment variable will not be set in the Pod's containers.

                                                    If optional is set to false and the specified key does not exist,
                                                    an error will be returned during Pod creation.
                                                  type: boolean
                                                path:
                                                  description: |-
                                                    The path within the volume from which to select the file.
                                                    Must be relative and may not contain the '..' path or start with '..'.
                                                  type: string
                                                volumeName:
                                                  description: The name of the volume
                                                    mount containing the env file.
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              - volumeName
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            resourceFieldRef:
                                              description: |-
                                                Selects a resource of the container: only resources limits and requests
                                                (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                                              properties:
                                                containerName:
                                                  description: 'Container name: required
                                                    for volumes, optional for env
                                                    vars'
                                                  type: string
                                                divisor:
                                                  anyOf:
                                                  - type: integer
                                                  - type: string
                                                  description: Specifies the output
                                                    format of the exposed resources,
                                                    defaults to "1"
                                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  description: 'Required: resource
                                                    to select'
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            secretKeyRef:
                                              description: Selects a key of a secret
                                                in the pod's namespace
                                              properties:
                                                key:
                                                  description: The key of the secret
                                                    to select from.  Must be a valid
                                                    secret key.
                                                  type: string
                                                name:
                                                  default: ""
                                                  description: |-
                                                    Name of the referent.
                                                    This field is effectively required, but due to backwards compatibility is
                                                    allowed to be empty. Instances of this type with an empty value here are
                                                    almost certainly wrong.
                                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                                  type: string
                                                optional:
                                                  description: Specify whether the
                                                    Secret or its key must be defined
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                              x-kubernetes-map-type: atomic
                                          type: object
                                      required:
                                      - name
                                      type: object
                                    maxItems: 100
                                    minItems: 1
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  extraVolumes:
                                    description: extraVolumes is an extra set of host
                                      volumes, mounted to the control plane component.
                                    items:
                                      description: |-
                                        HostPathMount contains elements describing volumes that are mounted from the
                                        host.
                                      properties:
                                        hostPath:
                                          description: |-
                                            hostPath is the path in the host that will be mounted inside
                                            the pod.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        mountPath:
                                          description: mountPath is the path inside
                                            the pod where hostPath will be mounted.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        name:
                                          description: name of the volume inside the
                                            pod template.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        pathType:
                                          description: pathType is the type of the
                                            HostPath.
                                          type: string
                                        readOnly:
                                          description: readOnly controls write access
                                            to the volume
                                          type: boolean
                                      required:
                                      - hostPath
                                      - mountPath
                                      - name
                                      type: object
                                    maxItems: 100
                                    minItems: 1
                                    type: array
                                    x-kubernetes-list-type: atomic
                                type: object
                              caCertificateValidityPeriodDays:
                                description: |-
                                  caCertificateValidityPeriodDays specifies the validity period for CA certificates generated by Cluster API.
                                  If not specified, Cluster API will use a default of 3650 days (10 years).
                                  This field cannot be modified.
                                format: int32
                                maximum: 36500
                                minimum: 1
                                type: integer
                              certificateValidityPeriodDays:
                                description: |-
                                  certificateValidityPeriodDays specifies the validity period for non-CA certificates generated by kubeadm.
                                  If not specified, kubeadm will use a default of 365 days (1 year).
                                  This field is only supported with Kubernetes v1.31 or above.
                                format: int32
                                maximum: 1095
                                minimum: 1
                                type: integer
                              certificatesDir:
                                description: |-
                                  certificatesDir specifies where to store or look for all required certificates.
                                  NB: if not provided, this will default to `/etc/kubernetes/pki`
                                maxLength: 512
                                minLength: 1
                                type: string
                              controlPlaneEndpoint:
                                description: |-
                                  controlPlaneEndpoint sets a stable IP address or DNS name for the control plane; it
                                  can be a valid IP address or a RFC-1123 DNS subdomain, both with optional TCP port.
                                  In case the ControlPlaneEndpoint is not specified, the AdvertiseAddress + BindPort
                                  are used; in case the ControlPlaneEndpoint is specified but without a TCP port,
                                  the BindPort is used.
                                  Possible usages are:
                                  e.g. In a cluster with more than one control plane instances, this field should be
                                  assigned the address of the external load balancer in front of the
                                  control plane instances.
                                  e.g.  in environments with enforced node recycling, the ControlPlaneEndpoint
                                  could be used for assigning a stable DNS to the control plane.
                                  NB: This value defaults to the first value in the Cluster object status.apiEndpoints array.
                                maxLength: 512
                                minLength: 1
                                type: string
                              controllerManager:
                                description: controllerManager contains extra settings
                                  for the controller manager control plane component
                                minProperties: 1
                                properties:
                                  extraArgs:
                                    description: |-
                                      extraArgs is a list of args to pass to the control plane component.
                                      The arg name must match the command line flag name except without leading dash(es).
                                      Extra arguments will override existing default arguments set by kubeadm.
                                    items:
                                      description: Arg represents an argument with
                                        a name and a value.
                                      properties:
                                        name:
                                          description: name is the Name of the extraArg.
                                          maxLength: 256
                                          minLength: 1
                                          type: string
                                        value:
                                          description: value is the Value of the extraArg.
                                          maxLength: 1024
                                          minLength: 0
                                          type: string
                                      required:
                                      - name
                                      - value
                                      type: object
                                    maxItems: 100
                                    minItems: 1
                                    type: array
                                    x-kubernetes-list-map-keys:
                                    - name
                                    - value
                                    x-kubernetes-list-type: map
                                    x-kubernetes-validations:
                                    - message: extraArgs name must be unique
                                      rule: self.all(x, self.exists_one(y, x.name
                                        == y.name))
                                  extraEnvs:
                                    description: |-
                                      extraEnvs is an extra set of environment variables to pass to the control plane component.
                                      Environment variables passed using ExtraEnvs will override any existing environment variables, or *_proxy environment variables that kubeadm adds by default.
                                      This option takes effect only on Kubernetes >=1.31.0.
                                    items:
                                      description: EnvVar represents an environment
                                        variable present in a Container.
                                      properties:
                                        name:
                                          description: |-
                                            Name of the environment variable.
                                            May consist of any printable ASCII characters except '='.
                                          type: string
                                        value:
                                          description: |-
                                            Variable references $(VAR_NAME) are expanded
                                            using the previously defined environment variables in the container and
                                            any service environment variables. If a variable cannot be resolved,
                                            the reference in the input string will be unchanged. Double $$ are reduced
                                            to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                                            "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                                            Escaped references will never be expanded, regardless of whether the variable
                                            exists or not.
                                            Defaults to "".
                                          type: string
                                        valueFrom:
                                          description: Source for the environment
                                            variable's value. Cannot be used if value
                                            is not empty.
                                          properties:
                                            configMapKeyRef:
                                              description: Selects a key of a ConfigMap.
                                              properties:
                                                key:
                                                  description: The key to select.
                                                  type: string
                                                name:
                                                  default: ""
                                                  description: |-
                                                    Name of the referent.
                                                    This field is effectively required, but due to backwards compatibility is
                                                    allowed to be empty. Instances of this type with an empty value here are
                                                    almost certainly wrong.
                                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                                  type: string
                                                optional:
                                                  description: Specify whether the
                                                    ConfigMap or its key must be defined
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            fieldRef:
                                              description: |-
                                                Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                                spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                                              properties:
                                                apiVersion:
                                                  description: Version of the schema
                                                    the FieldPath is written in terms
                                                    of, defaults to "v1".
                                                  type: string
                                                fieldPath:
                                                  description: Path of the field to
                                                    select in the specified API version.
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            fileKeyRef:
                                              description: |-
                                                FileKeyRef selects a key of the env file.
                                                Requires the EnvFiles feature gate to be enabled.
                                              properties:
                                                key:
                                                  description: |-
                                                    The key within the env file. An invalid key will prevent the pod from starting.
                                                    The keys defined within a source may consist of any printable ASCII characters except '='.
                                                    During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                                  type: string
                                                optional:
                                                  default: false
                                                  description: |-
                                                    Specify whether the file or its key must be defined. If the file or key
                                                    does not exist, then the env var is not published.
                                                    If optional is set to true and the specified key does not exist,
                                                    the environment variable will not be set in the Pod's containers.

                                                    If optional is set to false and the specified key does not exist,
                                                    an error will be returned during Pod creation.
                                                  type: boolean
                                                path:
                                                  description: |-
                                                    The path within the volume from which to select the file.
                                                    Must be relative and may not contain the '..' path or start with '..'.
                                                  type: string
                                                volumeName:
                                                  description: The name of the volume
                                                    mount containing the env file.
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              - volumeName
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            resourceFieldRef:
                                              description: |-
                                                Selects a resource of the container: only resources limits and requests
                                                (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                                              properties:
                                                containerName:
                                                  description: 'Container name: required
                                                    for volumes, optional for env
                                                    vars'
                                                  type: string
                                                divisor:
                                                  anyOf:
                                                  - type: integer
                                                  - type: string
                                                  description: Specifies the output
                                                    format of the exposed resources,
                                                    defaults to "1"
                                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  description: 'Required: resource
                                                    to select'
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            secretKeyRef:
                                              description: Selects a key of a secret
                                                in the pod's namespace
                                              properties:
                                                key:
                                                  description: The key of the secret
                                                    to select from.  Must be a valid
                                                    secret key.
                                                  type: string
                                                name:
                                                  default: ""
                                                  description: |-
                                                    Name of the referent.
                                                    This field is effectively required, but due to backwards compatibility is
                                                    allowed to be empty. Instances of this type with an empty value here are
                                                    almost certainly wrong.
                                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                                  type: string
                                                optional:
                                                  description: Specify whether the
                                                    Secret or its key must be defined
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                              x-kubernetes-map-type: atomic
                                          type: object
                                      required:
                                      - name
                                      type: object
                                    maxItems: 100
                                    minItems: 1
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  extraVolumes:
                                    description: extraVolumes is an extra set of host
                                      volumes, mounted to the control plane component.
                                    items:
                                      description: |-
                                        HostPathMount contains elements describing volumes that are mounted from the
                                        host.
                                      properties:
                                        hostPath:
                                          description: |-
                                            hostPath is the path in the host that will be mounted inside
                                            the pod.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        mountPath:
                                          description: mountPath is the path inside
                                            the pod where hostPath will be mounted.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        name:
                                          description: name of the volume inside the
                                            pod template.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        pathType:
                                          description: pathType is the type of the
                                            HostPath.
                                          type: string
                                        readOnly:
                                          description: readOnly controls write access
                                            to the volume
                                          type: boolean
                                      required:
                                      - hostPath
                                      - mountPath
                                      - name
                                      type: object
                                    maxItems: 100
                                    minItems: 1
                                    type: array
                                    x-kubernetes-list-type: atomic
                                type: object
                              dns:
                                description: dns defines the options for the DNS add-on
                                  installed in the cluster.
                                minProperties: 1
                                properties:
                                  imageRepository:
                                    description: |-
                                      imageRepository sets the container registry to pull images from.
                                      if not set, the ImageRepository defined in ClusterConfiguration will be used instead.
                                    maxLength: 512
                                    minLength: 1
                                    type: string
                                  imageTag:
                                    description: |-
                                      imageTag allows to specify a tag for the image.
                                      In case this value is set, kubeadm does not change automatically the version of the above components during upgrades.
                                    maxLength: 256
                                    minLength: 1
                                    type: string
                                type: object
                              encryptionAlgorithm:
                                description: |-
                                  encryptionAlgorithm holds the type of asymmetric encryption algorithm used for keys and certificates.
                                  Can be one of "RSA-2048", "RSA-3072", "RSA-4096", "ECDSA-P256" or "ECDSA-P384".
                                  For Kubernetes 1.34 or above, "ECDSA-P384" is supported.
                                  If not specified, Cluster API will use RSA-2048 as default.
                                  When this field is modified every certificate generated afterward will use the new
                                  encryptionAlgorithm. Existing CA certificates and service account keys are not rotated.
                                  This field is only supported with Kubernetes v1.31 or above.
                                enum:
                                - ECDSA-P256
                                - ECDSA-P384
                                - RSA-2048
                                - RSA-3072
                                - RSA-4096
                                type: string
                              etcd:
                                description: |-
                                  etcd holds configuration for etcd.
                                  NB: This value defaults to a Local (stacked) etcd
                                minProperties: 1
                                properties:
                                  external:
                                    description: |-
                                      external describes how to connect to an external etcd cluster
                                      Local and External are mutually exclusive
                                    properties:
                                      caFile:
                                        description: |-
                                          caFile is an SSL Certificate Authority file used to secure etcd communication.
                                          Required if using a TLS connection.
                                        maxLength: 512
                                        minLength: 1
                                        type: string
                                      certFile:
                                        description: |-
                                          certFile is an SSL certification file used to secure etcd communication.
                                          Required if using a TLS connection.
                                        maxLength: 512
                                        minLength: 1
                                        type: string
                                      endpoints:
                                        description: endpoints of etcd members. Required
                                          for ExternalEtcd.
                                        items:
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        maxItems: 50
                                        minItems: 1
                                        type: array
                                        x-kubernetes-list-type: atomic
                                      keyFile:
                                        description: |-
                                          keyFile is an SSL key file used to secure etcd communication.
                                          Required if using a TLS connection.
                                        maxLength: 512
                                        minLength: 1
                                        type: string
                                    required:
                                    - caFile
                                    - certFile
                                    - endpoints
                                    - keyFile
                                    type: object
                                  local:
                                    description: |-
                                      local provides configuration knobs for configuring the local etcd instance
                                      Local and External are mutually exclusive
                                    minProperties: 1
                                    properties:
                                      dataDir:
                                        description: |-
                                          dataDir is the directory etcd will place its data.
                                          Defaults to "/var/lib/etcd".
                                        maxLength: 512
                                        minLength: 1
                                        type: string
                                      extraArgs:
                                        description: |-
                                          extraArgs is a list of args to pass to etcd.
                                          The arg name must match the command line flag name except without leading dash(es).
                                          Extra arguments will override existing default arguments set by kubeadm.
                                        items:
                                          description: Arg represents an argument
                                            with a name and a value.
                                          properties:
                                            name:
                                              description: name is the Name of the
                                                extraArg.
                                              maxLength: 256
                                              minLength: 1
                                              type: string
                                            value:
                                              description: value is the Value of the
                                                extraArg.
                                              maxLength: 1024
                                              minLength: 0
                                              type: string
                                          required:
                                          - name
                                          - value
                                          type: object
                                        maxItems: 100
                                        minItems: 1
                                        type: array
                                        x-kubernetes-list-map-keys:
                                        - name
                                        - value
                                        x-kubernetes-list-type: map
                                        x-kubernetes-validations:
                                        - message: extraArgs name must be unique
                                          rule: self.all(x, self.exists_one(y, x.name
                                            == y.name))
                                      extraEnvs:
                                        description: |-
                                          extraEnvs is an extra set of environment variables to pass to etcd.
                                          Environment variables passed using ExtraEnvs will override any existing environment variables, or *_proxy environment variables that kubeadm adds by default.
                                          This option takes effect only on Kubernetes >=1.31.0.
                                        items:
                                          description: EnvVar represents an environment
                                            variable present in a Container.
                                          properties:
                                            name:
                                              description: |-
                                                Name of the environment variable.
                                                May consist of any printable ASCII characters except '='.
                                              type: string
                                            value:
                                              description: |-
                                                Variable references $(VAR_NAME) are expanded
                                                using the previously defined environment variables in the container and
                                                any service environment variables. If a variable cannot be resolved,
                                                the reference in the input string will be unchanged. Double $$ are reduced
                                                to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                                                "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                                                Escaped references will never be expanded, regardless of whether the variable
                                                exists or not.
                                                Defaults to "".
                                              type: string
                                            valueFrom:
                                              description: Source for the environment
                                                variable's value. Cannot be used if
                                                value is not empty.
                                              properties:
                                                configMapKeyRef:
                                                  description: Selects a key of a
                                                    ConfigMap.
                                                  properties:
                                                    key:
                                                      description: The key to select.
                                                      type: string
                                                    name:
                                                      default: ""
                                                      description: |-
                                                        Name of the referent.
                                                        This field is effectively required, but due to backwards compatibility is
                                                        allowed to be empty. Instances of this type with an empty value here are
                                                        almost certainly wrong.
                                                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                                      type: string
                                                    optional:
                                                      description: Specify whether
                                                        the ConfigMap or its key must
                                                        be defined
                                                      type: boolean
                                                  required:
                                                  - key
                                                  type: object
                                                  x-kubernetes-map-type: atomic
                                                fieldRef:
                                                  description: |-
                                                    Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                                    spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                                                  properties:
                                                    apiVersion:
                                                      description: Version of the
                                                        schema the FieldPath is written
                                                        in terms of, defaults to "v1".
                                                      type: string
                                                    fieldPath:
                                                      description: Path of the field
                                                        to select in the specified
                                                        API version.
                                                      type: string
                                                  required:
                                                  - fieldPath
                                                  type: object
                                                  x-kubernetes-map-type: atomic
                                                fileKeyRef:
                                                  description: |-
                                                    FileKeyRef selects a key of the env file.
                                                    Requires the EnvFiles feature gate to be enabled.
                                                  properties:
                                                    key:
                                                      description: |-
                                                        The key within the env file. An invalid key will prevent the pod from starting.
                                                        The keys defined within a source may consist of any printable ASCII characters except '='.
                                                        During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                                      type: string
                                                    optional:
                                                      default: false
                                                      description: |-
                                                        Specify whether the file or its key must be defined. If the file or key
                                                        does not exist, then the env var is not published.
                                                        If optional is set to true and the specified key does not exist,
                                                        the environment variable will not be set in the Pod's containers.

                                                        If optional is set to false and the specified key does not exist,
                                                        an error will be returned during Pod creation.
                                                      type: boolean
                                                    path:
                                                      description: |-
                                                        The path within the volume from which to select the file.
                                                        Must be relative and may not contain the '..' path or start with '..'.
                                                      type: string
                                                    volumeName:
                                                      description: The name of the
                                                        volume mount containing the
                                                        env file.
                                                      type: string
                                                  required:
                                                  - key
                                                  - path
                                                  - volumeName
                                                  type: object
                                                  x-kubernetes-map-type: atomic
                                                resourceFieldRef:
                                                  description: |-
                                                    Selects a resource of the container: only resources limits and requests
                                                    (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                                                  properties:
                                                    containerName:
                                                      description: 'Container name:
                                                        required for volumes, optional
                                                        for env vars'
                                                      type: string
                                                    divisor:
                                                      anyOf:
                                                      - type: integer
                                                      - type: string
                                                      description: Specifies the output
                                                        format of the exposed resources,
                                                        defaults to "1"
                                                      pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                                      x-kubernetes-int-or-string: true
                                                    resource:
                                                      description: 'Required: resource
                                                        to select'
                                                      type: string
                                                  required:
                                                  - resource
                                                  type: object
                                                  x-kubernetes-map-type: atomic
                                                secretKeyRef:
                                                  description: Selects a key of a
                                                    secret in the pod's namespace
                                                  properties:
                                                    key:
                                                      description: The key of the
                                                        secret to select from.  Must
                                                        be a valid secret key.
                                                      type: string
                                                    name:
                                                      default: ""
                                                      description: |-
                                                        Name of the referent.
                                                        This field is effectively required, but due to backwards compatibility is
                                                        allowed to be empty. Instances of this type with an empty value here are
                                                        almost certainly wrong.
                                                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                                      type: string
                                                    optional:
                                                      description: Specify whether
                                                        the Secret or its key must
                                                        be defined
                                                      type: boolean
                                                  required:
                                                  - key
                                                  type: object
                                                  x-kubernetes-map-type: atomic
                                              type: object
                                          required:
                                          - name
                                          type: object
                                        maxItems: 100
                                        minItems: 1
                                        type: array
                                        x-kubernetes-list-type: atomic
                                      imageRepository:
                                        description: |-
                                          imageRepository sets the container registry to pull images from.
                                          if not set, the ImageRepository defined in ClusterConfiguration will be used instead.
                                        maxLength: 512
                                        minLength: 1
                                        type: string
                                      imageTag:
                                        description: |-
                                          imageTag allows to specify a tag for the image.
                                          In case this value is set, kubeadm does not change automatically the version of the above components during upgrades.
                                        maxLength: 256
                                        minLength: 1
                                        type: string
                                      peerCertSANs:
                                        description: peerCertSANs sets extra Subject
                                          Alternative Names for the etcd peer signing
                                          cert.
                                        items:
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                        maxItems: 100
                                        minItems: 1
                                        type: array
                                        x-kubernetes-list-type: atomic
                                      serverCertSANs:
                                        description: serverCertSANs sets extra Subject
                                          Alternative Names for the etcd server signing
                                          cert.
                                        items:
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                        maxItems: 100
                                        minItems: 1
                                        type: array
                                        x-kubernetes-list-type: atomic
                                    type: object
                                type: object
                              featureGates:
                                additionalProperties:
                                  type: boolean
                                description: featureGates enabled by the user.
                                type: object
                              imageRepository:
                                description: |-
                                  imageRepository sets the container registry to pull images from.
                                  If not set, the default registry of kubeadm will be used (registry.k8s.io).
                                maxLength: 512
                                minLength: 1
                                type: string
                              scheduler:
                                description: scheduler contains extra settings for
                                  the scheduler control plane component
                                minProperties: 1
                                properties:
                                  extraArgs:
                                    description: |-
                                      extraArgs is a list of args to pass to the control plane component.
                                      The arg name must match the command line flag name except without leading dash(es).
                                      Extra arguments will override existing default arguments set by kubeadm.
                                    items:
                                      description: Arg represents an argument with
                                        a name and a value.
                                      properties:
                                        name:
                                          description: name is the Name of the extraArg.
                                          maxLength: 256
                                          minLength: 1
                                          type: string
                                        value:
                                          description: value is the Value of the extraArg.
                                          maxLength: 1024
                                          minLength: 0
                                          type: string
                                      required:
                                      - name
                                      - value
                                      type: object
                                    maxItems: 100
                                    minItems: 1
                                    type: array
                                    x-kubernetes-list-map-keys:
                                    - name
                                    - value
                                    x-kubernetes-list-type: map
                                    x-kubernetes-validations:
                                    - message: extraArgs name must be unique
                                      rule: self.all(x, self.exists_one(y, x.name
                                        == y.name))
                                  extraEnvs:
                                    description: |-
                                      extraEnvs is an extra set of environment variables to pass to the control plane component.
                                      Environment variables passed using ExtraEnvs will override any existing environment variables, or *_proxy environment variables that kubeadm adds by default.
                                      This option takes effect only on Kubernetes >=1.31.0.
                                    items:
                                      description: EnvVar represents an environment
                                        variable present in a Container.
                                      properties:
                                        name:
                                          description: |-
                                            Name of the environment variable.
                                            May consist of any printable ASCII characters except '='.
                                          type: string
                                        value:
                                          description: |-
                                            Variable references $(VAR_NAME) are expanded
                                            using the previously defined environment variables in the container and
                                            any service environment variables. If a variable cannot be resolved,
                                            the reference in the input string will be unchanged. Double $$ are reduced
                                            to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                                            "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                                            Escaped references will never be expanded, regardless of whether the variable
                                            exists or not.
                                            Defaults to "".
                                          type: string
                                        valueFrom:
                                          description: Source for the environment
                                            variable's value. Cannot be used if value
                                            is not empty.
                                          properties:
                                            configMapKeyRef:
                                              description: Selects a key of a ConfigMap.
                                              properties:
                                                key:
                                                  description: The key to select.
                                                  type: string
                                                name:
                                                  default: ""
                                                  description: |-
                                                    Name of the referent.
                                                    This field is effectively required, but due to backwards compatibility is
                                                    allowed to be empty. Instances of this type with an empty value here are
                                                    almost certainly wrong.
                                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                                  type: string
                                                optional:
                                                  description: Specify whether the
                                                    ConfigMap or its key must be defined
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            fieldRef:
                                              description: |-
                                                Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                                spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                                              properties:
                                                apiVersion:
                                                  description: Version of the schema
                                                    the FieldPath is written in terms
                                                    of, defaults to "v1".
                                                  type: string
                                                fieldPath:
                                                  description: Path of the field to
                                                    select in the specified API version.
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            fileKeyRef:
                                              description: |-
                                                FileKeyRef selects a key of the env file.
                                                Requires the EnvFiles feature gate to be enabled.
                                              properties:
                                                key:
                                                  description: |-
                                                    The key within the env file. An invalid key will prevent the pod from starting.
                                                    The keys defined within a source may consist of any printable ASCII characters except '='.
                                                    During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                                  type: string
                                                optional:
                                                  default: false
                                                  description: |-
                                                    Specify whether the file or its key must be defined. If the file or key
                                                    does not exist, then the env var is not published.
                                                    If optional is set to true and the specified key does not exist,
                                                    the environment variable will not be set in the Pod's containers.

                                                    If optional is set to false and the specified key does not exist,
                                                    an error will be returned during Pod creation.
                                                  type: boolean
                                                path:
                                                  description: |-
                                                    The path within the volume from which to select the file.
                                                    Must be relative and may not contain the '..' path or start with '..'.
                                                  type: string
                                                volumeName:
                                                  description: The name of the volume
                                                    mount containing the env file.
                                                  type: string
                                              required:
                                              - key
                                              - path
                                              - volumeName
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            resourceFieldRef:
                                              description: |-
                                                Selects a resource of the container: only resources limits and requests
                                                (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                                              properties:
                                                containerName:
                                                  description: 'Container name: required
                                                    for volumes, optional for env
                                                    vars'
                                                  type: string
                                                divisor:
                                                  anyOf:
                                                  - type: integer
                                                  - type: string
                                                  description: Specifies the output
                                                    format of the exposed resources,
                                                    defaults to "1"
                                                  pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  description: 'Required: resource
                                                    to select'
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                              x-kubernetes-map-type: atomic
                                            secretKeyRef:
                                              description: Selects a key of a secret
                                                in the pod's namespace
                                              properties:
                                                key:
                                                  description: The key of the secret
                                                    to select from.  Must be a valid
                                                    secret key.
                                                  type: string
                                                name:
                                                  default: ""
                                                  description: |-
                                                    Name of the referent.
                                                    This field is effectively required, but due to backwards compatibility is
                                                    allowed to be empty. Instances of this type with an empty value here are
                                                    almost certainly wrong.
                                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                                  type: string
                                                optional:
                                                  description: Specify whether the
                                                    Secret or its key must be defined
                                                  type: boolean
                                              required:
                                              - key
                                              type: object
                                              x-kubernetes-map-type: atomic
                                          type: object
                                      required:
                                      - name
                                      type: object
                                    maxItems: 100
                                    minItems: 1
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  extraVolumes:
                                    description: extraVolumes is an extra set of host
                                      volumes, mounted to the control plane component.
                                    items:
                                      description: |-
                                        HostPathMount contains elements describing volumes that are mounted from the
                                        host.
                                      properties:
                                        hostPath:
                                          description: |-
                                            hostPath is the path in the host that will be mounted inside
                                            the pod.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        mountPath:
                                          description: mountPath is the path inside
                                            the pod where hostPath will be mounted.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        name:
                                          description: name of the volume inside the
                                            pod template.
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        pathType:
                                          description: pathType is the type of the
                                            HostPath.
                                          type: string
                                        readOnly:
                                          description: readOnly controls write access
                                            to the volume
                                          type: boolean
                                      required:
                                      - hostPath
                                      - mountPath
                                      - name
                                      type: object
                                    maxItems: 100
                                    minItems: 1
                                    type: array
                                    x-kubernetes-list-type: atomic
                                type: object
                            type: object
                          diskSetup:
                            description: diskSetup specifies options for the creation
                              of partition tables and file systems on devices.
                            minProperties: 1
                            properties:
                              filesystems:
                                description: filesystems specifies the list of file
                                  systems to setup.
                                items:
                                  description: Filesystem defines the file systems
                                    to be created.
                                  properties:
                                    device:
                                      description: device specifies the device name
                                      maxLength: 256
                                      minLength: 1
                                      type: string
                                    extraOpts:
                                      description: extraOpts defined extra options
                                        to add to the command for creating the file
                                        system.
                                      items:
                                        maxLength: 256
                                        minLength: 1
                                        type: string
                                      maxItems: 100
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    filesystem:
                                      description: filesystem specifies the file system
                                        type.
                                      maxLength: 128
                                      minLength: 1
                                      type: string
                                    label:
                                      description: label specifies the file system
                                        label to be used. If set to None, no label
                                        is used.
                                      maxLength: 512
                                      minLength: 1
                                      type: string
                                    overwrite:
                                      description: |-
                                        overwrite defines whether or not to overwrite any existing filesystem.
                                        If true, any pre-existing file system will be destroyed. Use with Caution.
                                      type: boolean
                                    partition:
                                      description: 'partition specifies the partition
                                        to use. The valid options are: "auto|any",
                                        "auto", "any", "none", and <NUM>, where NUM
                                        is the actual partition number.'
                                      maxLength: 128
                                      minLength: 1
                                      type: string
                                    replaceFS:
                                      description: |-
                                        replaceFS is a special directive, used for Microsoft Azure that instructs cloud-init to replace a file system of <FS_TYPE>.
                                        NOTE: unless you define a label, this requires the use of the 'any' partition directive.
                                      maxLength: 128
                                      minLength: 1
                                      type: string
                                  required:
                                  - device
                                  - filesystem
                                  type: object
                                maxItems: 100
                                type: array
                                x-kubernetes-list-type: atomic
                              partitions:
                                description: partitions specifies the list of the
                                  partitions to setup.
                                items:
                                  description: Partition defines how to create and
                                    layout a partition.
                                  properties:
                                    device:
                                      description: device is the name of the device.
                                      maxLength: 256
                                      minLength: 1
                                      type: string
                                    diskLayout:
                                      description: |-
                                        diskLayout specifies an ordered list of partitions, where each item defines the
                                        percentage of disk space and optional partition type for that partition.
                                        The sum of all partition percentages must not be greater than 100.
                                        Mutually exclusive with layout.
                                      items:
                                        description: PartitionSpec defines the size
                                          and optional type for a partition.
                                        properties:
                                          partitionType:
                                            description: |-
                                              partitionType is the partition type (optional).
                                              Supported values are Linux, LinuxSwap, LinuxRAID, LVM, Fat32, NTFS,
                                              and LinuxExtended. These are translated to cloud-init partition type codes.
                                              A full GPT partition GUID is also supported as a passthrough value.
                                            maxLength: 36
                                            minLength: 1
                                            type: string
                                            x-kubernetes-validations:
                                            - message: partitionType must be one of
                                                Linux, LinuxSwap, LinuxRAID, LVM,
                                                Fat32, NTFS, LinuxExtended or a full
                                                GPT partition GUID
                                              rule: self.matches('^(Linux|LinuxSwap|LinuxRAID|LVM|Fat32|NTFS|LinuxExtended|[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12})$')
                                          percentage:
                                            description: percentage of disk that partition
                                              will take (1-100)
                                            format: int32
                                            maximum: 100
                                            minimum: 1
                                            type: integer
                                        required:
                                        - percentage
                                        type: object
                                      maxItems: 100
                                      minItems: 1
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    layout:
                                      description: |-
                                        layout specifies the device layout.
                                        If it is true, a single partition will be created for the entire device.
                                        When layout is false, it means don't partition or ignore existing partitioning.
                                        Mutually exclusive with diskLayout.
                                      type: boolean
                                    overwrite:
                                      description: |-
                                        overwrite describes whether to skip checks and create the partition if a partition or filesystem is found on the device.
                                        Use with caution. Default is 'false'.
                                      type: boolean
                                    tableType:
                                      description: |-
                                        tableType specifies the tupe of partition table. The following are supported:
                                        'mbr': default and setups a MS-DOS partition table
                                        'gpt': setups a GPT partition table
                                      enum:
                                      - mbr
                                      - gpt
                                      type: string
                                  required:
                                  - device
                                  type: object
                                  x-kubernetes-validations:
                                  - message: exactly one of the fields in [layout
                                      diskLayout] must be set
                                    rule: '[has(self.layout),has(self.diskLayout)].filter(x,x==true).size()
                                      == 1'
                                maxItems: 100
                                type: array
                                x-kubernetes-list-type: atomic
                            type: object
                          files:
                            description: files specifies extra files to be passed
                              to user_data upon creation.
                            items:
                              description: File defines the input for generating write_files
                                in cloud-init.
                              properties:
                                append:
                                  description: append specifies whether to append
                                    Content to existing file if Path exists.
                                  type: boolean
                                content:
                                  description: content is the actual content of the
                                    file.
                                  maxLength: 10240
                                  minLength: 1
                                  type: string
                                contentFormat:
                                  description: |-
                                    contentFormat specifies how to interpret content after it is resolved (inline or from contentFrom).
                                    When set to "Template", content is rendered as a Go text/template.
                                    Available template variables:
                                      - .controlPlane.version: the Kubernetes version of the control plane (e.g. "v1.35.0").
                                        Only set when the cluster has a control plane reference that exposes spec.version.
                                    When set to "Raw" or omitted, content is used verbatim.
                                  enum:
                                  - Raw
                                  - Template
                                  type: string
                                contentFrom:
                                  description: contentFrom is a referenced source
                                    of content to populate the file.
                                  properties:
                                    secret:
                                      description: secret represents a secret that
                                        should populate this file.
                                      properties:
                                        key:
                                          description: key is the key in the secret's
                                            data map for this value.
                                          maxLength: 256
                                          minLength: 1
                                          type: string
                                        name:
                                          description: name of the secret in the KubeadmBootstrapConfig's
                                            namespace to use.
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  required:
                                  - secret
                                  type: object
                                encoding:
                                  description: encoding specifies the encoding of
                                    the file contents.
                                  enum:
                                  - base64
                                  - gzip
                                  - gzip+base64
                                  type: string
                                owner:
                                  description: owner specifies the ownership of the
                                    file, e.g. "root:root".
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                path:
                                  description: path specifies the full path on disk
                                    where to store the file.
                                  maxLength: 512
                                  minLength: 1
                                  type: string
                                permissions:
                                  description: permissions specifies the permissions
                                    to assign to the file, e.g. "0640".
                                  maxLength: 16
                                  minLength: 1
                                  type: string
                              required:
                              - path
                              type: object
                            maxItems: 200
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                          format:
                            description: |-
                              format specifies the output format of the bootstrap data.
                              Defaults to cloud-config if not set.
                            enum:
                            - cloud-config
                            - ignition
                            type: string
                          ignition:
                            description: ignition contains Ignition specific configuration.
                            minProperties: 1
                            properties:
                              containerLinuxConfig:
                                description: containerLinuxConfig contains CLC specific
                                  configuration.
                                minProperties: 1
                                properties:
                                  additionalConfig:
                                    description: |-
                                      additionalConfig contains additional configuration to be merged with the Ignition
                                      configuration generated by the bootstrapper controller. More info: https://coreos.github.io/ignition/operator-notes/#config-merging

                                      The data format is documented here: https://kinvolk.io/docs/flatcar-container-linux/latest/provisioning/cl-config/
                                    maxLength: 32768
                                    minLength: 1
                                    type: string
                                  strict:
                                    description: strict controls if AdditionalConfig
                                      should be strictly parsed. If so, warnings are
                                      treated as errors.
                                    type: boolean
                                type: object
                            type: object
                          initConfiguration:
                            description: initConfiguration along with ClusterConfiguration
                              are the configurations necessary for the init command
                            minProperties: 1
                            properties:
                              bootstrapTokens:
                                description: |-
                                  bootstrapTokens is respected at `kubeadm init` time and describes a set of Bootstrap Tokens to create.
                                  This information IS NOT uploaded to the kubeadm cluster configmap, partly because of its sensitive nature
                                items:
                                  description: BootstrapToken describes one bootstrap
                                    token, stored as a Secret in the cluster.
                                  properties:
                                    description:
                                      description: |-
                                        description sets a human-friendly message why this token exists and what it's used
                                        for, so other administrators can know its purpose.
                                      maxLength: 512
                                      minLength: 1
                                      type: string
                                    expires:
                                      description: |-
                                        expires specifies the timestamp when this token expires. Defaults to being set
                                        dynamically at runtime based on the ttlSeconds. Expires and ttlSeconds are mutually exclusive.
                                      format: date-time
                                      type: string
                                    groups:
                                      description: |-
                                        groups specifies the extra groups that this token will authenticate as when/if
                                        used for authentication
                                      items:
                                        maxLength: 256
                                        minLength: 1
                                        type: string
                                      maxItems: 100
                                      minItems: 1
                                      type: array
                                      x-kubernetes-list-type: atomic
                                    token:
                                      description: |-
                                        token is used for establishing bidirectional trust between nodes and control-planes.
                                        Used for joining nodes in the cluster.
                                      maxLength: 23
                                      minLength: 1
                                      type: string
                                    ttlSeconds:
                                      description: |-
                                        ttlSeconds defines the time to live for this token. Defaults to 24h.
                                        Expires and ttlSeconds are mutually exclusive.
                                      format: int32
                                      minimum: 0
                                      type: integer
                                    usages:
                                      description: |-
                                        usages describes the ways in which this token can be used. Can by default be used
                                        for establishing bidirectional trust, but that can be changed here.
                                      items:
                                        maxLength: 256
                                        minLength: 1
                                        type: string
                                      maxItems: 100
                                      minItems: 1
                                      type: array
                                      x-kubernetes-list-type: atomic
                                  required:
                                  - token
                                  type: object
                                maxItems: 100
                                minItems: 1
                                type: array
                                x-kubernetes-list-type: atomic
                              localAPIEndpoint:
                                description: |-
                                  localAPIEndpoint represents the endpoint of the API server instance that's deployed on this control plane node
                                  In HA setups, this differs from ClusterConfiguration.ControlPlaneEndpoint in the sense that ControlPlaneEndpoint
                                  is the global endpoint for the cluster, which then loadbalances the requests to each individual API server. This
                                  configuration object lets you customize what IP/DNS name and port the local API server advertises it's accessible
                                  on. By default, kubeadm tries to auto-detect the IP of the default interface and use that, but in case that process
                                  fails you may set the desired value here.
                                minProperties: 1
                                properties:
                                  advertiseAddress:
                                    description: advertiseAddress sets the IP address
                                      for the API server to advertise.
                                    maxLength: 39
                                    minLength: 1
                                    type: string
                                  bindPort:
                                    description: |-
                                      bindPort sets the secure port for the API Server to bind to.
                                      Defaults to 6443.
                                    format: int32
                                    minimum: 1
                                    type: integer
                                type: object
                              nodeRegistration:
                                description: |-
                                  nodeRegistration holds fields that relate to registering the new control-plane node to the cluster.
                                  When used in the context of control plane nodes, NodeRegistration should remain consistent
                                  across both InitConfiguration and JoinConfiguration
                                minProperties: 1
                                properties:
                                  criSocket:
                                    description: criSocket is used to retrieve container
                                      runtime info. This information will be annotated
                                      to the Node API object, for later re-use
                                    maxLength: 512
                                    minLength: 1
                                    type: string
                                  ignorePreflightErrors:
                                    description: |-
                                      ignorePreflightErrors provides a slice of pre-flight errors to be ignored when the current node is registered, e.g. 'IsPrivilegedUser,Swap'.
                                      Value 'all' ignores errors from all checks.
                                    items:
                                      maxLength: 512
                                      minLength: 1
                                      type: string
                                    maxItems: 50
                                    minItems: 1
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  imagePullPolicy:
                                    description: |-
                                      imagePullPolicy specifies the policy for image pulling
                                      during kubeadm "init" and "join" operations. The value of
                                      this field must be one of "Always", "IfNotPresent" or
                                      "Never". Defaults to "IfNotPresent" if not set.
                                    enum:
                                    - Always
                                    - IfNotPresent
                                    - Never
                                    type: string
                                  imagePullSerial:
                                    description: |-
                                      imagePullSerial specifies if image pulling performed by kubeadm must be done serially or in parallel.
                                      This option takes effect only on Kubernetes >=1.31.0.
                                      Default: true (defaulted in kubeadm)
                                    type: boolean
                                  kubeletExtraArgs:
                                    description: |-
                                      kubeletExtraArgs is a list of args to pass to kubelet.
                                      The arg name must match the command line flag name except without leading dash(es).
                                      Extra arguments will override existing default arguments set by kubeadm.
                                    items:
                                      description: Arg represents an argument with
                                        a name and a value.
                                      properties:
                                        name:
                                          description: name is the Name of the extraArg.
                                          maxLength: 256
                                          minLength: 1
                                          type: string
                                        value:
                                          description: value is the Value of the extraArg.
                                          maxLength: 1024
                                          minLength: 0
                                          type: string
                                      required:
                                      - name
                                      - value
                                      type: object
                                    maxItems: 100
                                    minItems: 1
                                    type: array
                                    x-kubernetes-list-map-keys:
                                    - name
                                    - value
                                    x-kubernetes-list-type: map
                                    x-kubernetes-validations:
                                    - message: kubeletExtraArgs name must be unique
                                      rule: self.all(x, self.exists_one(y, x.name
                                        == y.name))
                                  name:
                                    description: |-
                                      name is the `.Metadata.Name` field of the Node API object that will be created in this `kubeadm init` or `kubeadm join` operation.
                                      This field is also used in the CommonName field of the kubelet's client certificate to the API server.
                                      Defaults to the hostname of the node if not provided.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  taints:
                                    description: |-
                                      taints specifies the taints the Node API object should be registered with. If this field is unset, i.e. nil, in the `kubeadm init` process
                                      it will be defaulted to []v1.Taint{'node-role.kubernetes.io/master=""'}. If you don't want to taint your control-plane node, set this field to an
                                      empty slice, i.e. `taints: []` in the YAML file. This field is solely used for Node registration.
                                    items:
                                      description: |-
                                        The node this Taint is attached to has the "effect" on
                                        any pod that does not tolerate the Taint.
                                      properties:
                                        effect:
                                          description: |-
                                            Required. The effect of the taint on pods
                                            that do not tolerate the taint.
                                            Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                                          type: string
                                        key:
                                          description: Required. The taint key to
                                            be applied to a node.
                                          type: string
                                        timeAdded:
                                          description: TimeAdded represents the time
                                            at which the taint was added.
                                          format: date-time
                                          type: string
                                        value:
                                          description: The taint value corresponding
                                            to the taint key.
                                          type: string
                                      required:
                                      - effect
                                      - key
                                      type: object
                                    maxItems: 100
                                    minItems: 0
                                    type: array
                                type: object
                              patches:
                                description: |-
                                  patches contains options related to applying patches to components deployed by kubeadm during
                                  "kubeadm init". The minimum kubernetes version needed to support Patches is v1.22
                                minProperties: 1
                                properties:
                                  directory:
                                    description: |-
                                      directory is a path to a directory that contains files named "target[suffix][+patchtype].extension".
                                      For example, "kube-apiserver0+merge.yaml" or just "etcd.json". "target" can be one of
                                      "kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd". "patchtype" can be one
                                      of "strategic" "merge" or "json" and they match the patch formats supported by kubectl.
                                      The default "patchtype" is "strategic". "extension" must be either "json" or "yaml".
                                      "suffix" is an optional string that can be used to determine which patches are applied
                                      first alpha-numerically.
                                      These files can be written into the target directory via KubeadmConfig.Files which
                                      specifies additional files to be created on the machine, either with content inline or
                                      by referencing a secret.
                                    maxLength: 512
                                    minLength: 1
                                    type: string
                                type: object
                              skipPhases:
                                description: |-
                                  skipPhases is a list of phases to skip during command execution.
                                  The list of phases can be obtained with the "kubeadm init --help" command.
                                  This option takes effect only on Kubernetes >=1.22.0.
                                items:
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                maxItems: 50
                                minItems: 1
                                type: array
                                x-kubernetes-list-type: atomic
                              timeouts:
                                description: timeouts holds various timeouts that
                                  apply to kubeadm commands.
                                minProperties: 1
                                properties:
                                  controlPlaneComponentHealthCheckSeconds:
                                    description: |-
                                      controlPlaneComponentHealthCheckSeconds is the amount of time to wait for a control plane
                                      component, such as the API server, to be healthy during "kubeadm init" and "kubeadm join".
                                      If not set, it defaults to 4m (240s).
                                    format: int32
                                    minimum: 0
                                    type: integer
                                  discoverySeconds:
                                    description: |-
                                      discoverySeconds is the amount of time to wait for kubeadm to validate the API server identity
                                      for a joining node.
                                      If not set, it defaults to 5m (300s).
                                    format: int32
                                    minimum: 0
                                    type: integer
                                  etcdAPICallSeconds:
                                    description: |-
                                      etcdAPICallSeconds is the amount of time to wait for the kubeadm etcd client to complete a request to
                                      the etcd cluster.
                                      If not set, it defaults to 2m (120s).
                                    format: int32
                                    minimum: 0
                                    type: integer
                                  kubeletHealthCheckSeconds:
                                    description: |-
                                      kubeletHealthCheckSeconds is the amount of time to wait for the kubelet to be healthy
                                      during "kubeadm init" and "kubeadm join".
                                      If not set, it defaults to 4m (240s).
                                    format: int32
                                    minimum: 0
                                    type: integer
                                  kubernetesAPICallSeconds:
                                    description: |-
                                      kubernetesAPICallSeconds is the amount of time to wait for the kubeadm client to complete a request to
                                      the API server. This applies to all types of methods (GET, POST, etc).
                                      If not set, it defaults to 1m (60s).
                                    format: int32
                                    minimum: 0
                                    type: integer
                                  tlsBootstrapSeconds:
                                    description: |-
                                      tlsBootstrapSeconds is the amount of time to wait for the kubelet to complete TLS bootstrap
                                      for a joining node.
                                      If not set, it defaults to 5m (300s).
                                    format: int32
                                    minimum: 0
                                    type: integer
                                type: object
                            type: object
                          joinConfiguration:
                            description: joinConfiguration is the kubeadm configuration
                              for the join command
                            minProperties: 1
                            properties:
                              caCertPath:
                                description: |-
                                  caCertPath is the path to the SSL certificate authority used to
                                  secure communications between node and control-plane.
                                  Defaults to "/etc/kubernetes/pki/ca.crt".
                                maxLength: 512
                                minLength: 1
                                type: string
                              controlPlane:
                                description: |-
                                  controlPlane defines the additional control plane instance to be deployed on the joining node.
                                  If nil, no additional control plane instance will be deployed.
                                properties:
                                  localAPIEndpoint:
                                    description: localAPIEndpoint represents the endpoint
                                      of the API server instance to be deployed on
                                      this node.
                                    minProperties: 1
                                    properties:
                                      advertiseAddress:
                                        description: advertiseAddress sets the IP
                                          address for the API server to advertise.
                                        maxLength: 39
                                        minLength: 1
                                        type: string
                                      bindPort:
                                        description: |-
                                          bindPort sets the secure port for the API Server to bind to.
                                          Defaults to 6443.
                                        format: int32
                                        minimum: 1
                                        type: integer
                                    type: object
                                type: object
                              discovery:
                                description: discovery specifies the options for the
                                  kubelet to use during the TLS Bootstrap process
                                minProperties: 1
                                properties:
                                  bootstrapToken:
                                    description: |-
                                      bootstrapToken is used to set the options for bootstrap token based discovery
                                      BootstrapToken and File are mutually exclusive
                                    minProperties: 1
                                    properties:
                                      apiServerEndpoint:
                                        description: apiServerEndpoint is an IP or
                                          domain name to the API server from which
                                          info will be fetched.
                                        maxLength: 512
                                        minLength: 1
                                        type: string
                                      caCertHashes:
                                        description: |-
                                          caCertHashes specifies a set of public key pins to verify
                                          when token-based discovery is used. The root CA found during discovery
                                          must match one of these values. Specifying an empty set disables root CA
                                          pinning, which can be unsafe. Each hash is specified as "<type>:<value>",
                                          where the only currently supported type is "sha256". This is a hex-encoded
                                          SHA-256 hash of the Subject Public Key Info (SPKI) object in DER-encoded
                                          ASN.1. These hashes can be calculated using, for example, OpenSSL:
                                          openssl x509 -pubkey -in ca.crt openssl rsa -pubin -outform der 2>&/dev/null | openssl dgst -sha256 -hex
                                        items:
                                          maxLength: 512
                                          minLength: 1
                                          type: string
                                        maxItems: 100
                                        minItems: 1
                                        type: array
                                        x-kubernetes-list-type: atomic
                                      token:
                                        description: |-
                                          token is a token used to validate cluster information
                                          fetched from the control-plane.
                                        maxLength: 512
                                        minLength: 1
                                        type: string
                                      unsafeSkipCAVerification:
                                        description: |-
                                          unsafeSkipCAVerification allows token-based discovery
                                          without CA verification via CACertHashes. This can weaken
                                          the security of kubeadm since other nodes can impersonate the control-plane.
                                        type: boolean
                                    type: object
                                  file:
                                    description: |-
                                      file is used to specify a file or URL to a kubeconfig file from which to load cluster information
                                      BootstrapToken and File are mutually exclusive
                                    properties:
                                      kubeConfig:
                                        description: |-
                                          kubeConfig is used (optionally) to generate a KubeConfig based on the KubeadmConfig's information.
                                          The file is generated at the path specified in KubeConfigPath.

                                          Host address (server field) information is automatically populated based on the Cluster's ControlPlaneEndpoint.
                                          Certificate Authority (certificate-authority-data field) is gathered from the cluster's CA secret.
                                        properties:
                                          cluster:
                                            description: |-
                                              cluster contains information about how to communicate with the kubernetes cluster.

                                              By default the following fields are automatically populated:
                                              - Server with the Cluster's ControlPlaneEndpoint.
                                              - CertificateAuthorityData with the Cluster's CA certificate.
                                            minProperties: 1
                                            properties:
                                              certificateAuthorityData:
                                                description: |-
                                                  certificateAuthorityData contains PEM-encoded certificate authority certificates.

                                                  Defaults to the Cluster's CA certificate if empty.
                                                format: byte
                                                maxLength: 51200
                                                minLength: 1
                                                type: string
                                              insecureSkipTLSVerify:
                                                description: insecureSkipTLSVerify
                                                  skips the validity check for the
                                                  server's certificate. This will
                                                  make your HTTPS connections insecure.
                                                type: boolean
                                              proxyURL:
                                                description: |-
                                                  proxyURL is the URL to the proxy to be used for all requests made by this
                                                  client. URLs with "http", "https", and "socks5" schemes are supported.  If
                                                  this configuration is not provided or the empty string, the client
                                                  attempts to construct a proxy configuration from http_proxy and
                                                  https_proxy environment variables. If these environment variables are not
                                                  set, the client does not attempt to proxy requests.

                                                  socks5 proxying does not currently support spdy streaming endpoints (exec,
                                                  attach, port forward).
                                                maxLength: 512
                                                minLength: 1
                                                type: string
                                              server:
                                                description: |-
                                                  server is the address of the kubernetes cluster (https://hostname:port).

                                                  Defaults to https:// + Cluster.Spec.ControlPlaneEndpoint.
                                                maxLength: 512
                                                minLength: 1
                                                type: string
                                              tlsServerName:
                                                description: tlsServerName is used
                                                  to check server certificate. If
                                                  TLSServerName is empty, the hostname
                                                  used to contact the server is used.
                                                maxLength: 512
                                                minLength: 1
                                                type: string
                                            type: object
                                          user:
                                            description: |-
                                              user contains information that describes identity information.
                                              This is used to tell the kubernetes cluster who you are.
                                            minProperties: 1
                                            properties:
                                              authProvider:
                                                description: authProvider specifies
                                                  a custom authentication plugin for
                                                  the kubernetes cluster.
                                                properties:
                                                  config:
                                                    additionalProperties:
                                                      type: string
                                                    description: config holds the
                                                      parameters for the authentication
                                                      plugin.
                                                    type: object
                                                  name:
                                                    description: name is the name
                                                      of the authentication plugin.
                                                    maxLength: 256
                                                    minLength: 1
                                                    type: string
                                                required:
                                                - name
                                                type: object
                                              exec:
                                                description: exec specifies a custom
                                                  exec-based authentication plugin
                                                  for the kubernetes cluster.
                                                properties:
                                                  apiVersion:
                                                    description: |-
                                                      apiVersion is preferred input version of the ExecInfo. The returned ExecCredentials MUST use
                                                      the same encoding version as the input.
                                                      Defaults to client.authentication.k8s.io/v1 if not set.
                                                    maxLength: 512
                                                    minLength: 1
                                                    type: string
                                                  args:
                                                    description: args is the arguments
                                                      to pass to the command when
                                                      executing it.
                                                    items:
                                                      maxLength: 512
                                                      minLength: 1
                                                      type: string
                                                    maxItems: 100
                                                    minItems: 1
                                                    type: array
                                                    x-kubernetes-list-type: atomic
                                                  command:
                                                    description: command to execute.
                                                    maxLength: 1024
                                                    minLength: 1
                                                    type: string
                                                  env:
                                                    description: |-
                                                      env defines additional environment variables to expose to the process. These
                                                      are unioned with the host's environment, as well as variables client-go uses
                                                      to pass argument to the plugin.
                                                    items:
                                                      description: |-
                                                        KubeConfigAuthExecEnv is used for setting environment variables when executing an exec-based
                                                        credential plugin.
                                                      properties:
                                                        name:
                                                          description: name of the
                                                            environment variable
                                                          maxLength: 512
                                                          minLength: 1
                                                          type: string
                                                        value:
                                                          description: value of the
                                                            environment variable
                                                          maxLength: 512
                                                          minLength: 1
                                                          type: string
                                                      required:
                                                      - name
                                                      - value
                                                      type: object
                                                    maxItems: 100
                                                    minItems: 1
                                                    type: array
                                                    x-kubernetes-list-type: atomic
                                                  provideClusterInfo:
                                                    description: |-
                                                      provideClusterInfo determines whether or not to provide cluster information,
                                                      which could potentially contain very large CA data, to this exec plugin as a
                                                      part of the KUBERNETES_EXEC_INFO environment variable. By default, it is set
                                                      to false. Package k8s.io/client-go/tools/auth/exec provides helper methods for
                                                      reading this environment variable.
                                                    type: boolean
                                                required:
                                                - command
                                                type: object
                                            type: object
                                        required:
                                        - user
                                        type: object
                                      kubeConfigPath:
                                        description: kubeConfigPath is used to specify
                                          the actual file path or URL to the kubeconfig
                                          file from which to load cluster information
                                        maxLength: 512
                                        minLength: 1
                                        type: string
                                    required:
                                    - kubeConfigPath
                                    type: object
                                  tlsBootstrapToken:
                                    description: |-
                                      tlsBootstrapToken is a token used for TLS bootstrapping.
                                      If .BootstrapToken is set, this field is defaulted to .BootstrapToken.Token, but can be overridden.
                                      If .File is set, this field **must be set** in case the KubeConfigFile does not contain any other authentication information
                                    maxLength: 512
                                    minLength: 1
                                    type: string
                                type: object
                              nodeRegistration:
                                description: |-
                                  nodeRegistration holds fields that relate to registering the new control-plane node to the cluster.
                                  When used in the context of control plane nodes, NodeRegistration should remain consistent
                                  across both InitConfiguration and JoinConfiguration
                                minProperties: 1
                                properties:
                                  criSocket:
                                    description: criSocket is used to retrieve container
                                      runtime info. This information will be annotated
                                      to the Node API object, for later re-use
                                    maxLength: 512
                                    minLength: 1
                                    type: string
                                  ignorePreflightErrors:
                                    description: |-
                                      ignorePreflightErrors provides a slice of pre-flight errors to be ignored when the current node is registered, e.g. 'IsPrivilegedUser,Swap'.
                                      Value 'all' ignores errors from all checks.
                                    items:
                                      maxLength: 512
                                      minLength: 1
                                      type: string
                                    maxItems: 50
                                    minItems: 1
                                    type: array
                                    x-kubernetes-list-type: atomic
                                  imagePullPolicy:
                                    description: |-
                                      imagePullPolicy specifies the policy for image pulling
                                      during kubeadm "init" and "join" operations. The value of
                                      this field must be one of "Always", "IfNotPresent" or
                                      "Never". Defaults to "IfNotPresent" if not set.
                                    enum:
                                    - Always
                                    - IfNotPresent
                                    - Never
                                    type: string
                                  imagePullSerial:
                                    description: |-
                                      imagePullSerial specifies if image pulling performed by kubeadm must be done serially or in parallel.
                                      This option takes effect only on Kubernetes >=1.31.0.
                                      Default: true (defaulted in kubeadm)
                                    type: boolean
                                  kubeletExtraArgs:
                                    description: |-
                                      kubeletExtraArgs is a list of args to pass to kubelet.
                                      The arg name must match the command line flag name except without leading dash(es).
                                      Extra arguments will override existing default arguments set by kubeadm.
                                    items:
                                      description: Arg represents an argument with
                                        a name and a value.
                                      properties:
                                        name:
                                          description: name is the Name of the extraArg.
                                          maxLength: 256
                                          minLength: 1
                                          type: string
                                        value:
                                          description: value is the Value of the extraArg.
                                          maxLength: 1024
                                          minLength: 0
                                          type: string
                                      required:
                                      - name
                                      - value
                                      type: object
                                    maxItems: 100
                                    minItems: 1
                                    type: array
                                    x-kubernetes-list-map-keys:
                                    - name
                                    - value
                                    x-kubernetes-list-type: map
                                    x-kubernetes-validations:
                                    - message: kubeletExtraArgs name must be unique
                                      rule: self.all(x, self.exists_one(y, x.name
                                        == y.name))
                                  name:
                                    description: |-
                                      name is the `.Metadata.Name` field of the Node API object that will be created in this `kubeadm init` or `kubeadm join` operation.
                                      This field is also used in the CommonName field of the kubelet's client certificate to the API server.
                                      Defaults to the hostname of the node if not provided.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  taints:
                                    description: |-
                                      taints specifies the taints the Node API object should be registered with. If this field is unset, i.e. nil, in the `kubeadm init` process
                                      it will be defaulted to []v1.Taint{'node-role.kubernetes.io/master=""'}. If you don't want to taint your control-plane node, set this field to an
                                      empty slice, i.e. `taints: []` in the YAML file. This field is solely used for Node registration.
                                    items:
                                      description: |-
                                        The node this Taint is attached to has the "effect" on
                                        any pod that does not tolerate the Taint.
                                      properties:
                                        effect:
                                          description: |-
                                            Required. The effect of the taint on pods
                                            that do not tolerate the taint.
                                            Valid effects are NoSchedule, PreferNoSchedule and NoExecute.
                                          type: string
                                        key:
                                          description: Required. The taint key to
                                            be applied to a node.
                                          type: string
                                        timeAdded:
                                          description: TimeAdded represents the time
                                            at which the taint was added.
                                          format: date-time
                                          type: string
                                        value:
                                          description: The taint value corresponding
                                            to the taint key.
                                          type: string
                                      required:
                                      - effect
                                      - key
                                      type: object
                                    maxItems: 100
                                    minItems: 0
                                    type: array
                                type: object
                              patches:
                                description: |-
                                  patches contains options related to applying patches to components deployed by kubeadm during
                                  "kubeadm join". The minimum kubernetes version needed to support Patches is v1.22
                                minProperties: 1
                                properties:
                                  directory:
                                    description: |-
                                      directory is a path to a directory that contains files named "target[suffix][+patchtype].extension".
                                      For example, "kube-apiserver0+merge.yaml" or just "etcd.json". "target" can be one of
                                      "kube-apiserver", "kube-controller-manager", "kube-scheduler", "etcd". "patchtype" can be one
                                      of "strategic" "merge" or "json" and they match the patch formats supported by kubectl.
                                      The default "patchtype" is "strategic". "extension" must be either "json" or "yaml".
                                      "suffix" is an optional string that can be used to determine which patches are applied
                                      first alpha-numerically.
                                      These files can be written into the target directory via KubeadmConfig.Files which
                                      specifies additional files to be created on the machine, either with content inline or
                                      by referencing a secret.
                                    maxLength: 512
                                    minLength: 1
                                    type: string
                                type: object
                              skipPhases:
                                description: |-
                                  skipPhases is a list of phases to skip during command execution.
                                  The list of phases can be obtained with the "kubeadm init --help" command.
                                  This option takes effect only on Kubernetes >=1.22.0.
                                items:
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                maxItems: 50
                                minItems: 1
                                type: array
                                x-kubernetes-list-type: atomic
                              timeouts:
                                description: timeouts holds various timeouts that
                                  apply to kubeadm commands.
                                minProperties: 1
                                properties:
                                  controlPlaneComponentHealthCheckSeconds:
                                    description: |-
                                      controlPlaneComponentHealthCheckSeconds is the amount of time to wait for a control plane
                                      component, such as the API server, to be healthy during "kubeadm init" and "kubeadm join".
                                      If not set, it defaults to 4m (240s).
                                    format: int32
                                    minimum: 0
                                    type: integer
                                  discoverySeconds:
                                    description: |-
                                      discoverySeconds is the amount of time to wait for kubeadm to validate the API server identity
                                      for a joining node.
                                      If not set, it defaults to 5m (300s).
                                    format: int32
                                    minimum: 0
                                    type: integer
                                  etcdAPICallSeconds:
                                    description: |-
                                      etcdAPICallSeconds is the amount of time to wait for the kubeadm etcd client to complete a request to
                                      the etcd cluster.
                                      If not set, it defaults to 2m (120s).
                                    format: int32
                                    minimum: 0
                                    type: integer
                                  kubeletHealthCheckSeconds:
                                    description: |-
                                      kubeletHealthCheckSeconds is the amount of time to wait for the kubelet to be healthy
                                      during "kubeadm init" and "kubeadm join".
                                      If not set, it defaults to 4m (240s).
                                    format: int32
                                    minimum: 0
                                    type: integer
                                  kubernetesAPICallSeconds:
                                    description: |-
                                      kubernetesAPICallSeconds is the amount of time to wait for the kubeadm client to complete a request to
                                      the API server. This applies to all types of methods (GET, POST, etc).
                                      If not set, it defaults to 1m (60s).
                                    format: int32
                                    minimum: 0
                                    type: integer
                                  tlsBootstrapSeconds:
                                    description: |-
                                      tlsBootstrapSeconds is the amount of time to wait for the kubelet to complete TLS bootstrap
                                      for a joining node.
                                      If not set, it defaults to 5m (300s).
                                    format: int32
                                    minimum: 0
                                    type: integer
                                type: object
                            type: object
                          mounts:
                            description: mounts specifies a list of mount points to
                              be setup.
                            items:
                              description: MountPoints defines input for generated
                                mounts in cloud-init.
                              items:
                                maxLength: 512
                                minLength: 1
                                type: string
                              maxItems: 100
                              minItems: 1
                              type: array
                            maxItems: 100
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                          ntp:
                            description: ntp specifies NTP configuration
                            minProperties: 1
                            properties:
                              enabled:
                                description: enabled specifies whether NTP should
                                  be enabled
                                type: boolean
                              servers:
                                description: servers specifies which NTP servers to
                                  use
                                items:
                                  maxLength: 512
                                  minLength: 1
                                  type: string
                                maxItems: 100
                                type: array
                                x-kubernetes-list-type: atomic
                            type: object
                          postKubeadmCommands:
                            description: |-
                              postKubeadmCommands specifies extra commands to run after kubeadm runs.
                              With cloud-init, this is appended to the runcmd module configuration, and is typically executed in
                              the cloud-final.service systemd unit. In Ignition, this is appended to /etc/kubeadm.sh.
                            items:
                              maxLength: 10240
                              minLength: 1
                              type: string
                            maxItems: 1000
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                          preKubeadmCommands:
                            description: |-
                              preKubeadmCommands specifies extra commands to run before kubeadm runs.
                              With cloud-init, this is prepended to the runcmd module configuration, and is typically executed in
                              the cloud-final.service systemd unit. In Ignition, this is prepended to /etc/kubeadm.sh.
                            items:
                              maxLength: 10240
                              minLength: 1
                              type: string
                            maxItems: 1000
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                          users:
                            description: users specifies extra users to add
                            items:
                              description: User defines the input for a generated
                                user in cloud-init.
                              properties:
                                gecos:
                                  description: gecos specifies the gecos to use for
                                    the user
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                groups:
                                  description: groups specifies the additional groups
                                    for the user
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                homeDir:
                                  description: homeDir specifies the home directory
                                    to use for the user
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                inactive:
                                  description: inactive specifies whether to mark
                                    the user as inactive
                                  type: boolean
                                lockPassword:
                                  description: lockPassword specifies if password
                                    login should be disabled
                                  type: boolean
                                name:
                                  description: name specifies the user name
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                passwd:
                                  description: passwd specifies a hashed password
                                    for the user
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                passwdFrom:
                                  description: passwdFrom is a referenced source of
                                    passwd to populate the passwd.
                                  properties:
                                    secret:
                                      description: secret represents a secret that
                                        should populate this password.
                                      properties:
                                        key:
                                          description: key is the key in the secret's
                                            data map for this value.
                                          maxLength: 256
                                          minLength: 1
                                          type: string
                                        name:
                                          description: name of the secret in the KubeadmBootstrapConfig's
                                            namespace to use.
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  required:
                                  - secret
                                  type: object
                                primaryGroup:
                                  description: primaryGroup specifies the primary
                                    group for the user
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                shell:
                                  description: shell specifies the user's shell
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                                sshAuthorizedKeys:
                                  description: sshAuthorizedKeys specifies a list
                                    of ssh authorized keys for the user
                                  items:
                                    maxLength: 2048
                                    minLength: 1
                                    type: string
                                  maxItems: 100
                                  type: array
                                  x-kubernetes-list-type: atomic
                                sudo:
                                  description: sudo specifies a sudo role for the
                                    user
                                  maxLength: 256
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              type: object
                            maxItems: 100
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                          verbosity:
                            description: |-
                              verbosity is the number for the kubeadm log level verbosity.
                              It overrides the `--v` flag in kubeadm commands.
                            format: int32
                            type: integer
                        type: object
                      machineNaming:
                        description: |-
                          machineNaming allows changing the naming pattern used when creating Machines.
                          InfraMachines & KubeadmConfigs will use the same name as the corresponding Machines.
                        minProperties: 1
                        properties:
                          template:
                            description: |-
                              template defines the template to use for generating the names of the Machine objects.
                              If not defined, it will fallback to `{{ .kubeadmControlPlane.name }}-{{ .random }}`.
                              If the generated name string exceeds 63 characters, it will be trimmed to 58 characters and will
                              get concatenated with a random suffix of length 5.
                              Length of the template string must not exceed 256 characters.
                              The template allows the following variables `.cluster.name`, `.kubeadmControlPlane.name` and `.random`.
                              The variable `.cluster.name` retrieves the name of the cluster object that owns the Machines being created.
                              The variable `.kubeadmControlPlane.name` retrieves the name of the KubeadmControlPlane object that owns the Machines being created.
                              The variable `.random` is substituted with random alphanumeric string, without vowels, of length 5. This variable is required
                              part of the template. If not provided, validation will fail.
                            maxLength: 256
                            minLength: 1
                            type: string
                        type: object
                      machineTemplate:
                        description: |-
                          machineTemplate contains information about how machines
                          should be shaped when creating or updating a control plane.
                        minProperties: 1
                        properties:
                          metadata:
                            description: |-
                              metadata is the standard object's metadata.
                              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#metadata
                            minProperties: 1
                            properties:
                              annotations:
                                additionalProperties:
                                  type: string
                                description: |-
                                  annotations is an unstructured key value map stored with a resource that may be
                                  set by external tools to store and retrieve arbitrary metadata. They are not
                                  queryable and should be preserved when modifying objects.
                                  More info: http://kubernetes.io/docs/user-guide/annotations
                                type: object
                              labels:
                                additionalProperties:
                                  type: string
                                description: |-
                                  labels is a map of string keys and values that can be used to organize and categorize
                                  (scope and select) objects. May match selectors of replication controllers
                                  and services.
                                  More info: http://kubernetes.io/docs/user-guide/labels
                                type: object
                            type: object
                          spec:
                            description: |-
                              spec defines the spec for Machines
                              in a KubeadmControlPlane object.
                            minProperties: 1
                            properties:
                              deletion:
                                description: deletion contains configuration options
                                  for Machine deletion.
                                minProperties: 1
                                properties:
                                  nodeDeletionTimeoutSeconds:
                                    description: |-
                                      nodeDeletionTimeoutSeconds defines how long the machine controller will attempt to delete the Node that the Machine
                                      hosts after the Machine is marked for deletion. A duration of 0 will retry deletion indefinitely.
                                      If no value is provided, the default value for this property of the Machine resource will be used.
                                    format: int32
                                    minimum: 0
                                    type: integer
                                  nodeDrainTimeoutSeconds:
                                    description: |-
                                      nodeDrainTimeoutSeconds is the total amount of time that the controller will spend on draining a controlplane node
                                      The default value is 0, meaning that the node can be drained without any time limitations.
                                      NOTE: nodeDrainTimeoutSeconds is different from `kubectl drain --timeout`
                                    format: int32
                                    minimum: 0
                                    type: integer
                                  nodeVolumeDetachTimeoutSeconds:
                                    description: |-
                                      nodeVolumeDetachTimeoutSeconds is the total amount of time that the controller will spend on waiting for all volumes
                                      to be detached. The default value is 0, meaning that the volumes can be detached without any time limitations.
                                    format: int32
                                    minimum: 0
                                    type: integer
                                type: object
                              taints:
                                description: |-
                                  taints are the node taints that Cluster API will manage.
                                  This list is not necessarily complete: other Kubernetes components may add or remove other taints from nodes,
                                  e.g. the node controller might add the node.kubernetes.io/not-ready taint.
                                  Only those taints defined in this list will be added or removed by core Cluster API controllers.

                                  There can be at most 64 taints.
                                  A pod would have to tolerate all existing taints to run on the corresponding node.

                                  NOTE: This list is implemented as a "map" type, meaning that individual elements can be managed by different owners.
                                items:
                                  description: MachineTaint defines a taint equivalent
                                    to corev1.Taint, but additionally having a propagation
                                    field.
                                  properties:
                                    effect:
                                      description: effect is the effect for the taint.
                                        Valid values are NoSchedule, PreferNoSchedule
                                        and NoExecute.
                                      enum:
                                      - NoSchedule
                                      - PreferNoSchedule
                                      - NoExecute
                                      type: string
                                    key:
                                      description: |-
                                        key is the taint key to be applied to a node.
                                        Must be a valid qualified name of maximum size 63 characters
                                        with an optional subdomain prefix of maximum size 253 characters,
                                        separated by a `/`.
                                      maxLength: 317
                                      minLength: 1
                                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                                      type: string
                                    propagation:
                                      description: |-
                                        propagation defines how this taint should be propagated to nodes.
                                        Valid values are 'Always' and 'OnInitialization'.
                                        Always: The taint will be continuously reconciled. If it is not set for a node, it will be added during reconciliation.
                                        OnInitialization: The taint will be added during node initialization. If it gets removed from the node later on it will not get added again.
                                      enum:
                                      - Always
                                      - OnInitialization
                                      type: string
                                    value:
                                      description: |-
                                        value is the taint value corresponding to the taint key.
                                        It must be a valid label value of maximum size 63 characters.
                                      maxLength: 63
                                      minLength: 1
                                      pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                                      type: string
                                  required:
                                  - effect
                                  - key
                                  - propagation
                                  type: object
                                maxItems: 64
                                minItems: 1
                                type: array
                                x-kubernetes-list-map-keys:
                                - key
                                - effect
                                x-kubernetes-list-type: map
                            type: object
                        type: object
                      remediation:
                        description: remediation controls how unhealthy Machines are
                          remediated.
                        minProperties: 1
                        properties:
                          maxRetry:
                            description: "maxRetry is the Max number of retries while
                              attempting to remediate an unhealthy machine.\nA retry
                              happens when a machine that was created as a replacement
                              for an unhealthy machine also fails.\nFor example, given
                              a control plane with three machines M1, M2, M3:\n\n\tM1
                              become unhealthy; remediation happens, and M1-1 is created
                              as a replacement.\n\tIf M1-1 (replacement of M1) has
                              problems while bootstrapping it will become unhealthy,
                              and then be\n\tremediated; such operation is considered
                              a retry, remediation-retry #1.\n\tIf M1-2 (replacement
                              of M1-1) becomes unhealthy, remediation-retry #2 will
                              happen, etc.\n\nA retry could happen only after retryPeriodSeconds
                              from the previous retry.\nIf a machine is marked as
                              unhealthy after minHealthyPeriodSeconds from the previous
                              remediation expired,\nthis is not considered a retry
                              anymore because the new issue is assumed unrelated from
                              the previous one.\n\nIf not set, the remedation will
                              be retried infinitely."
                            format: int32
                            type: integer
                          minHealthyPeriodSeconds:
                            description: "minHealthyPeriodSeconds defines the duration
                              after which KCP will consider any failure to a machine
                              unrelated\nfrom the previous one. In this case the remediation
                              is not considered a retry anymore, and thus the retry\ncounter
                              restarts from 0. For example, assuming minHealthyPeriodSeconds
                              is set to 1h (default)\n\n\tM1 become unhealthy; remediation
                              happens, and M1-1 is created as a replacement.\n\tIf
                              M1-1 (replacement of M1) has problems within the 1hr
                              after the creation, also\n\tthis machine will be remediated
                              and this operation is considered a retry - a problem
                              related\n\tto the original issue happened to M1 -.\n\n\tIf
                              instead the problem on M1-1 is happening after minHealthyPeriodSeconds
                              expired, e.g. four days after\n\tm1-1 has been created
                              as a remediation of M1, the problem on M1-1 is considered
                              unrelated to\n\tthe original issue happened to M1.\n\nIf
                              not set, this value is defaulted to 1h."
                            format: int32
                            minimum: 0
                            type: integer
                          retryPeriodSeconds:
                            description: |-
                              retryPeriodSeconds is the duration that KCP should wait before remediating a machine being created as a replacement
                              for an unhealthy machine (a retry).

                              If not set, a retry will happen immediately.
                            format: int32
                            minimum: 0
                            type: integer
                        type: object
                      rollout:
                        description: |-
                          rollout allows you to configure the behaviour of rolling updates to the control plane Machines.
                          It allows you to require that all Machines are replaced before or after a certain time,
                          and allows you to define the strategy used during rolling replacements.
                        minProperties: 1
                        properties:
                          after:
                            description: |-
                              after is a field to indicate a rollout should be performed
                              after the specified time even if no changes have been made to the
                              KubeadmControlPlane.
                              Example: In the YAML the time can be specified in the RFC3339 format.
                              To specify the rolloutAfter target as March 9, 2023, at 9 am UTC
                              use "2023-03-09T09:00:00Z".
                            format: date-time
                            type: string
                          before:
                            description: |-
                              before is a field to indicate a rollout should be performed
                              if the specified criteria is met.
                            minProperties: 1
                            properties:
                              certificatesExpiryDays:
                                description: |-
                                  certificatesExpiryDays indicates a rollout needs to be performed if the
                                  certificates of the machine will expire within the specified days.
                                  The minimum for this field is 7.
                                format: int32
                                minimum: 7
                                type: integer
                            type: object
                          strategy:
                            description: strategy specifies how to roll out control
                              plane Machines.
                            minProperties: 1
                            properties:
                              rollingUpdate:
                                description: |-
                                  rollingUpdate is the rolling update config params. Present only if
                                  type = RollingUpdate.
                                minProperties: 1
                                properties:
                                  maxSurge:
                                    anyOf:
                                    - type: integer
                                    - type: string
                                    description: |-
                                      maxSurge is the maximum number of control planes that can be scheduled above or under the
                                      desired number of control planes.
                                      Value can be an absolute number 1 or 0.
                                      Defaults to 1.
                                      Example: when this is set to 1, the control plane can be scaled
                                      up immediately when the rolling update starts.
                                    x-kubernetes-int-or-string: true
                                type: object
                              type:
                                description: |-
                                  type of rollout. Currently the only supported strategy is
                                  "RollingUpdate".
                                  Default is RollingUpdate.
                                enum:
                                - RollingUpdate
                                type: string
                            required:
                            - type
                            type: object
                        type: object
                    type: object
                type: object
            required:
            - template
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
