---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulingpolicies.schedpolicy.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: schedpolicy.dev
  scope: Cluster
  names:
    kind: SchedulingPolicy
    plural: schedulingpolicies
    singular: schedulingpolicy
    shortNames:
    - spol
    categories:
    - schedpolicy
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Mode
      type: string
      jsonPath: .spec.bindingMode
    - name: Namespaces
      type: integer
      jsonPath: .status.boundNamespaces
    - name: Enforcement
      type: string
      jsonPath: .spec.enforcement
    - name: Precedence
      type: integer
      jsonPath: .spec.precedence
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Conflicted
      type: string
      jsonPath: .status.conditions[?(@.type=="Conflicted")].status
    - name: Safe
      type: string
      jsonPath: .status.conditions[?(@.type=="SafeToEnforce")].status
    - name: Violations
      type: integer
      jsonPath: .status.violations
    - name: Conflict
      type: string
      jsonPath: .status.conditions[?(@.type=="Conflicted")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Says, for a set of namespaces, which priorities, tolerations, nodes, affinities, schedulers and queues
          a pod may use, and what it gets by default.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: Which pods the policy binds, and its rules.
            properties:
              namespaces:
                type: array
                description: 'Namespaces to bind: names, or prefixes followed by *.'
                items:
                  type: string
                  maxLength: 512
                maxItems: 5000
              namespaceSelector:
                type: object
                description: Namespaces to bind, by label, besides those named. {} selects all.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that must have these values.
                    additionalProperties:
                      type: string
                      maxLength: 512
                    maxProperties: 256
                  matchExpressions:
                    type: array
                    description: Requirements that must all hold.
                    items:
                      type: object
                      properties:
                        key:
                          type: string
                          description: The label.
                          maxLength: 512
                        operator:
                          type: string
                          description: How the label relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          type: array
                          description: The values to compare with; none for Exists and DoesNotExist.
                          items:
                            type: string
                            maxLength: 512
                          maxItems: 256
                      required:
                      - key
                      - operator
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 256
                x-kubernetes-preserve-unknown-fields: true
              excludedNamespaces:
                type: array
                description: Names or prefixes that are taken out again.
                items:
                  type: string
                  maxLength: 512
                maxItems: 5000
              excludeDaemonSets:
                type: boolean
                description: Leaves out the pods that the DaemonSet controller creates. Whoever can create a DaemonSet then
                  escapes.
              bindingMode:
                type: string
                description: A pod must satisfy every all policy that binds it, and one of the any policies, if there are
                  any.
                enum:
                - all
                - any
                default: all
              podSelector:
                type: object
                description: The pods that the policy binds; omitted, all. A pod's author chooses its labels, so this is no
                  boundary.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that must have these values.
                    additionalProperties:
                      type: string
                      maxLength: 512
                    maxProperties: 256
                  matchExpressions:
                    type: array
                    description: Requirements that must all hold.
                    items:
                      type: object
                      properties:
                        key:
                          type: string
                          description: The label.
                          maxLength: 512
                        operator:
                          type: string
                          description: How the label relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          type: array
                          description: The values to compare with; none for Exists and DoesNotExist.
                          items:
                            type: string
                            maxLength: 512
                          maxItems: 256
                      required:
                      - key
                      - operator
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 256
                x-kubernetes-preserve-unknown-fields: true
              resourceSelector:
                type: object
                description: Binds pods by the extended resources, such as nvidia.com/gpu or nvidia.com/*, that they request;
                  omitted, all pods. deviceclass.resource.kubernetes.io/CLASS is a DeviceClass that one of the pod's claims
                  names.
                properties:
                  present:
                    type: array
                    description: The pod requests a match for each of these patterns.
                    items:
                      type: string
                      maxLength: 512
                    maxItems: 256
                  absent:
                    type: array
                    description: The pod requests nothing that matches these patterns.
                    items:
                      type: string
                      maxLength: 512
                    maxItems: 256
                x-kubernetes-preserve-unknown-fields: true
              precedence:
                type: integer
                description: The higher one wins among defaults, and is tried first among alternatives. It never overrides
                  a rule.
                minimum: -2147483648
                maximum: 2147483647
                default: 0
              enforcement:
                type: string
                description: enforce changes and denies pods. warn only returns warnings. audit only writes to the audit log
                  and metrics.
                enum:
                - enforce
                - warn
                - audit
                default: enforce
              message:
                type: string
                description: One line, such as where to ask for help, added to the policy's denials and warnings.
                maxLength: 512
              rules:
                type: object
                description: What pods may use, and what they get by default. A name, a label value or a taint value may contain
                  $(namespace) or $(namespace.labels.KEY).
                properties:
                  priorityClassNames:
                    type: object
                    description: Rules for spec.priorityClassName. A default replaces a globalDefault class that the pod did
                      not name. A pattern is a literal, or a prefix followed by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      required:
                        type: array
                        description: The pod must have a value that matches one of these patterns.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      default:
                        type: string
                        description: Set on a pod that leaves the value unset.
                        maxLength: 512
                    x-kubernetes-preserve-unknown-fields: true
                  priority:
                    type: object
                    description: Bounds on the pod's resolved priority, which is 0 without a class.
                    properties:
                      min:
                        type: integer
                        description: The lowest priority permitted.
                        minimum: -2147483648
                        maximum: 2147483647
                      max:
                        type: integer
                        description: The highest priority permitted.
                        minimum: -2147483648
                        maximum: 2147483647
                    x-kubernetes-preserve-unknown-fields: true
                  schedulerNames:
                    type: object
                    description: Rules for spec.schedulerName. A default replaces default-scheduler, and the name that GKE
                      writes for it. A pattern is a literal, or a prefix followed by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      required:
                        type: array
                        description: The pod must have a value that matches one of these patterns.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      default:
                        type: string
                        description: Set on a pod that leaves the value unset.
                        maxLength: 512
                    x-kubernetes-preserve-unknown-fields: true
                  queues:
                    type: object
                    description: Rules for the pod's label schedpolicy.dev/queue. Without nodeNames beside it, it also denies
                      spec.nodeName. A pattern is a literal, or a prefix followed by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      required:
                        type: array
                        description: The pod must have a value that matches one of these patterns.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      default:
                        type: string
                        description: Set on a pod that leaves the value unset.
                        maxLength: 512
                    x-kubernetes-preserve-unknown-fields: true
                  nodeNames:
                    type: object
                    description: Rules for the nodes that a pod names, in spec.nodeName or with matchFields. A pattern is
                      a literal, or a prefix followed by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  runtimeClassNames:
                    type: object
                    description: Rules for spec.runtimeClassName. A pattern is a literal, or a prefix followed by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      required:
                        type: array
                        description: The pod must have a value that matches one of these patterns.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  deviceClasses:
                    type: object
                    description: Rules for the DeviceClasses that ResourceClaims and their templates name. The policy can
                      then have no podSelector, resourceSelector or bindingMode any. A pattern is a literal, or a prefix followed
                      by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  tolerations:
                    type: object
                    description: Rules for the taints that a pod tolerates, however its tolerations are written.
                    properties:
                      required:
                        type: array
                        description: Each entry must describe at least one of the taints that the pod tolerates.
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The taint's key, or a prefix followed by *.
                              maxLength: 512
                            value:
                              type: string
                              description: The taint's value; omitted, any.
                              maxLength: 512
                            effect:
                              type: string
                              description: The taint's effect; omitted, any.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                          required:
                          - key
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      allowed:
                        type: array
                        description: Each of the taints that the pod tolerates must be described here or in required. [] allows
                          none.
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The taint's key, or a prefix followed by *.
                              maxLength: 512
                            value:
                              type: string
                              description: The taint's value; omitted, any.
                              maxLength: 512
                            effect:
                              type: string
                              description: The taint's effect; omitted, any.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                          required:
                          - key
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      denied:
                        type: array
                        description: None of the taints that the pod tolerates may be described here. This wins over allowed.
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The taint's key, or a prefix followed by *.
                              maxLength: 512
                            value:
                              type: string
                              description: The taint's value; omitted, any.
                              maxLength: 512
                            effect:
                              type: string
                              description: The taint's effect; omitted, any.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                          required:
                          - key
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      default:
                        type: array
                        description: Tolerations, added for each key that the pod has no toleration for.
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The taint's key; omitted, every key.
                              maxLength: 512
                            operator:
                              type: string
                              description: Equal (the default) compares the value; Exists takes any.
                              enum:
                              - Equal
                              - Exists
                            value:
                              type: string
                              description: The taint's value.
                              maxLength: 512
                            effect:
                              type: string
                              description: The taint's effect; omitted, every effect.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              - ''
                            tolerationSeconds:
                              type: integer
                              description: How long the pod stays on a node with this NoExecute taint.
                              minimum: -2147483648
                              maximum: 2147483647
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  nodes:
                    type: object
                    description: The nodes that pods run on. What a pod does not already ask for is added to its required
                      node affinity.
                    properties:
                      matchLabels:
                        type: object
                        description: Labels that must have these values.
                        additionalProperties:
                          type: string
                          maxLength: 512
                        maxProperties: 256
                      matchExpressions:
                        type: array
                        description: Requirements that must all hold.
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The label.
                              maxLength: 512
                            operator:
                              type: string
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            values:
                              type: array
                              description: The values to compare with; none for Exists and DoesNotExist.
                              items:
                                type: string
                                maxLength: 512
                              maxItems: 256
                          required:
                          - key
                          - operator
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  nodeSelectors:
                    type: object
                    description: The node labels that a pod may steer by, in nodeSelector and in node affinity.
                    properties:
                      required:
                        type: object
                        description: For each label, the pod must confine itself to these values. ["*"] is every value.
                        additionalProperties:
                          type: array
                          items:
                            type: string
                            maxLength: 512
                          maxItems: 256
                        maxProperties: 256
                      allowed:
                        type: object
                        description: All that a pod asks for must be listed here or in required. Keys may end in *. ["*"]
                          is every value.
                        additionalProperties:
                          type: array
                          items:
                            type: string
                            maxLength: 512
                          maxItems: 256
                        maxProperties: 256
                      denied:
                        type: object
                        description: A pod may ask for none of these. Keys may end in *. To keep pods off nodes, use the rule
                          nodes. ["*"] is every value.
                        additionalProperties:
                          type: array
                          items:
                            type: string
                            maxLength: 512
                          maxItems: 256
                        maxProperties: 256
                      default:
                        type: object
                        description: Put into nodeSelector when the pod's hard constraints do not mention the label.
                        additionalProperties:
                          type: string
                          maxLength: 512
                        maxProperties: 256
                    x-kubernetes-preserve-unknown-fields: true
                  nodeAffinities:
                    type: object
                    description: The forms of node affinity that a pod may use.
                    properties:
                      required:
                        type: array
                        description: Each entry must describe at least one of the pod's terms.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      allowed:
                        type: array
                        description: Each of the pod's terms must be described here or in required. [] allows none.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      denied:
                        type: array
                        description: None of the pod's terms may be described here. This wins over allowed.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      default:
                        type: array
                        description: Preferred terms, added to a pod that has no preferred term of this kind.
                        items:
                          type: object
                          properties:
                            weight:
                              type: integer
                              description: How much the preference counts, from 1 to 100.
                              minimum: 1
                              maximum: 100
                            preference:
                              type: object
                              description: The preferred nodes.
                              properties:
                                matchExpressions:
                                  type: array
                                  description: Requirements that must all hold.
                                  items:
                                    type: object
                                    properties:
                                      key:
                                        type: string
                                        description: The label.
                                        maxLength: 512
                                      operator:
                                        type: string
                                        description: How the label relates to the values.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        - Gt
                                        - Lt
                                      values:
                                        type: array
                                        description: The values to compare with; none for Exists and DoesNotExist.
                                        items:
                                          type: string
                                          maxLength: 512
                                        maxItems: 256
                                    required:
                                    - key
                                    - operator
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 256
                                matchFields:
                                  type: array
                                  description: Requirements on the node's name.
                                  items:
                                    type: object
                                    properties:
                                      key:
                                        type: string
                                        description: The node's field.
                                        enum:
                                        - metadata.name
                                      operator:
                                        type: string
                                        description: How the field relates to the value.
                                        enum:
                                        - In
                                        - NotIn
                                      values:
                                        type: array
                                        description: One node name.
                                        items:
                                          type: string
                                          maxLength: 512
                                        maxItems: 1
                                    required:
                                    - key
                                    - operator
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - weight
                          - preference
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  podAffinities:
                    type: object
                    description: The forms of pod affinity that a pod may use.
                    properties:
                      required:
                        type: array
                        description: Each entry must describe at least one of the pod's terms.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      allowed:
                        type: array
                        description: Each of the pod's terms must be described here or in required. [] allows none.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      denied:
                        type: array
                        description: None of the pod's terms may be described here. This wins over allowed.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      default:
                        type: array
                        description: Preferred terms, added to a pod that has no preferred term of this kind.
                        items:
                          type: object
                          properties:
                            weight:
                              type: integer
                              description: How much the preference counts, from 1 to 100.
                              minimum: 1
                              maximum: 100
                            podAffinityTerm:
                              type: object
                              description: The pods to be near to, or away from.
                              properties:
                                topologyKey:
                                  type: string
                                  description: The node label whose values are the domains.
                                  maxLength: 512
                                labelSelector:
                                  type: object
                                  description: The pods that count.
                                  properties:
                                    matchLabels:
                                      type: object
                                      description: Labels that must have these values.
                                      additionalProperties:
                                        type: string
                                        maxLength: 512
                                      maxProperties: 256
                                    matchExpressions:
                                      type: array
                                      description: Requirements that must all hold.
                                      items:
                                        type: object
                                        properties:
                                          key:
                                            type: string
                                            description: The label.
                                            maxLength: 512
                                          operator:
                                            type: string
                                            description: How the label relates to the values.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                          values:
                                            type: array
                                            description: The values to compare with; none for Exists and DoesNotExist.
                                            items:
                                              type: string
                                              maxLength: 512
                                            maxItems: 256
                                        required:
                                        - key
                                        - operator
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 256
                                  x-kubernetes-preserve-unknown-fields: true
                                matchLabelKeys:
                                  type: array
                                  description: Only pods that share this pod's values of these labels count. A pod with none
                                    of them gets no default.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                mismatchLabelKeys:
                                  type: array
                                  description: Only pods that differ from this pod in these labels count.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                namespaces:
                                  type: array
                                  description: The namespaces to look in; omitted, the pod's.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                namespaceSelector:
                                  type: object
                                  description: More namespaces to look in.
                                  properties:
                                    matchLabels:
                                      type: object
                                      description: Labels that must have these values.
                                      additionalProperties:
                                        type: string
                                        maxLength: 512
                                      maxProperties: 256
                                    matchExpressions:
                                      type: array
                                      description: Requirements that must all hold.
                                      items:
                                        type: object
                                        properties:
                                          key:
                                            type: string
                                            description: The label.
                                            maxLength: 512
                                          operator:
                                            type: string
                                            description: How the label relates to the values.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                          values:
                                            type: array
                                            description: The values to compare with; none for Exists and DoesNotExist.
                                            items:
                                              type: string
                                              maxLength: 512
                                            maxItems: 256
                                        required:
                                        - key
                                        - operator
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 256
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - topologyKey
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - weight
                          - podAffinityTerm
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  podAntiAffinities:
                    type: object
                    description: The forms of pod anti-affinity that a pod may use.
                    properties:
                      required:
                        type: array
                        description: Each entry must describe at least one of the pod's terms.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      allowed:
                        type: array
                        description: Each of the pod's terms must be described here or in required. [] allows none.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      denied:
                        type: array
                        description: None of the pod's terms may be described here. This wins over allowed.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      default:
                        type: array
                        description: Preferred terms, added to a pod that has no preferred term of this kind.
                        items:
                          type: object
                          properties:
                            weight:
                              type: integer
                              description: How much the preference counts, from 1 to 100.
                              minimum: 1
                              maximum: 100
                            podAffinityTerm:
                              type: object
                              description: The pods to be near to, or away from.
                              properties:
                                topologyKey:
                                  type: string
                                  description: The node label whose values are the domains.
                                  maxLength: 512
                                labelSelector:
                                  type: object
                                  description: The pods that count.
                                  properties:
                                    matchLabels:
                                      type: object
                                      description: Labels that must have these values.
                                      additionalProperties:
                                        type: string
                                        maxLength: 512
                                      maxProperties: 256
                                    matchExpressions:
                                      type: array
                                      description: Requirements that must all hold.
                                      items:
                                        type: object
                                        properties:
                                          key:
                                            type: string
                                            description: The label.
                                            maxLength: 512
                                          operator:
                                            type: string
                                            description: How the label relates to the values.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                          values:
                                            type: array
                                            description: The values to compare with; none for Exists and DoesNotExist.
                                            items:
                                              type: string
                                              maxLength: 512
                                            maxItems: 256
                                        required:
                                        - key
                                        - operator
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 256
                                  x-kubernetes-preserve-unknown-fields: true
                                matchLabelKeys:
                                  type: array
                                  description: Only pods that share this pod's values of these labels count. A pod with none
                                    of them gets no default.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                mismatchLabelKeys:
                                  type: array
                                  description: Only pods that differ from this pod in these labels count.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                namespaces:
                                  type: array
                                  description: The namespaces to look in; omitted, the pod's.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                namespaceSelector:
                                  type: object
                                  description: More namespaces to look in.
                                  properties:
                                    matchLabels:
                                      type: object
                                      description: Labels that must have these values.
                                      additionalProperties:
                                        type: string
                                        maxLength: 512
                                      maxProperties: 256
                                    matchExpressions:
                                      type: array
                                      description: Requirements that must all hold.
                                      items:
                                        type: object
                                        properties:
                                          key:
                                            type: string
                                            description: The label.
                                            maxLength: 512
                                          operator:
                                            type: string
                                            description: How the label relates to the values.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                          values:
                                            type: array
                                            description: The values to compare with; none for Exists and DoesNotExist.
                                            items:
                                              type: string
                                              maxLength: 512
                                            maxItems: 256
                                        required:
                                        - key
                                        - operator
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 256
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - topologyKey
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - weight
                          - podAffinityTerm
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  topologySpread:
                    type: object
                    description: The forms of topology spread constraint that a pod may use. DoNotSchedule is the type required.
                    properties:
                      required:
                        type: array
                        description: Each entry must describe at least one of the pod's terms.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      allowed:
                        type: array
                        description: Each of the pod's terms must be described here or in required. [] allows none.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      denied:
                        type: array
                        description: None of the pod's terms may be described here. This wins over allowed.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      default:
                        type: array
                        description: Constraints, added for each topologyKey that the pod lacks.
                        items:
                          type: object
                          properties:
                            topologyKey:
                              type: string
                              description: The node label whose values are the domains.
                              maxLength: 512
                            labelSelector:
                              type: object
                              description: The pods that count.
                              properties:
                                matchLabels:
                                  type: object
                                  description: Labels that must have these values.
                                  additionalProperties:
                                    type: string
                                    maxLength: 512
                                  maxProperties: 256
                                matchExpressions:
                                  type: array
                                  description: Requirements that must all hold.
                                  items:
                                    type: object
                                    properties:
                                      key:
                                        type: string
                                        description: The label.
                                        maxLength: 512
                                      operator:
                                        type: string
                                        description: How the label relates to the values.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                      values:
                                        type: array
                                        description: The values to compare with; none for Exists and DoesNotExist.
                                        items:
                                          type: string
                                          maxLength: 512
                                        maxItems: 256
                                    required:
                                    - key
                                    - operator
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                            matchLabelKeys:
                              type: array
                              description: Only pods that share this pod's values of these labels count. A pod with none of
                                them gets no default.
                              items:
                                type: string
                                maxLength: 512
                              maxItems: 256
                            maxSkew:
                              type: integer
                              description: The largest difference in pods between two domains.
                              minimum: 1
                              maximum: 2147483647
                            whenUnsatisfiable:
                              type: string
                              description: Whether the constraint is hard or soft.
                              enum:
                              - DoNotSchedule
                              - ScheduleAnyway
                            minDomains:
                              type: integer
                              description: With fewer domains than this, the emptiest one counts as holding no pods.
                              minimum: 1
                              maximum: 2147483647
                            nodeAffinityPolicy:
                              type: string
                              description: Whether the pod's node affinity limits the domains.
                              enum:
                              - Honor
                              - Ignore
                            nodeTaintsPolicy:
                              type: string
                              description: Whether untolerated taints limit the domains.
                              enum:
                              - Honor
                              - Ignore
                          required:
                          - topologyKey
                          - maxSkew
                          - whenUnsatisfiable
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  activeDeadlineSeconds:
                    type: object
                    description: 'How long a pod may run. Select batch pods for it: a Deployment''s template cannot have the
                      field.'
                    properties:
                      max:
                        type: integer
                        description: The longest deadline permitted. A pod with none is past it.
                        minimum: 1
                        maximum: 2147483647
                      default:
                        type: integer
                        description: Set on a pod that has no deadline.
                        minimum: 1
                        maximum: 2147483647
                    x-kubernetes-preserve-unknown-fields: true
                  terminationGracePeriodSeconds:
                    type: object
                    description: How long a pod may take to stop.
                    properties:
                      max:
                        type: integer
                        description: The longest grace period permitted. Up to 30 is always allowed.
                        minimum: 0
                        maximum: 2147483647
                    x-kubernetes-preserve-unknown-fields: true
                  tolerationSeconds:
                    type: object
                    description: How long a pod may stay on a node that is not-ready or unreachable.
                    properties:
                      max:
                        type: integer
                        description: The longest stay permitted. For ever is past it; up to 300 is always allowed.
                        minimum: 0
                        maximum: 2147483647
                    x-kubernetes-preserve-unknown-fields: true
                  evictionBlockers:
                    type: object
                    description: 'Rules for what keeps a pod from being evicted. Patterns match these names: karpenter.sh/do-not-disrupt,
                      karpenter.sh/do-not-evict, cluster-autoscaler.kubernetes.io/safe-to-evict, descheduler.alpha.kubernetes.io/prefer-no-eviction,
                      PodDisruptionBudget.'
                    properties:
                      allowed:
                        type: array
                        description: Each blocker must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: No blocker may match one of these. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            description: What the controller has observed.
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status describes.
              boundNamespaces:
                type: integer
                description: How many existing namespaces the policy binds.
              violations:
                type: integer
                description: How many workloads break the policy, enforced or not.
              conditions:
                type: array
                description: 'Ready: the policy is valid and in force. Conflicted: it clashes with other policies or the cluster.
                  SafeToEnforce: enforcing this warn or audit policy would break no workload.'
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      type: string
                      description: What the condition is about.
                    status:
                      type: string
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      type: string
                      description: The cause, as one word for programs.
                    message:
                      type: string
                      description: The cause, for people.
                    observedGeneration:
                      type: integer
                      description: The generation that was observed.
                    lastTransitionTime:
                      type: string
                      format: date-time
                      description: When status changed.
        required:
        - spec
        x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: namespaceschedulingpolicies.schedpolicy.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: schedpolicy.dev
  scope: Namespaced
  names:
    kind: NamespaceSchedulingPolicy
    plural: namespaceschedulingpolicies
    singular: namespaceschedulingpolicy
    shortNames:
    - nspol
    categories:
    - schedpolicy
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Enforcement
      type: string
      jsonPath: .spec.enforcement
    - name: Precedence
      type: integer
      jsonPath: .spec.precedence
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Conflicted
      type: string
      jsonPath: .status.conditions[?(@.type=="Conflicted")].status
    - name: Safe
      type: string
      jsonPath: .status.conditions[?(@.type=="SafeToEnforce")].status
    - name: Violations
      type: integer
      jsonPath: .status.violations
    - name: Conflict
      type: string
      jsonPath: .status.conditions[?(@.type=="Conflicted")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: A team's own scheduling rules and defaults. It can narrow what SchedulingPolicies permit, never widen
          it.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: Which of the namespace's pods the policy binds, and its rules.
            properties:
              podSelector:
                type: object
                description: The pods that the policy binds; omitted, all. A pod's author chooses its labels, so this is no
                  boundary.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that must have these values.
                    additionalProperties:
                      type: string
                      maxLength: 512
                    maxProperties: 256
                  matchExpressions:
                    type: array
                    description: Requirements that must all hold.
                    items:
                      type: object
                      properties:
                        key:
                          type: string
                          description: The label.
                          maxLength: 512
                        operator:
                          type: string
                          description: How the label relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          type: array
                          description: The values to compare with; none for Exists and DoesNotExist.
                          items:
                            type: string
                            maxLength: 512
                          maxItems: 256
                      required:
                      - key
                      - operator
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 256
                x-kubernetes-preserve-unknown-fields: true
              resourceSelector:
                type: object
                description: Binds pods by the extended resources, such as nvidia.com/gpu or nvidia.com/*, that they request;
                  omitted, all pods. deviceclass.resource.kubernetes.io/CLASS is a DeviceClass that one of the pod's claims
                  names.
                properties:
                  present:
                    type: array
                    description: The pod requests a match for each of these patterns.
                    items:
                      type: string
                      maxLength: 512
                    maxItems: 256
                  absent:
                    type: array
                    description: The pod requests nothing that matches these patterns.
                    items:
                      type: string
                      maxLength: 512
                    maxItems: 256
                x-kubernetes-preserve-unknown-fields: true
              precedence:
                type: integer
                description: The higher one wins among defaults, and is tried first among alternatives. It never overrides
                  a rule.
                minimum: -2147483648
                maximum: 2147483647
                default: 0
              enforcement:
                type: string
                description: enforce changes and denies pods. warn only returns warnings. audit only writes to the audit log
                  and metrics.
                enum:
                - enforce
                - warn
                - audit
                default: enforce
              message:
                type: string
                description: One line, such as where to ask for help, added to the policy's denials and warnings.
                maxLength: 512
              rules:
                type: object
                description: What pods may use, and what they get by default. A name, a label value or a taint value may contain
                  $(namespace) or $(namespace.labels.KEY).
                properties:
                  priorityClassNames:
                    type: object
                    description: Rules for spec.priorityClassName. A default replaces a globalDefault class that the pod did
                      not name. A pattern is a literal, or a prefix followed by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      required:
                        type: array
                        description: The pod must have a value that matches one of these patterns.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      default:
                        type: string
                        description: Set on a pod that leaves the value unset.
                        maxLength: 512
                    x-kubernetes-preserve-unknown-fields: true
                  priority:
                    type: object
                    description: Bounds on the pod's resolved priority, which is 0 without a class.
                    properties:
                      min:
                        type: integer
                        description: The lowest priority permitted.
                        minimum: -2147483648
                        maximum: 2147483647
                      max:
                        type: integer
                        description: The highest priority permitted.
                        minimum: -2147483648
                        maximum: 2147483647
                    x-kubernetes-preserve-unknown-fields: true
                  schedulerNames:
                    type: object
                    description: Rules for spec.schedulerName. A default replaces default-scheduler, and the name that GKE
                      writes for it. A pattern is a literal, or a prefix followed by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      required:
                        type: array
                        description: The pod must have a value that matches one of these patterns.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      default:
                        type: string
                        description: Set on a pod that leaves the value unset.
                        maxLength: 512
                    x-kubernetes-preserve-unknown-fields: true
                  queues:
                    type: object
                    description: Rules for the pod's label schedpolicy.dev/queue. Without nodeNames beside it, it also denies
                      spec.nodeName. A pattern is a literal, or a prefix followed by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      required:
                        type: array
                        description: The pod must have a value that matches one of these patterns.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      default:
                        type: string
                        description: Set on a pod that leaves the value unset.
                        maxLength: 512
                    x-kubernetes-preserve-unknown-fields: true
                  nodeNames:
                    type: object
                    description: Rules for the nodes that a pod names, in spec.nodeName or with matchFields. A pattern is
                      a literal, or a prefix followed by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  runtimeClassNames:
                    type: object
                    description: Rules for spec.runtimeClassName. A pattern is a literal, or a prefix followed by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      required:
                        type: array
                        description: The pod must have a value that matches one of these patterns.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  deviceClasses:
                    type: object
                    description: Rules for the DeviceClasses that ResourceClaims and their templates name. The policy can
                      then have no podSelector, resourceSelector or bindingMode any. A pattern is a literal, or a prefix followed
                      by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  tolerations:
                    type: object
                    description: Rules for the taints that a pod tolerates, however its tolerations are written.
                    properties:
                      required:
                        type: array
                        description: Each entry must describe at least one of the taints that the pod tolerates.
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The taint's key, or a prefix followed by *.
                              maxLength: 512
                            value:
                              type: string
                              description: The taint's value; omitted, any.
                              maxLength: 512
                            effect:
                              type: string
                              description: The taint's effect; omitted, any.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                          required:
                          - key
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      allowed:
                        type: array
                        description: Each of the taints that the pod tolerates must be described here or in required. [] allows
                          none.
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The taint's key, or a prefix followed by *.
                              maxLength: 512
                            value:
                              type: string
                              description: The taint's value; omitted, any.
                              maxLength: 512
                            effect:
                              type: string
                              description: The taint's effect; omitted, any.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                          required:
                          - key
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      denied:
                        type: array
                        description: None of the taints that the pod tolerates may be described here. This wins over allowed.
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The taint's key, or a prefix followed by *.
                              maxLength: 512
                            value:
                              type: string
                              description: The taint's value; omitted, any.
                              maxLength: 512
                            effect:
                              type: string
                              description: The taint's effect; omitted, any.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                          required:
                          - key
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      default:
                        type: array
                        description: Tolerations, added for each key that the pod has no toleration for.
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The taint's key; omitted, every key.
                              maxLength: 512
                            operator:
                              type: string
                              description: Equal (the default) compares the value; Exists takes any.
                              enum:
                              - Equal
                              - Exists
                            value:
                              type: string
                              description: The taint's value.
                              maxLength: 512
                            effect:
                              type: string
                              description: The taint's effect; omitted, every effect.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              - ''
                            tolerationSeconds:
                              type: integer
                              description: How long the pod stays on a node with this NoExecute taint.
                              minimum: -2147483648
                              maximum: 2147483647
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  nodes:
                    type: object
                    description: The nodes that pods run on. What a pod does not already ask for is added to its required
                      node affinity.
                    properties:
                      matchLabels:
                        type: object
                        description: Labels that must have these values.
                        additionalProperties:
                          type: string
                          maxLength: 512
                        maxProperties: 256
                      matchExpressions:
                        type: array
                        description: Requirements that must all hold.
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The label.
                              maxLength: 512
                            operator:
                              type: string
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            values:
                              type: array
                              description: The values to compare with; none for Exists and DoesNotExist.
                              items:
                                type: string
                                maxLength: 512
                              maxItems: 256
                          required:
                          - key
                          - operator
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  nodeSelectors:
                    type: object
                    description: The node labels that a pod may steer by, in nodeSelector and in node affinity.
                    properties:
                      required:
                        type: object
                        description: For each label, the pod must confine itself to these values. ["*"] is every value.
                        additionalProperties:
                          type: array
                          items:
                            type: string
                            maxLength: 512
                          maxItems: 256
                        maxProperties: 256
                      allowed:
                        type: object
                        description: All that a pod asks for must be listed here or in required. Keys may end in *. ["*"]
                          is every value.
                        additionalProperties:
                          type: array
                          items:
                            type: string
                            maxLength: 512
                          maxItems: 256
                        maxProperties: 256
                      denied:
                        type: object
                        description: A pod may ask for none of these. Keys may end in *. To keep pods off nodes, use the rule
                          nodes. ["*"] is every value.
                        additionalProperties:
                          type: array
                          items:
                            type: string
                            maxLength: 512
                          maxItems: 256
                        maxProperties: 256
                      default:
                        type: object
                        description: Put into nodeSelector when the pod's hard constraints do not mention the label.
                        additionalProperties:
                          type: string
                          maxLength: 512
                        maxProperties: 256
                    x-kubernetes-preserve-unknown-fields: true
                  nodeAffinities:
                    type: object
                    description: The forms of node affinity that a pod may use.
                    properties:
                      required:
                        type: array
                        description: Each entry must describe at least one of the pod's terms.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      allowed:
                        type: array
                        description: Each of the pod's terms must be described here or in required. [] allows none.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      denied:
                        type: array
                        description: None of the pod's terms may be described here. This wins over allowed.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      default:
                        type: array
                        description: Preferred terms, added to a pod that has no preferred term of this kind.
                        items:
                          type: object
                          properties:
                            weight:
                              type: integer
                              description: How much the preference counts, from 1 to 100.
                              minimum: 1
                              maximum: 100
                            preference:
                              type: object
                              description: The preferred nodes.
                              properties:
                                matchExpressions:
                                  type: array
                                  description: Requirements that must all hold.
                                  items:
                                    type: object
                                    properties:
                                      key:
                                        type: string
                                        description: The label.
                                        maxLength: 512
                                      operator:
                                        type: string
                                        description: How the label relates to the values.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        - Gt
                                        - Lt
                                      values:
                                        type: array
                                        description: The values to compare with; none for Exists and DoesNotExist.
                                        items:
                                          type: string
                                          maxLength: 512
                                        maxItems: 256
                                    required:
                                    - key
                                    - operator
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 256
                                matchFields:
                                  type: array
                                  description: Requirements on the node's name.
                                  items:
                                    type: object
                                    properties:
                                      key:
                                        type: string
                                        description: The node's field.
                                        enum:
                                        - metadata.name
                                      operator:
                                        type: string
                                        description: How the field relates to the value.
                                        enum:
                                        - In
                                        - NotIn
                                      values:
                                        type: array
                                        description: One node name.
                                        items:
                                          type: string
                                          maxLength: 512
                                        maxItems: 1
                                    required:
                                    - key
                                    - operator
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - weight
                          - preference
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  podAffinities:
                    type: object
                    description: The forms of pod affinity that a pod may use.
                    properties:
                      required:
                        type: array
                        description: Each entry must describe at least one of the pod's terms.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      allowed:
                        type: array
                        description: Each of the pod's terms must be described here or in required. [] allows none.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      denied:
                        type: array
                        description: None of the pod's terms may be described here. This wins over allowed.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      default:
                        type: array
                        description: Preferred terms, added to a pod that has no preferred term of this kind.
                        items:
                          type: object
                          properties:
                            weight:
                              type: integer
                              description: How much the preference counts, from 1 to 100.
                              minimum: 1
                              maximum: 100
                            podAffinityTerm:
                              type: object
                              description: The pods to be near to, or away from.
                              properties:
                                topologyKey:
                                  type: string
                                  description: The node label whose values are the domains.
                                  maxLength: 512
                                labelSelector:
                                  type: object
                                  description: The pods that count.
                                  properties:
                                    matchLabels:
                                      type: object
                                      description: Labels that must have these values.
                                      additionalProperties:
                                        type: string
                                        maxLength: 512
                                      maxProperties: 256
                                    matchExpressions:
                                      type: array
                                      description: Requirements that must all hold.
                                      items:
                                        type: object
                                        properties:
                                          key:
                                            type: string
                                            description: The label.
                                            maxLength: 512
                                          operator:
                                            type: string
                                            description: How the label relates to the values.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                          values:
                                            type: array
                                            description: The values to compare with; none for Exists and DoesNotExist.
                                            items:
                                              type: string
                                              maxLength: 512
                                            maxItems: 256
                                        required:
                                        - key
                                        - operator
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 256
                                  x-kubernetes-preserve-unknown-fields: true
                                matchLabelKeys:
                                  type: array
                                  description: Only pods that share this pod's values of these labels count. A pod with none
                                    of them gets no default.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                mismatchLabelKeys:
                                  type: array
                                  description: Only pods that differ from this pod in these labels count.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                namespaces:
                                  type: array
                                  description: The namespaces to look in; omitted, the pod's.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                namespaceSelector:
                                  type: object
                                  description: More namespaces to look in.
                                  properties:
                                    matchLabels:
                                      type: object
                                      description: Labels that must have these values.
                                      additionalProperties:
                                        type: string
                                        maxLength: 512
                                      maxProperties: 256
                                    matchExpressions:
                                      type: array
                                      description: Requirements that must all hold.
                                      items:
                                        type: object
                                        properties:
                                          key:
                                            type: string
                                            description: The label.
                                            maxLength: 512
                                          operator:
                                            type: string
                                            description: How the label relates to the values.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                          values:
                                            type: array
                                            description: The values to compare with; none for Exists and DoesNotExist.
                                            items:
                                              type: string
                                              maxLength: 512
                                            maxItems: 256
                                        required:
                                        - key
                                        - operator
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 256
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - topologyKey
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - weight
                          - podAffinityTerm
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  podAntiAffinities:
                    type: object
                    description: The forms of pod anti-affinity that a pod may use.
                    properties:
                      required:
                        type: array
                        description: Each entry must describe at least one of the pod's terms.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      allowed:
                        type: array
                        description: Each of the pod's terms must be described here or in required. [] allows none.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      denied:
                        type: array
                        description: None of the pod's terms may be described here. This wins over allowed.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      default:
                        type: array
                        description: Preferred terms, added to a pod that has no preferred term of this kind.
                        items:
                          type: object
                          properties:
                            weight:
                              type: integer
                              description: How much the preference counts, from 1 to 100.
                              minimum: 1
                              maximum: 100
                            podAffinityTerm:
                              type: object
                              description: The pods to be near to, or away from.
                              properties:
                                topologyKey:
                                  type: string
                                  description: The node label whose values are the domains.
                                  maxLength: 512
                                labelSelector:
                                  type: object
                                  description: The pods that count.
                                  properties:
                                    matchLabels:
                                      type: object
                                      description: Labels that must have these values.
                                      additionalProperties:
                                        type: string
                                        maxLength: 512
                                      maxProperties: 256
                                    matchExpressions:
                                      type: array
                                      description: Requirements that must all hold.
                                      items:
                                        type: object
                                        properties:
                                          key:
                                            type: string
                                            description: The label.
                                            maxLength: 512
                                          operator:
                                            type: string
                                            description: How the label relates to the values.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                          values:
                                            type: array
                                            description: The values to compare with; none for Exists and DoesNotExist.
                                            items:
                                              type: string
                                              maxLength: 512
                                            maxItems: 256
                                        required:
                                        - key
                                        - operator
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 256
                                  x-kubernetes-preserve-unknown-fields: true
                                matchLabelKeys:
                                  type: array
                                  description: Only pods that share this pod's values of these labels count. A pod with none
                                    of them gets no default.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                mismatchLabelKeys:
                                  type: array
                                  description: Only pods that differ from this pod in these labels count.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                namespaces:
                                  type: array
                                  description: The namespaces to look in; omitted, the pod's.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                namespaceSelector:
                                  type: object
                                  description: More namespaces to look in.
                                  properties:
                                    matchLabels:
                                      type: object
                                      description: Labels that must have these values.
                                      additionalProperties:
                                        type: string
                                        maxLength: 512
                                      maxProperties: 256
                                    matchExpressions:
                                      type: array
                                      description: Requirements that must all hold.
                                      items:
                                        type: object
                                        properties:
                                          key:
                                            type: string
                                            description: The label.
                                            maxLength: 512
                                          operator:
                                            type: string
                                            description: How the label relates to the values.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                          values:
                                            type: array
                                            description: The values to compare with; none for Exists and DoesNotExist.
                                            items:
                                              type: string
                                              maxLength: 512
                                            maxItems: 256
                                        required:
                                        - key
                                        - operator
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 256
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - topologyKey
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - weight
                          - podAffinityTerm
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  topologySpread:
                    type: object
                    description: The forms of topology spread constraint that a pod may use. DoNotSchedule is the type required.
                    properties:
                      required:
                        type: array
                        description: Each entry must describe at least one of the pod's terms.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      allowed:
                        type: array
                        description: Each of the pod's terms must be described here or in required. [] allows none.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      denied:
                        type: array
                        description: None of the pod's terms may be described here. This wins over allowed.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      default:
                        type: array
                        description: Constraints, added for each topologyKey that the pod lacks.
                        items:
                          type: object
                          properties:
                            topologyKey:
                              type: string
                              description: The node label whose values are the domains.
                              maxLength: 512
                            labelSelector:
                              type: object
                              description: The pods that count.
                              properties:
                                matchLabels:
                                  type: object
                                  description: Labels that must have these values.
                                  additionalProperties:
                                    type: string
                                    maxLength: 512
                                  maxProperties: 256
                                matchExpressions:
                                  type: array
                                  description: Requirements that must all hold.
                                  items:
                                    type: object
                                    properties:
                                      key:
                                        type: string
                                        description: The label.
                                        maxLength: 512
                                      operator:
                                        type: string
                                        description: How the label relates to the values.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                      values:
                                        type: array
                                        description: The values to compare with; none for Exists and DoesNotExist.
                                        items:
                                          type: string
                                          maxLength: 512
                                        maxItems: 256
                                    required:
                                    - key
                                    - operator
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                            matchLabelKeys:
                              type: array
                              description: Only pods that share this pod's values of these labels count. A pod with none of
                                them gets no default.
                              items:
                                type: string
                                maxLength: 512
                              maxItems: 256
                            maxSkew:
                              type: integer
                              description: The largest difference in pods between two domains.
                              minimum: 1
                              maximum: 2147483647
                            whenUnsatisfiable:
                              type: string
                              description: Whether the constraint is hard or soft.
                              enum:
                              - DoNotSchedule
                              - ScheduleAnyway
                            minDomains:
                              type: integer
                              description: With fewer domains than this, the emptiest one counts as holding no pods.
                              minimum: 1
                              maximum: 2147483647
                            nodeAffinityPolicy:
                              type: string
                              description: Whether the pod's node affinity limits the domains.
                              enum:
                              - Honor
                              - Ignore
                            nodeTaintsPolicy:
                              type: string
                              description: Whether untolerated taints limit the domains.
                              enum:
                              - Honor
                              - Ignore
                          required:
                          - topologyKey
                          - maxSkew
                          - whenUnsatisfiable
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                  activeDeadlineSeconds:
                    type: object
                    description: 'How long a pod may run. Select batch pods for it: a Deployment''s template cannot have the
                      field.'
                    properties:
                      max:
                        type: integer
                        description: The longest deadline permitted. A pod with none is past it.
                        minimum: 1
                        maximum: 2147483647
                      default:
                        type: integer
                        description: Set on a pod that has no deadline.
                        minimum: 1
                        maximum: 2147483647
                    x-kubernetes-preserve-unknown-fields: true
                  terminationGracePeriodSeconds:
                    type: object
                    description: How long a pod may take to stop.
                    properties:
                      max:
                        type: integer
                        description: The longest grace period permitted. Up to 30 is always allowed.
                        minimum: 0
                        maximum: 2147483647
                    x-kubernetes-preserve-unknown-fields: true
                  tolerationSeconds:
                    type: object
                    description: How long a pod may stay on a node that is not-ready or unreachable.
                    properties:
                      max:
                        type: integer
                        description: The longest stay permitted. For ever is past it; up to 300 is always allowed.
                        minimum: 0
                        maximum: 2147483647
                    x-kubernetes-preserve-unknown-fields: true
                  evictionBlockers:
                    type: object
                    description: 'Rules for what keeps a pod from being evicted. Patterns match these names: karpenter.sh/do-not-disrupt,
                      karpenter.sh/do-not-evict, cluster-autoscaler.kubernetes.io/safe-to-evict, descheduler.alpha.kubernetes.io/prefer-no-eviction,
                      PodDisruptionBudget.'
                    properties:
                      allowed:
                        type: array
                        description: Each blocker must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: No blocker may match one of these. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            description: What the controller has observed.
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status describes.
              boundNamespaces:
                type: integer
                description: How many existing namespaces the policy binds.
              violations:
                type: integer
                description: How many workloads break the policy, enforced or not.
              conditions:
                type: array
                description: 'Ready: the policy is valid and in force. Conflicted: it clashes with other policies or the cluster.
                  SafeToEnforce: enforcing this warn or audit policy would break no workload.'
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      type: string
                      description: What the condition is about.
                    status:
                      type: string
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      type: string
                      description: The cause, as one word for programs.
                    message:
                      type: string
                      description: The cause, for people.
                    observedGeneration:
                      type: integer
                      description: The generation that was observed.
                    lastTransitionTime:
                      type: string
                      format: date-time
                      description: When status changed.
        required:
        - spec
        x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulingpolicyexceptions.schedpolicy.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: schedpolicy.dev
  scope: Cluster
  names:
    kind: SchedulingPolicyException
    plural: schedulingpolicyexceptions
    singular: schedulingpolicyexception
    shortNames:
    - spolex
    categories:
    - schedpolicy
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Policy
      type: string
      jsonPath: .spec.policy
    - name: Namespaces
      type: string
      jsonPath: .spec.namespaces
    - name: State
      type: string
      jsonPath: .status.state
    - name: Expires
      type: string
      jsonPath: .spec.expires
    - name: Conflicted
      type: string
      jsonPath: .status.conditions[?(@.type=="Conflicted")].status
    - name: Reason
      type: string
      jsonPath: .spec.reason
      priority: 1
    - name: Conflict
      type: string
      jsonPath: .status.conditions[?(@.type=="Conflicted")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Replaces or lifts some rules of one SchedulingPolicy, for some of its pods, until it expires.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: Which policy is changed, for which pods, how, and until when.
            properties:
              policy:
                type: string
                description: The name of the SchedulingPolicy.
                maxLength: 512
              namespaces:
                type: array
                description: 'The namespaces in which it applies: names, or prefixes followed by *.'
                items:
                  type: string
                  maxLength: 512
                maxItems: 5000
              podSelector:
                type: object
                description: The pods that it applies to; omitted, all. A pod's author chooses its labels, so this is no boundary.
                properties:
                  matchLabels:
                    type: object
                    description: Labels that must have these values.
                    additionalProperties:
                      type: string
                      maxLength: 512
                    maxProperties: 256
                  matchExpressions:
                    type: array
                    description: Requirements that must all hold.
                    items:
                      type: object
                      properties:
                        key:
                          type: string
                          description: The label.
                          maxLength: 512
                        operator:
                          type: string
                          description: How the label relates to the values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          type: array
                          description: The values to compare with; none for Exists and DoesNotExist.
                          items:
                            type: string
                            maxLength: 512
                          maxItems: 256
                      required:
                      - key
                      - operator
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 256
                x-kubernetes-preserve-unknown-fields: true
              rules:
                type: object
                description: Each takes the place of the policy's rule of that name, defaults included, or is added to its
                  rules.
                properties:
                  priorityClassNames:
                    type: object
                    description: Rules for spec.priorityClassName. A default replaces a globalDefault class that the pod did
                      not name. A pattern is a literal, or a prefix followed by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      required:
                        type: array
                        description: The pod must have a value that matches one of these patterns.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      default:
                        type: string
                        description: Set on a pod that leaves the value unset.
                        maxLength: 512
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  priority:
                    type: object
                    description: Bounds on the pod's resolved priority, which is 0 without a class.
                    properties:
                      min:
                        type: integer
                        description: The lowest priority permitted.
                        minimum: -2147483648
                        maximum: 2147483647
                      max:
                        type: integer
                        description: The highest priority permitted.
                        minimum: -2147483648
                        maximum: 2147483647
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  schedulerNames:
                    type: object
                    description: Rules for spec.schedulerName. A default replaces default-scheduler, and the name that GKE
                      writes for it. A pattern is a literal, or a prefix followed by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      required:
                        type: array
                        description: The pod must have a value that matches one of these patterns.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      default:
                        type: string
                        description: Set on a pod that leaves the value unset.
                        maxLength: 512
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  queues:
                    type: object
                    description: Rules for the pod's label schedpolicy.dev/queue. Without nodeNames beside it, it also denies
                      spec.nodeName. A pattern is a literal, or a prefix followed by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      required:
                        type: array
                        description: The pod must have a value that matches one of these patterns.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      default:
                        type: string
                        description: Set on a pod that leaves the value unset.
                        maxLength: 512
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  nodeNames:
                    type: object
                    description: Rules for the nodes that a pod names, in spec.nodeName or with matchFields. A pattern is
                      a literal, or a prefix followed by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  runtimeClassNames:
                    type: object
                    description: Rules for spec.runtimeClassName. A pattern is a literal, or a prefix followed by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      required:
                        type: array
                        description: The pod must have a value that matches one of these patterns.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  deviceClasses:
                    type: object
                    description: Rules for the DeviceClasses that ResourceClaims and their templates name. The policy can
                      then have no podSelector, resourceSelector or bindingMode any. A pattern is a literal, or a prefix followed
                      by *.
                    properties:
                      allowed:
                        type: array
                        description: If the pod has a value, it must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: The pod's value must match none of these patterns. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  tolerations:
                    type: object
                    description: Rules for the taints that a pod tolerates, however its tolerations are written.
                    properties:
                      required:
                        type: array
                        description: Each entry must describe at least one of the taints that the pod tolerates.
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The taint's key, or a prefix followed by *.
                              maxLength: 512
                            value:
                              type: string
                              description: The taint's value; omitted, any.
                              maxLength: 512
                            effect:
                              type: string
                              description: The taint's effect; omitted, any.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                          required:
                          - key
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      allowed:
                        type: array
                        description: Each of the taints that the pod tolerates must be described here or in required. [] allows
                          none.
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The taint's key, or a prefix followed by *.
                              maxLength: 512
                            value:
                              type: string
                              description: The taint's value; omitted, any.
                              maxLength: 512
                            effect:
                              type: string
                              description: The taint's effect; omitted, any.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                          required:
                          - key
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      denied:
                        type: array
                        description: None of the taints that the pod tolerates may be described here. This wins over allowed.
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The taint's key, or a prefix followed by *.
                              maxLength: 512
                            value:
                              type: string
                              description: The taint's value; omitted, any.
                              maxLength: 512
                            effect:
                              type: string
                              description: The taint's effect; omitted, any.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                          required:
                          - key
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      default:
                        type: array
                        description: Tolerations, added for each key that the pod has no toleration for.
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The taint's key; omitted, every key.
                              maxLength: 512
                            operator:
                              type: string
                              description: Equal (the default) compares the value; Exists takes any.
                              enum:
                              - Equal
                              - Exists
                            value:
                              type: string
                              description: The taint's value.
                              maxLength: 512
                            effect:
                              type: string
                              description: The taint's effect; omitted, every effect.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              - ''
                            tolerationSeconds:
                              type: integer
                              description: How long the pod stays on a node with this NoExecute taint.
                              minimum: -2147483648
                              maximum: 2147483647
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  nodes:
                    type: object
                    description: The nodes that pods run on. What a pod does not already ask for is added to its required
                      node affinity.
                    properties:
                      matchLabels:
                        type: object
                        description: Labels that must have these values.
                        additionalProperties:
                          type: string
                          maxLength: 512
                        maxProperties: 256
                      matchExpressions:
                        type: array
                        description: Requirements that must all hold.
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                              description: The label.
                              maxLength: 512
                            operator:
                              type: string
                              description: How the label relates to the values.
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            values:
                              type: array
                              description: The values to compare with; none for Exists and DoesNotExist.
                              items:
                                type: string
                                maxLength: 512
                              maxItems: 256
                          required:
                          - key
                          - operator
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  nodeSelectors:
                    type: object
                    description: The node labels that a pod may steer by, in nodeSelector and in node affinity.
                    properties:
                      required:
                        type: object
                        description: For each label, the pod must confine itself to these values. ["*"] is every value.
                        additionalProperties:
                          type: array
                          items:
                            type: string
                            maxLength: 512
                          maxItems: 256
                        maxProperties: 256
                      allowed:
                        type: object
                        description: All that a pod asks for must be listed here or in required. Keys may end in *. ["*"]
                          is every value.
                        additionalProperties:
                          type: array
                          items:
                            type: string
                            maxLength: 512
                          maxItems: 256
                        maxProperties: 256
                      denied:
                        type: object
                        description: A pod may ask for none of these. Keys may end in *. To keep pods off nodes, use the rule
                          nodes. ["*"] is every value.
                        additionalProperties:
                          type: array
                          items:
                            type: string
                            maxLength: 512
                          maxItems: 256
                        maxProperties: 256
                      default:
                        type: object
                        description: Put into nodeSelector when the pod's hard constraints do not mention the label.
                        additionalProperties:
                          type: string
                          maxLength: 512
                        maxProperties: 256
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  nodeAffinities:
                    type: object
                    description: The forms of node affinity that a pod may use.
                    properties:
                      required:
                        type: array
                        description: Each entry must describe at least one of the pod's terms.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      allowed:
                        type: array
                        description: Each of the pod's terms must be described here or in required. [] allows none.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      denied:
                        type: array
                        description: None of the pod's terms may be described here. This wins over allowed.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      default:
                        type: array
                        description: Preferred terms, added to a pod that has no preferred term of this kind.
                        items:
                          type: object
                          properties:
                            weight:
                              type: integer
                              description: How much the preference counts, from 1 to 100.
                              minimum: 1
                              maximum: 100
                            preference:
                              type: object
                              description: The preferred nodes.
                              properties:
                                matchExpressions:
                                  type: array
                                  description: Requirements that must all hold.
                                  items:
                                    type: object
                                    properties:
                                      key:
                                        type: string
                                        description: The label.
                                        maxLength: 512
                                      operator:
                                        type: string
                                        description: How the label relates to the values.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                        - Gt
                                        - Lt
                                      values:
                                        type: array
                                        description: The values to compare with; none for Exists and DoesNotExist.
                                        items:
                                          type: string
                                          maxLength: 512
                                        maxItems: 256
                                    required:
                                    - key
                                    - operator
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 256
                                matchFields:
                                  type: array
                                  description: Requirements on the node's name.
                                  items:
                                    type: object
                                    properties:
                                      key:
                                        type: string
                                        description: The node's field.
                                        enum:
                                        - metadata.name
                                      operator:
                                        type: string
                                        description: How the field relates to the value.
                                        enum:
                                        - In
                                        - NotIn
                                      values:
                                        type: array
                                        description: One node name.
                                        items:
                                          type: string
                                          maxLength: 512
                                        maxItems: 1
                                    required:
                                    - key
                                    - operator
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - weight
                          - preference
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  podAffinities:
                    type: object
                    description: The forms of pod affinity that a pod may use.
                    properties:
                      required:
                        type: array
                        description: Each entry must describe at least one of the pod's terms.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      allowed:
                        type: array
                        description: Each of the pod's terms must be described here or in required. [] allows none.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      denied:
                        type: array
                        description: None of the pod's terms may be described here. This wins over allowed.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      default:
                        type: array
                        description: Preferred terms, added to a pod that has no preferred term of this kind.
                        items:
                          type: object
                          properties:
                            weight:
                              type: integer
                              description: How much the preference counts, from 1 to 100.
                              minimum: 1
                              maximum: 100
                            podAffinityTerm:
                              type: object
                              description: The pods to be near to, or away from.
                              properties:
                                topologyKey:
                                  type: string
                                  description: The node label whose values are the domains.
                                  maxLength: 512
                                labelSelector:
                                  type: object
                                  description: The pods that count.
                                  properties:
                                    matchLabels:
                                      type: object
                                      description: Labels that must have these values.
                                      additionalProperties:
                                        type: string
                                        maxLength: 512
                                      maxProperties: 256
                                    matchExpressions:
                                      type: array
                                      description: Requirements that must all hold.
                                      items:
                                        type: object
                                        properties:
                                          key:
                                            type: string
                                            description: The label.
                                            maxLength: 512
                                          operator:
                                            type: string
                                            description: How the label relates to the values.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                          values:
                                            type: array
                                            description: The values to compare with; none for Exists and DoesNotExist.
                                            items:
                                              type: string
                                              maxLength: 512
                                            maxItems: 256
                                        required:
                                        - key
                                        - operator
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 256
                                  x-kubernetes-preserve-unknown-fields: true
                                matchLabelKeys:
                                  type: array
                                  description: Only pods that share this pod's values of these labels count. A pod with none
                                    of them gets no default.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                mismatchLabelKeys:
                                  type: array
                                  description: Only pods that differ from this pod in these labels count.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                namespaces:
                                  type: array
                                  description: The namespaces to look in; omitted, the pod's.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                namespaceSelector:
                                  type: object
                                  description: More namespaces to look in.
                                  properties:
                                    matchLabels:
                                      type: object
                                      description: Labels that must have these values.
                                      additionalProperties:
                                        type: string
                                        maxLength: 512
                                      maxProperties: 256
                                    matchExpressions:
                                      type: array
                                      description: Requirements that must all hold.
                                      items:
                                        type: object
                                        properties:
                                          key:
                                            type: string
                                            description: The label.
                                            maxLength: 512
                                          operator:
                                            type: string
                                            description: How the label relates to the values.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                          values:
                                            type: array
                                            description: The values to compare with; none for Exists and DoesNotExist.
                                            items:
                                              type: string
                                              maxLength: 512
                                            maxItems: 256
                                        required:
                                        - key
                                        - operator
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 256
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - topologyKey
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - weight
                          - podAffinityTerm
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  podAntiAffinities:
                    type: object
                    description: The forms of pod anti-affinity that a pod may use.
                    properties:
                      required:
                        type: array
                        description: Each entry must describe at least one of the pod's terms.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      allowed:
                        type: array
                        description: Each of the pod's terms must be described here or in required. [] allows none.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      denied:
                        type: array
                        description: None of the pod's terms may be described here. This wins over allowed.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                            crossNamespace:
                              type: boolean
                              description: Whether the term looks at pods in other namespaces; omitted, either.
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      default:
                        type: array
                        description: Preferred terms, added to a pod that has no preferred term of this kind.
                        items:
                          type: object
                          properties:
                            weight:
                              type: integer
                              description: How much the preference counts, from 1 to 100.
                              minimum: 1
                              maximum: 100
                            podAffinityTerm:
                              type: object
                              description: The pods to be near to, or away from.
                              properties:
                                topologyKey:
                                  type: string
                                  description: The node label whose values are the domains.
                                  maxLength: 512
                                labelSelector:
                                  type: object
                                  description: The pods that count.
                                  properties:
                                    matchLabels:
                                      type: object
                                      description: Labels that must have these values.
                                      additionalProperties:
                                        type: string
                                        maxLength: 512
                                      maxProperties: 256
                                    matchExpressions:
                                      type: array
                                      description: Requirements that must all hold.
                                      items:
                                        type: object
                                        properties:
                                          key:
                                            type: string
                                            description: The label.
                                            maxLength: 512
                                          operator:
                                            type: string
                                            description: How the label relates to the values.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                          values:
                                            type: array
                                            description: The values to compare with; none for Exists and DoesNotExist.
                                            items:
                                              type: string
                                              maxLength: 512
                                            maxItems: 256
                                        required:
                                        - key
                                        - operator
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 256
                                  x-kubernetes-preserve-unknown-fields: true
                                matchLabelKeys:
                                  type: array
                                  description: Only pods that share this pod's values of these labels count. A pod with none
                                    of them gets no default.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                mismatchLabelKeys:
                                  type: array
                                  description: Only pods that differ from this pod in these labels count.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                namespaces:
                                  type: array
                                  description: The namespaces to look in; omitted, the pod's.
                                  items:
                                    type: string
                                    maxLength: 512
                                  maxItems: 256
                                namespaceSelector:
                                  type: object
                                  description: More namespaces to look in.
                                  properties:
                                    matchLabels:
                                      type: object
                                      description: Labels that must have these values.
                                      additionalProperties:
                                        type: string
                                        maxLength: 512
                                      maxProperties: 256
                                    matchExpressions:
                                      type: array
                                      description: Requirements that must all hold.
                                      items:
                                        type: object
                                        properties:
                                          key:
                                            type: string
                                            description: The label.
                                            maxLength: 512
                                          operator:
                                            type: string
                                            description: How the label relates to the values.
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                          values:
                                            type: array
                                            description: The values to compare with; none for Exists and DoesNotExist.
                                            items:
                                              type: string
                                              maxLength: 512
                                            maxItems: 256
                                        required:
                                        - key
                                        - operator
                                        x-kubernetes-preserve-unknown-fields: true
                                      maxItems: 256
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - topologyKey
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - weight
                          - podAffinityTerm
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  topologySpread:
                    type: object
                    description: The forms of topology spread constraint that a pod may use. DoNotSchedule is the type required.
                    properties:
                      required:
                        type: array
                        description: Each entry must describe at least one of the pod's terms.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      allowed:
                        type: array
                        description: Each of the pod's terms must be described here or in required. [] allows none.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      denied:
                        type: array
                        description: None of the pod's terms may be described here. This wins over allowed.
                        items:
                          type: object
                          properties:
                            type:
                              type: string
                              description: required is a hard term, preferred a soft one; omitted, either.
                              enum:
                              - required
                              - preferred
                            topologyKey:
                              type: string
                              description: The term's topologyKey, or a prefix followed by *; omitted, any.
                              maxLength: 512
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                      default:
                        type: array
                        description: Constraints, added for each topologyKey that the pod lacks.
                        items:
                          type: object
                          properties:
                            topologyKey:
                              type: string
                              description: The node label whose values are the domains.
                              maxLength: 512
                            labelSelector:
                              type: object
                              description: The pods that count.
                              properties:
                                matchLabels:
                                  type: object
                                  description: Labels that must have these values.
                                  additionalProperties:
                                    type: string
                                    maxLength: 512
                                  maxProperties: 256
                                matchExpressions:
                                  type: array
                                  description: Requirements that must all hold.
                                  items:
                                    type: object
                                    properties:
                                      key:
                                        type: string
                                        description: The label.
                                        maxLength: 512
                                      operator:
                                        type: string
                                        description: How the label relates to the values.
                                        enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                      values:
                                        type: array
                                        description: The values to compare with; none for Exists and DoesNotExist.
                                        items:
                                          type: string
                                          maxLength: 512
                                        maxItems: 256
                                    required:
                                    - key
                                    - operator
                                    x-kubernetes-preserve-unknown-fields: true
                                  maxItems: 256
                              x-kubernetes-preserve-unknown-fields: true
                            matchLabelKeys:
                              type: array
                              description: Only pods that share this pod's values of these labels count. A pod with none of
                                them gets no default.
                              items:
                                type: string
                                maxLength: 512
                              maxItems: 256
                            maxSkew:
                              type: integer
                              description: The largest difference in pods between two domains.
                              minimum: 1
                              maximum: 2147483647
                            whenUnsatisfiable:
                              type: string
                              description: Whether the constraint is hard or soft.
                              enum:
                              - DoNotSchedule
                              - ScheduleAnyway
                            minDomains:
                              type: integer
                              description: With fewer domains than this, the emptiest one counts as holding no pods.
                              minimum: 1
                              maximum: 2147483647
                            nodeAffinityPolicy:
                              type: string
                              description: Whether the pod's node affinity limits the domains.
                              enum:
                              - Honor
                              - Ignore
                            nodeTaintsPolicy:
                              type: string
                              description: Whether untolerated taints limit the domains.
                              enum:
                              - Honor
                              - Ignore
                          required:
                          - topologyKey
                          - maxSkew
                          - whenUnsatisfiable
                          x-kubernetes-preserve-unknown-fields: true
                        maxItems: 256
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  activeDeadlineSeconds:
                    type: object
                    description: 'How long a pod may run. Select batch pods for it: a Deployment''s template cannot have the
                      field.'
                    properties:
                      max:
                        type: integer
                        description: The longest deadline permitted. A pod with none is past it.
                        minimum: 1
                        maximum: 2147483647
                      default:
                        type: integer
                        description: Set on a pod that has no deadline.
                        minimum: 1
                        maximum: 2147483647
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  terminationGracePeriodSeconds:
                    type: object
                    description: How long a pod may take to stop.
                    properties:
                      max:
                        type: integer
                        description: The longest grace period permitted. Up to 30 is always allowed.
                        minimum: 0
                        maximum: 2147483647
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  tolerationSeconds:
                    type: object
                    description: How long a pod may stay on a node that is not-ready or unreachable.
                    properties:
                      max:
                        type: integer
                        description: The longest stay permitted. For ever is past it; up to 300 is always allowed.
                        minimum: 0
                        maximum: 2147483647
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                  evictionBlockers:
                    type: object
                    description: 'Rules for what keeps a pod from being evicted. Patterns match these names: karpenter.sh/do-not-disrupt,
                      karpenter.sh/do-not-evict, cluster-autoscaler.kubernetes.io/safe-to-evict, descheduler.alpha.kubernetes.io/prefer-no-eviction,
                      PodDisruptionBudget.'
                    properties:
                      allowed:
                        type: array
                        description: Each blocker must match one of these patterns. [] allows none.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                      denied:
                        type: array
                        description: No blocker may match one of these. This wins over allowed.
                        items:
                          type: string
                          maxLength: 512
                        maxItems: 256
                    nullable: true
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-preserve-unknown-fields: true
              lifted:
                type: array
                description: The policy's rules that are dropped.
                items:
                  type: string
                  enum:
                  - priorityClassNames
                  - priority
                  - schedulerNames
                  - queues
                  - nodeNames
                  - runtimeClassNames
                  - deviceClasses
                  - tolerations
                  - nodes
                  - nodeSelectors
                  - nodeAffinities
                  - podAffinities
                  - podAntiAffinities
                  - topologySpread
                  - activeDeadlineSeconds
                  - terminationGracePeriodSeconds
                  - tolerationSeconds
                  - evictionBlockers
                maxItems: 256
              expires:
                type: string
                description: From this time on, such as 2027-01-31T00:00:00Z, it has no effect; omitted, never.
                maxLength: 512
              reason:
                type: string
                description: Why it was granted, in one line.
                maxLength: 512
            required:
            - policy
            - namespaces
            - reason
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            description: What the controller has observed.
            properties:
              observedGeneration:
                type: integer
                description: The generation that this status describes.
              state:
                type: string
                description: Active, Expired, PolicyNotFound or Invalid.
              conditions:
                type: array
                description: 'Ready: the exception is valid. Active: it is in effect. Conflicted: it clashes with another
                  exception, or leaves rules that no pod can satisfy.'
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      type: string
                      description: What the condition is about.
                    status:
                      type: string
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      type: string
                      description: The cause, as one word for programs.
                    message:
                      type: string
                      description: The cause, for people.
                    observedGeneration:
                      type: integer
                      description: The generation that was observed.
                    lastTransitionTime:
                      type: string
                      format: date-time
                      description: When status changed.
        required:
        - spec
        x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulingqueues.schedpolicy.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: schedpolicy.dev
  scope: Cluster
  names:
    kind: SchedulingQueue
    plural: schedulingqueues
    singular: schedulingqueue
    shortNames:
    - squeue
    categories:
    - schedpolicy
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Parent
      type: string
      jsonPath: .spec.parent
    - name: Offset
      type: integer
      jsonPath: .spec.priority.offset
    - name: Fence
      type: boolean
      jsonPath: .spec.priority.fence
    - name: Priority
      type: integer
      jsonPath: .status.priority
    - name: Pending
      type: integer
      jsonPath: .status.pendingPods
    - name: Usage
      type: string
      jsonPath: .status.usage
    - name: Guaranteed
      type: string
      jsonPath: .spec.resources.guaranteed
      priority: 1
    - name: Max
      type: string
      jsonPath: .spec.resources.max
      priority: 1
    - name: Borrowed
      type: string
      jsonPath: .status.borrowed
      priority: 1
    - name: Reserved For
      type: string
      jsonPath: .status.reservation.for
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: A queue of the schedpolicy scheduler. A pod joins it with the label schedpolicy.dev/queue.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: The queue's place in the tree, its priority and its share.
            properties:
              parent:
                type: string
                description: The queue that this one belongs to; omitted, root.
                maxLength: 512
              priority:
                type: object
                description: How the queue's priority follows from that of its pending pods.
                properties:
                  offset:
                    type: integer
                    description: Added to the highest priority inside the queue.
                    minimum: -2147483648
                    maximum: 2147483647
                  fence:
                    type: boolean
                    description: 'Show only the offset outside: priorities inside order nothing but the queue''s work.'
                x-kubernetes-preserve-unknown-fields: true
              ordering:
                type: string
                description: 'What breaks ties in priority: fifo takes the oldest application, fair the least served. Omitted,
                  fifo, and for root, fair.'
                enum:
                - fifo
                - fair
              weight:
                type: integer
                description: In a fair parent, its part of the spare room against its siblings'. Omitted, 1.
                minimum: 1
                maximum: 2147483647
              usageHalfLife:
                type: string
                description: In a fair queue, spare room goes to the child that has borrowed least over time, and what it
                  borrowed counts half after this long, such as 168h. Omitted, only what each borrows now counts.
                maxLength: 512
              sharing:
                type: string
                description: With quota, queues lend idle room to anyone, and take their guarantees back whatever the borrower's
                  priority, size or disruption budget. With priority, only a pod's priority evicts. Omitted, the parent's,
                  or else quota once any queue has a guarantee. Pods in no queue go by priority unless root says quota.
                enum:
                - priority
                - quota
              gangs:
                type: string
                description: With auto, the pods of an indexed Job, a JobSet, a Kubeflow job, a RayCluster or a LeaderWorkerSet
                  form a gang without being labelled as one. Omitted, the parent's, or else explicit.
                enum:
                - explicit
                - auto
              minRuntime:
                type: string
                description: How long a pod is bound before it may be preempted, such as 10m. Omitted, the parent's, or else
                  0.
                maxLength: 512
              reserveAfter:
                type: string
                description: After this wait, such as 5m, a pod or gang keeps its place in its queue's guarantee, and room
                  is saved up for one of them. It holds for the queues below that do not set their own. Omitted, never.
                maxLength: 512
              resources:
                type: object
                description: What the queue and its descendants may use together.
                properties:
                  guaranteed:
                    type: object
                    description: Usage that other queues cannot preempt, and that this queue may take back.
                    additionalProperties:
                      description: A quantity, such as 250m, 2 or 4Gi.
                      x-kubernetes-preserve-unknown-fields: true
                    maxProperties: 256
                  max:
                    type: object
                    description: Usage that is never exceeded.
                    additionalProperties:
                      description: A quantity, such as 250m, 2 or 4Gi.
                      x-kubernetes-preserve-unknown-fields: true
                    maxProperties: 256
                x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            description: What the scheduler has observed.
            properties:
              priority:
                type: integer
                description: The priority that the queue shows to its siblings.
              pendingPods:
                type: integer
                description: Pods that wait in the queue and its descendants.
              usage:
                type: object
                description: What the placed pods of the queue and its descendants request.
                additionalProperties:
                  type: string
              borrowed:
                type: object
                description: Under quota sharing, the part of the usage that the queue's guarantee does not cover.
                additionalProperties:
                  type: string
              resourceHours:
                type: object
                description: What the queue and its descendants have used so far, times the hours for which they did. CPU
                  is in cores, and memory and storage in GiB.
                additionalProperties:
                  type: string
              borrowedHours:
                type: object
                description: Likewise what it has borrowed, decayed by its parent's usageHalfLife.
                additionalProperties:
                  type: string
              countedAt:
                type: string
                format: date-time
                description: The time of those two figures.
              reservation:
                type: object
                description: The pod or gang for which room is being saved up.
                properties:
                  for:
                    type: string
                    description: Such as pod team-a/train, or gang team-a/train.
                  expectedStart:
                    type: string
                    format: date-time
                    description: If deadlines tell it.
                  nodes:
                    type: array
                    description: Where the room is, so that the next leader saves it up there too.
                    maxItems: 1000
                    items:
                      type: string
                      maxLength: 253
              warnings:
                type: array
                description: Guarantees past what the nodes have, and resources that no node offers.
                items:
                  type: string
              conditions:
                type: array
                description: The latest observations, one for each type.
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      type: string
                      description: What the condition is about.
                    status:
                      type: string
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      type: string
                      description: The cause, as one word for programs.
                    message:
                      type: string
                      description: The cause, for people.
                    observedGeneration:
                      type: integer
                      description: The generation that was observed.
                    lastTransitionTime:
                      type: string
                      format: date-time
                      description: When status changed.
        x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulingsummaries.schedpolicy.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: schedpolicy.dev
  scope: Namespaced
  names:
    kind: SchedulingSummary
    plural: schedulingsummaries
    singular: schedulingsummary
    shortNames:
    - ssum
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Exempt
      type: boolean
      jsonPath: .spec.exempt
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: The controller's copy of what binds a namespace, from which its developers run explain and audit.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            description: What decides the admission of this namespace's pods, besides its own policies.
            properties:
              exempt:
                type: boolean
                description: Whether the webhook never sees this namespace's pods.
              policies:
                type: array
                description: The SchedulingPolicies that bind it, without the fields that choose namespaces.
                items:
                  type: object
                  properties: {}
                  x-kubernetes-preserve-unknown-fields: true
              exceptions:
                type: array
                description: The exceptions that are in effect in it, without their namespaces and reasons.
                items:
                  type: object
                  properties: {}
                  x-kubernetes-preserve-unknown-fields: true
              priorityClasses:
                type: array
                description: The PriorityClasses that its pods may name, or that its policies mention.
                items:
                  type: object
                  properties: {}
                  x-kubernetes-preserve-unknown-fields: true
              platformTolerations:
                type: array
                description: The tolerations that the platform adds, which no rule judges.
                items:
                  type: object
                  properties: {}
                  x-kubernetes-preserve-unknown-fields: true
              nodes:
                type: array
                description: The nodes that decide whether a pod meets a nodes rule, with the labels that it reads.
                items:
                  type: object
                  properties: {}
                  x-kubernetes-preserve-unknown-fields: true
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            description: How this namespace's pods stand in their queues.
            properties:
              at:
                type: string
                format: date-time
                description: When this was worked out.
              queues:
                type: array
                description: The figures of the queues that its pods are in.
                items:
                  type: object
                  properties: {}
                  x-kubernetes-preserve-unknown-fields: true
              waiting:
                type: array
                description: Its workloads with pending pods, each with its place in line and its forecast.
                items:
                  type: object
                  properties: {}
                  x-kubernetes-preserve-unknown-fields: true
              notes:
                type: array
                description: What was left out, and why.
                items:
                  type: string
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        x-kubernetes-preserve-unknown-fields: true
