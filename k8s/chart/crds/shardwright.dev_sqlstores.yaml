---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: sqlstores.shardwright.dev
spec:
  group: shardwright.dev
  names:
    categories:
    - shardwright
    kind: SQLStore
    listKind: SQLStoreList
    plural: sqlstores
    singular: sqlstore
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Available")].status
      name: Available
      type: string
    - jsonPath: .status.primary
      name: Primary
      type: string
    - jsonPath: .status.epoch
      name: Epoch
      type: integer
    - jsonPath: .status.readyMembers
      name: Ready
      type: integer
    - jsonPath: .spec.members
      name: Members
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Available")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'SQLStore is a primary and its replicas. Its cluster owns it:
          edit the cluster instead.'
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
            description: SQLStoreSpec is what the store's pods should be.
            properties:
              bootstrap:
                description: Bootstrap allows blank members to found the store. It
                  is false if the store has ever held data.
                type: boolean
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              cluster:
                type: string
                x-kubernetes-validations:
                - message: cannot be changed
                  rule: self == oldSelf
              members:
                description: Members passes through even numbers while it is changed
                  one at a time.
                format: int32
                maximum: 5
                minimum: 1
                type: integer
              pod:
                description: PodSettings are what a member must restart to change.
                properties:
                  image:
                    type: string
                  nodeImage:
                    type: string
                  resources:
                    description: Resources are the requests and limits of a container.
                    properties:
                      limits:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: ResourceList is a set of (resource name, quantity)
                          pairs.
                        type: object
                      requests:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        description: ResourceList is a set of (resource name, quantity)
                          pairs.
                        type: object
                    type: object
                required:
                - image
                - nodeImage
                type: object
              retired:
                description: Retired marks a store that was unregistered, and whose
                  volumes are being removed.
                type: boolean
              volume:
                description: Volume describes the claim of each member.
                properties:
                  size:
                    anyOf:
                    - type: integer
                    - type: string
                    default: 10Gi
                    maxLength: 32
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: cannot be changed after creation
                      rule: quantity(string(self)).compareTo(quantity(string(oldSelf)))
                        == 0
                    - message: must be at least 1G
                      rule: quantity(string(self)).compareTo(quantity('1G')) >= 0
                  storageClassName:
                    description: StorageClassName is the Kubernetes cluster's default
                      class if not given.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: storageClassName cannot be changed after creation
                  rule: has(self.storageClassName) == has(oldSelf.storageClassName)
                    && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)
            required:
            - bootstrap
            - cluster
            - members
            - pod
            - volume
            type: object
          status:
            description: SQLStoreStatus is what the servers say, and the record of
              who may be primary.
            properties:
              conditions:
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
              epoch:
                description: Epoch is the highest that was claimed. Above term.epoch,
                  a promotion is under way.
                format: int64
                type: integer
              members:
                items:
                  description: MemberStatus describes one server.
                  properties:
                    lagSeconds:
                      format: int64
                      type: integer
                    message:
                      description: Message gives the cause of a state, or the progress
                        of a clone.
                      type: string
                    name:
                      type: string
                    role:
                      type: string
                    state:
                      description: MemberState sums up a member in one word.
                      type: string
                    version:
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              primary:
                description: Primary is the member that serves now.
                type: string
              readyMembers:
                format: int32
                type: integer
              replacements:
                description: Replacements are the times in the last day at which a
                  member was replaced.
                items:
                  format: date-time
                  type: string
                type: array
              request:
                description: Request is the answer to the last promotion request.
                properties:
                  error:
                    description: Error is empty if the request was carried out.
                    type: string
                  id:
                    type: string
                required:
                - id
                type: object
              term:
                description: Term is the outcome of a promotion.
                properties:
                  acks:
                    description: Acks is the number of replicas that a commit waits
                      for.
                    format: int32
                    type: integer
                  base:
                    description: Base is the GTID set that the primary held when it
                      was chosen.
                    type: string
                  epoch:
                    format: int64
                    type: integer
                  primary:
                    type: string
                  serverUUID:
                    description: ServerUUID names the primary's data directory.
                    type: string
                  voters:
                    description: Voters is the number of members, from ordinal 0,
                      that acknowledge commits.
                    format: int32
                    type: integer
                required:
                - acks
                - epoch
                - primary
                - serverUUID
                - voters
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
