apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    argocd.argoproj.io/sync-wave: "-1"
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: controllerrings.sharding.timebertt.dev
spec:
  group: sharding.timebertt.dev
  names:
    kind: ControllerRing
    listKind: ControllerRingList
    plural: controllerrings
    singular: controllerring
  scope: Cluster
  versions:
    - additionalPrinterColumns:
        - jsonPath: .status.conditions[?(@.type=="Ready")].status
          name: Ready
          type: string
        - jsonPath: .status.availableShards
          name: Available
          type: integer
        - jsonPath: .status.shards
          name: Shards
          type: integer
        - jsonPath: .metadata.creationTimestamp
          name: Age
          type: date
        - jsonPath: .status.conditions[?(@.type=="Converged")].status
          name: Converged
          type: string
        - jsonPath: .status.conditions[?(@.type=="Converged")].message
          name: Progress
          priority: 1
          type: string
      name: v1alpha1
      schema:
        openAPIV3Schema:
          description: The resources of one sharded controller, and how they are divided among its replicas.
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              properties:
                members:
                  description: "Who may be a shard. Absent: anyone who can create a Lease."
                  properties:
                    namespace:
                      description: Where the shards' Leases are. Leases elsewhere do not count.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    serviceAccountNames:
                      description: "The service accounts in that namespace that may acknowledge a drain. Absent: anyone."
                      items:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      type: array
                      x-kubernetes-list-type: set
                    shards:
                      description: "In a sidecar ring that names no workloads: how many shards."
                      maximum: 1000
                      minimum: 1
                      type: integer
                    workloads:
                      description: What runs its pods. In a sidecar ring each replica is a shard. A label ring needs only a former pool that is to serve as part of the default pool.
                      items:
                        properties:
                          kind:
                            enum:
                              - Deployment
                              - StatefulSet
                            type: string
                          name:
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                          replicas:
                            description: The sharder scales it to this once no unsharded replica is left, and again when this changes.
                            minimum: 1
                            type: integer
                        required:
                          - kind
                          - name
                        type: object
                      maxItems: 64
                      type: array
                      x-kubernetes-list-map-keys:
                        - name
                      x-kubernetes-list-type: map
                  required:
                    - namespace
                  type: object
                namespaceSelector:
                  description: The namespaces to shard. The sharder's own and kube-system are left out, unless this is a sidecar ring, or key is Object and this is set.
                  properties:
                    matchExpressions:
                      items:
                        properties:
                          key:
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                            type: string
                          operator:
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            type: string
                          values:
                            items:
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              type: string
                            type: array
                        required:
                          - key
                          - operator
                        type: object
                        x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                      maxItems: 64
                      type: array
                    matchLabels:
                      additionalProperties:
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                        type: string
                      type: object
                  type: object
                  x-kubernetes-map-type: atomic
                pools:
                  description: Members that serve only some namespaces. All other shards serve the rest.
                  items:
                    properties:
                      fallback:
                        description: Whether its namespaces run on the shards outside any pool while it has no ready one. Defaults to true.
                        type: boolean
                      name:
                        description: The Deployment or StatefulSet whose pods are the pool's shards.
                        maxLength: 46
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      namespaceSelector:
                        description: "The namespaces that it serves. Absent: any of the ring's."
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  maxLength: 317
                                  pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                  type: string
                                operator:
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    maxLength: 63
                                    pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                                    type: string
                                  type: array
                              required:
                                - key
                                - operator
                              type: object
                              x-kubernetes-validations:
                                - message: In and NotIn need values; Exists and DoesNotExist take none
                                  rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            maxItems: 64
                            type: array
                          matchLabels:
                            additionalProperties:
                              maxLength: 63
                              pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                              type: string
                            type: object
                        type: object
                        x-kubernetes-map-type: atomic
                      percent:
                        description: "How many in a hundred of those it serves. Raising it only adds namespaces. Absent: all."
                        maximum: 100
                        minimum: 0
                        type: integer
                    required:
                      - name
                    type: object
                    x-kubernetes-validations:
                      - message: say which namespaces it serves, with namespaceSelector, percent or both
                        rule: has(self.namespaceSelector) || has(self.percent)
                  maxItems: 32
                  type: array
                  x-kubernetes-list-map-keys:
                    - name
                  x-kubernetes-list-type: map
                resources:
                  default: []
                  description: One entry for each reconciler of the controller.
                  items:
                    properties:
                      controlledResources:
                        description: What the reconciler of this resource creates and owns.
                        items:
                          properties:
                            group:
                              description: The API group, without a version; "" is the core group.
                              maxLength: 253
                              pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                              type: string
                            resource:
                              description: The lower-case plural, such as "secrets".
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                            - group
                            - resource
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                          - group
                          - resource
                        x-kubernetes-list-type: map
                      group:
                        description: The API group, without a version; "" is the core group.
                        maxLength: 253
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                        type: string
                      resource:
                        description: The lower-case plural, such as "secrets".
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      shared:
                        description: "In a sidecar ring by object: every shard sees and reconciles all of these."
                        type: boolean
                    required:
                      - group
                      - resource
                    type: object
                  type: array
                  x-kubernetes-list-map-keys:
                    - group
                    - resource
                  x-kubernetes-list-type: map
                sharding:
                  description: "How work is divided and moved. Absent: by object, or in a sidecar ring by namespace."
                  properties:
                    drainTimeoutSeconds:
                      description: "How long a handover waits for its next acknowledgement before the namespace goes back. At least 1. A sidecar ring drains nothing: leave it out there, or use 0. Defaults to 60."
                      maximum: 86400
                      minimum: 0
                      type: integer
                    groupByLabel:
                      description: With Balanced placement, namespaces that have the same value of this label share a shard.
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    key:
                      description: "What is assigned as a whole: a namespace, or an object with its children. Defaults to Namespace."
                      enum:
                        - Namespace
                        - Object
                      type: string
                    placement:
                      description: How a namespace's shard is chosen. Defaults to Balanced.
                      enum:
                        - Balanced
                        - Hash
                      type: string
                    quietSeconds:
                      description: How long a drained namespace rests, so that late writes land before it moves. Defaults to 2.
                      maximum: 86400
                      minimum: 1
                      type: integer
                    rejoinSeconds:
                      description: How long a shard without a pod keeps its namespaces. In a sidecar ring 0 means five minutes. Defaults to 0.
                      maximum: 86400
                      minimum: 0
                      type: integer
                    settleSeconds:
                      description: How long membership must be still before a live shard gives anything up. Unless it is set, a label ring waits less for a plain scale-out. Defaults to 15.
                      maximum: 86400
                      minimum: 0
                      type: integer
                    weightBy:
                      description: "With Balanced placement, what a namespace weighs: its main objects, or also the work that its shard reports. Defaults to Objects."
                      enum:
                        - Objects
                        - Load
                      type: string
                  type: object
                sidecar:
                  description: "Makes it a sidecar ring: a proxy in each pod shows the controller only its shard's share."
                  properties:
                    clusterScopedWrites:
                      description: The cluster-scoped resources that every shard may write. "*" is any group or resource.
                      items:
                        properties:
                          group:
                            maxLength: 253
                            pattern: ^\*$|^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                            type: string
                          resource:
                            maxLength: 63
                            pattern: ^\*$|^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                          - group
                          - resource
                        type: object
                      maxItems: 256
                      type: array
                    crossNamespaceWrites:
                      description: Lets a shard write into other shards' namespaces.
                      type: boolean
                    electsLeader:
                      description: The controller does nothing until it leads, so a second replica can stand by. leaderElectionLease implies it.
                      type: boolean
                    leaderElectionLease:
                      description: "The controller's leader-election Lease. Absent: the sidecars learn it from the controller's requests."
                      properties:
                        name:
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        namespace:
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                        - namespace
                        - name
                      type: object
                    observe:
                      description: Nothing is placed, filtered or refused. The sidecar records what the controller watches and writes.
                      type: boolean
                    passedLeases:
                      description: The names of Leases that are no election, if the sidecars have taken one for that.
                      items:
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      maxItems: 64
                      type: array
                    sharedNamespaces:
                      description: Where every shard sees the controlled resources.
                      items:
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: set
                    sharedWrites:
                      description: The resources that every shard may write, and sees, in one namespace.
                      items:
                        properties:
                          group:
                            maxLength: 253
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                            type: string
                          namespace:
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                          resource:
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                          - group
                          - resource
                          - namespace
                        type: object
                      maxItems: 256
                      type: array
                  type: object
                  x-kubernetes-map-type: atomic
              required:
                - resources
              type: object
              x-kubernetes-validations:
                - fieldPath: .resources
                  message: list at least one resource
                  rule: size(self.resources) > 0 || (has(self.sidecar) && has(self.sidecar.observe) && self.sidecar.observe)
                - fieldPath: .namespaceSelector
                  message: "a sidecar ring by object covers every namespace: leave it out, or set spec.sharding.key to Namespace"
                  rule: "!has(self.sidecar) || !(has(self.sharding) && has(self.sharding.key) && self.sharding.key == 'Object') || !has(self.namespaceSelector)"
                - fieldPath: .resources
                  message: only a sidecar ring with spec.sharding.key Object can have a shared resource
                  rule: has(self.sidecar) && has(self.sharding) && has(self.sharding.key) && self.sharding.key == 'Object' || self.resources.all(r, !has(r.shared) || !r.shared)
                - fieldPath: .pools
                  message: "pools divide namespaces: set spec.sharding.key to Namespace, or leave them out"
                  rule: "!has(self.pools) || size(self.pools) == 0 || (has(self.sidecar) || has(self.sharding)) && !(has(self.sharding) && has(self.sharding.key) && self.sharding.key == 'Object')"
                - fieldPath: .sharding.drainTimeoutSeconds
                  message: use at least 1 s
                  rule: has(self.sidecar) || !has(self.sharding) || !has(self.sharding.drainTimeoutSeconds) || self.sharding.drainTimeoutSeconds != 0
                - fieldPath: .sharding.drainTimeoutSeconds
                  message: "a sidecar ring drains nothing: leave it out"
                  rule: "!has(self.sidecar) || !has(self.sharding) || !has(self.sharding.drainTimeoutSeconds) || self.sharding.drainTimeoutSeconds == 0"
                - fieldPath: .sidecar
                  message: "a ring cannot change between labels and sidecars: stop its shards, delete it, and create it again"
                  rule: has(self.sidecar) == has(oldSelf.sidecar)
            status:
              properties:
                availableShards:
                  description: How many of them hold their Leases, or in a sidecar ring are at work.
                  type: integer
                blocked:
                  description: "In a label ring: up to 20 objects that keep a move from ending, one for each namespace."
                  items:
                    properties:
                      cause:
                        type: string
                      namespace:
                        description: The namespace whose move it holds up.
                        type: string
                      object:
                        description: Such as "secrets shop/web", or "namespace shop".
                        type: string
                    required:
                      - object
                      - cause
                    type: object
                  type: array
                conditions:
                  items:
                    properties:
                      lastTransitionTime:
                        format: date-time
                        type: string
                      message:
                        maxLength: 32768
                        type: string
                      observedGeneration:
                        type: integer
                      reason:
                        maxLength: 1024
                        type: string
                      status:
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                        type: string
                      type:
                        maxLength: 316
                        type: string
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    type: object
                  type: array
                  x-kubernetes-list-map-keys:
                    - type
                  x-kubernetes-list-type: map
                knownPools:
                  description: "In a label ring: the latest pools that it has or has had. The pods of one that has left get nothing."
                  items:
                    type: string
                  type: array
                members:
                  description: The shards of a sidecar ring.
                  items:
                    properties:
                      buckets:
                        description: How many buckets its share has.
                        type: integer
                      cordon:
                        enum:
                          - Cordoned
                          - Draining
                        type: string
                      follower:
                        description: The pod that is to take over from the holder's.
                        type: string
                      message:
                        description: Why it is not at work.
                        type: string
                      name:
                        type: string
                      namespaces:
                        description: How many namespaces its share has.
                        type: integer
                      pod:
                        description: The pod that holds it, or else the one that has reserved it.
                        type: string
                      pool:
                        description: "Absent: the default pool."
                        type: string
                      roots:
                        description: "In a ring by object: how many roots its share has."
                        type: integer
                      state:
                        enum:
                          - AtWork
                          - Starting
                          - WaitingForLeader
                          - Crashing
                          - Restarting
                          - Lost
                          - Vacant
                        type: string
                    required:
                      - name
                      - state
                      - buckets
                      - namespaces
                    type: object
                  type: array
                  x-kubernetes-list-map-keys:
                    - name
                  x-kubernetes-list-type: map
                observedGeneration:
                  description: The generation that this status describes.
                  type: integer
                round:
                  description: "In a sidecar ring: the move that is under way, or next."
                  properties:
                    donors:
                      items:
                        type: string
                      type: array
                    namespaces:
                      description: How many namespaces it moves, or in a ring by object how many buckets that have roots.
                      type: integer
                    reason:
                      enum:
                        - Unserved
                        - Drain
                        - Pin
                        - Pool
                        - Labels
                        - Owners
                        - Rules
                        - Rebalance
                      type: string
                    receivers:
                      items:
                        type: string
                      type: array
                    state:
                      description: "Restarting: it has begun. Otherwise, why it has not."
                      enum:
                        - Waiting
                        - Paused
                        - EvictionBlocked
                        - Restarting
                      type: string
                  required:
                    - reason
                    - state
                    - donors
                    - receivers
                    - namespaces
                  type: object
                shards:
                  description: How many shards the ring has.
                  type: integer
                unassignedObjects:
                  description: How many objects are not on their namespace's shard.
                  type: integer
              required:
                - shards
                - availableShards
              type: object
          required:
            - spec
          type: object
          x-kubernetes-validations:
            - message: a ring's name becomes part of a label key, so it can have at most 63 characters
              rule: size(self.metadata.name) <= 63
      served: true
      storage: true
      subresources:
        status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: apps.paas.example.com
spec:
  group: paas.example.com
  names:
    kind: App
    listKind: AppList
    plural: apps
    singular: app
  scope: Namespaced
  versions:
    - name: v1alpha1
      schema:
        openAPIV3Schema:
          description: An App owns a Secret of the same name, which owns a ConfigMap of the same name.
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              properties:
                greeting:
                  description: What the Secret holds. Defaults to "hello".
                  type: string
              type: object
            status:
              properties:
                observedGeneration:
                  description: The generation that was last reconciled.
                  type: integer
                shard:
                  description: The replica that reconciled it.
                  type: string
              type: object
          type: object
      served: true
      storage: true
      subresources:
        status: {}
