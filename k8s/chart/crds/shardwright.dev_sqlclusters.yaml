---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: sqlclusters.shardwright.dev
spec:
  group: shardwright.dev
  names:
    categories:
    - shardwright
    kind: SQLCluster
    listKind: SQLClusterList
    plural: sqlclusters
    shortNames:
    - sqlc
    singular: sqlcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.operation.step
      name: Step
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: SQLCluster is one MySQL endpoint in front of replicated storage
          nodes.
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
            default: {}
            description: SQLClusterSpec is what the cluster should be. An empty spec
              is a highly available cluster.
            properties:
              accounts:
                description: Accounts exist on every storage node. One that leaves
                  this list is dropped.
                items:
                  description: Account is a MySQL user that may log in from any host.
                  properties:
                    grants:
                      items:
                        description: Grant gives privileges on one database.
                        properties:
                          database:
                            maxLength: 64
                            minLength: 1
                            type: string
                          privileges:
                            description: Privileges are MySQL's names, such as SELECT
                              or ALL.
                            items:
                              type: string
                            minItems: 1
                            type: array
                        required:
                        - database
                        - privileges
                        type: object
                      maxItems: 1000
                      type: array
                    name:
                      maxLength: 32
                      minLength: 1
                      type: string
                    passwordSecret:
                      description: SecretKey names one value of a Secret in the cluster's
                        namespace.
                      properties:
                        key:
                          default: password
                          type: string
                        name:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                  required:
                  - name
                  - passwordSecret
                  type: object
                maxItems: 1000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              deletionPolicy:
                default: Halt
                description: |-
                  DeletionPolicy says what deleting the resource does. DoNotTerminate holds the deletion.
                  Halt stops the pods and keeps volumes and Secrets. Delete and WipeOut remove those too.
                enum:
                - DoNotTerminate
                - Halt
                - Delete
                - WipeOut
                type: string
              gateway:
                default: {}
                description: GatewaySpec describes the gateways and the SQL Service.
                properties:
                  auditLog:
                    description: AuditLog writes a JSON line for each login and statement
                      to the gateways' standard output.
                    type: boolean
                  maxConnections:
                    default: 10000
                    description: MaxConnections is the number of clients that one
                      gateway takes.
                    format: int32
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  replicas:
                    default: 2
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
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
                  service:
                    default: {}
                    description: ServiceSpec describes the SQL Service.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      type:
                        default: ClusterIP
                        description: Service Type string describes ingress methods
                          for a service
                        enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                        type: string
                    type: object
                type: object
              healing:
                default: {}
                description: HealingSpec says how broken members are made whole.
                properties:
                  cloneMiBPerSecond:
                    description: CloneMiBPerSecond limits the rate of a clone. It
                      is unlimited if not given.
                    format: int32
                    maximum: 1048576
                    minimum: 1
                    type: integer
                  maxReplacements:
                    default: 2
                    description: MaxReplacements caps such replacements, per store
                      and day. 0 turns them off.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  replaceAfterSeconds:
                    default: 900
                    description: ReplaceAfterSeconds is how long a member may be down
                      before it gets a new volume and a clone.
                    format: int32
                    minimum: 10
                    type: integer
                type: object
              image:
                default: mysql:8.4
                description: Image holds mysqld 8.0, 8.4 or 9.x on its PATH, and needs
                  nothing else.
                maxLength: 512
                pattern: ^[a-zA-Z0-9][a-zA-Z0-9._:/@-]*$
                type: string
              locked:
                description: Locked refuses client traffic, and restarts nothing.
                type: boolean
              metadataStore:
                default:
                  shared: false
                description: MetadataStoreSpec describes the store of the metadata
                  database.
                properties:
                  members:
                    description: Members is the number of servers, 3 if not given.
                    enum:
                    - 1
                    - 3
                    - 5
                    format: int32
                    type: integer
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
                  shared:
                    default: false
                    description: Shared puts the metadata database on storage node
                      0.
                    type: boolean
                    x-kubernetes-validations:
                    - message: cannot be changed after creation
                      rule: self == oldSelf
                  volume:
                    description: Volume is that of the storage nodes if not given.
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
                          rule: quantity(string(self)).compareTo(quantity('1G')) >=
                            0
                      storageClassName:
                        description: StorageClassName is the Kubernetes cluster's
                          default class if not given.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: storageClassName cannot be changed after creation
                      rule: has(self.storageClassName) == has(oldSelf.storageClassName)
                        && (!has(self.storageClassName) || self.storageClassName ==
                        oldSelf.storageClassName)
                type: object
                x-kubernetes-validations:
                - message: 'a shared metadata database lives on storage node 0: remove
                    members, volume and resources'
                  rule: '!self.shared || !(has(self.members) || has(self.volume) ||
                    has(self.resources))'
                - message: volume cannot be added or removed after creation
                  rule: has(self.volume) == has(oldSelf.volume)
              paused:
                description: Paused stops changes and rebuilds. Failover goes on.
                type: boolean
              storage:
                default: {}
                description: StorageSpec describes the storage nodes.
                properties:
                  colocate:
                    description: Colocate keeps databases on one node. SQL may span
                      databases only inside one group.
                    items:
                      description: Group is a set of databases that live together.
                      properties:
                        databases:
                          description: Databases are names, or patterns with * and
                            ?.
                          items:
                            maxLength: 64
                            minLength: 1
                            type: string
                          maxItems: 1000
                          minItems: 1
                          type: array
                        name:
                          maxLength: 64
                          minLength: 1
                          type: string
                      required:
                      - databases
                      - name
                      type: object
                    maxItems: 1000
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  members:
                    default: 3
                    description: Members is the number of servers in each node. With
                      1 there is no failover.
                    enum:
                    - 1
                    - 3
                    - 5
                    format: int32
                    type: integer
                  nodes:
                    default: 2
                    description: Nodes is the number of storage nodes. `kubectl scale`
                      sets it.
                    format: int32
                    maximum: 256
                    minimum: 1
                    type: integer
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
                  volume:
                    default:
                      size: 10Gi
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
                          rule: quantity(string(self)).compareTo(quantity('1G')) >=
                            0
                      storageClassName:
                        description: StorageClassName is the Kubernetes cluster's
                          default class if not given.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: storageClassName cannot be changed after creation
                      rule: has(self.storageClassName) == has(oldSelf.storageClassName)
                        && (!has(self.storageClassName) || self.storageClassName ==
                        oldSelf.storageClassName)
                type: object
            type: object
          status:
            description: SQLClusterStatus is what the cluster is.
            properties:
              accepted:
                description: Accepted is the last good spec, from which operations
                  work.
                properties:
                  generation:
                    format: int64
                    type: integer
                  nodeImage:
                    description: |-
                      NodeImage holds the agent and the gateway. It follows a new release of
                      Shardwright only when pods restart anyway.
                    type: string
                  spec:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - generation
                - nodeImage
                - spec
                type: object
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
              created:
                description: Created is true once the cluster has been whole.
                type: boolean
              epoch:
                description: Epoch rises with each operation. The metadata database
                  refuses writes with a lower one.
                format: int64
                type: integer
              lastOperation:
                description: EndedOperation is the result of a workflow.
                properties:
                  endedAt:
                    format: date-time
                    type: string
                  failures:
                    description: Failures counts the runs in a row that failed or
                      were blocked.
                    format: int32
                    type: integer
                  generation:
                    format: int64
                    type: integer
                  message:
                    type: string
                  outcome:
                    description: Outcome is how an operation ended.
                    type: string
                  type:
                    description: OperationType is the workflow type of an operation
                      that carries out a spec.
                    type: string
                required:
                - endedAt
                - generation
                - outcome
                - type
                type: object
              locked:
                description: Locked is true if those settings refuse client traffic.
                type: boolean
              nodes:
                description: Nodes is the number of storage nodes that are registered
                  in the metadata database.
                format: int32
                type: integer
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              operation:
                description: Operation is the running operation. It is also that run's
                  claim on the cluster.
                properties:
                  generation:
                    format: int64
                    type: integer
                  progress:
                    description: Progress counts steps, as in 3/7.
                    type: string
                  runID:
                    type: string
                  startedAt:
                    format: date-time
                    type: string
                  step:
                    type: string
                  type:
                    description: OperationType is the workflow type of an operation
                      that carries out a spec.
                    type: string
                  waitingFor:
                    description: WaitingFor says why the step has not ended.
                    type: string
                required:
                - generation
                - runID
                - startedAt
                - type
                type: object
              phase:
                description: Phase sums up a cluster in one word.
                type: string
              published:
                description: Published identifies the settings and account Secrets
                  that the gateways have taken up.
                type: string
            type: object
        type: object
        x-kubernetes-validations:
        - message: metadata.name must have at most 40 characters, to leave room for
            the names of its pods
          rule: self.metadata.name.size() <= 40
        - message: metadata.name must start with a letter and hold only lower-case
            letters, digits and dashes, since it names a Service
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
        - message: metadata.name must not end in -meta, -gateway or -dn-N, which name
            the parts of another cluster
          rule: '!self.metadata.name.matches(''-(meta|gateway|dn-[0-9]+)$'')'
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.storage.nodes
        statusReplicasPath: .status.nodes
      status: {}
