apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Cluster
  names:
    kind: Queue
    listKind: QueueList
    plural: queues
    singular: queue
    shortNames: [q, queue-v1beta1]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parent}
        - {name: Weight, type: integer, jsonPath: .spec.weight}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Pending, type: integer, jsonPath: .status.pending}
        - {name: Inqueue, type: integer, jsonPath: .status.inqueue}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: A team's place in the tree of queues, and its share of the cluster.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              # A field that Berth lacks must reach it, to hold the jobs rather than be ignored.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                parent:
                  description: The Queue above this one. Left out, it is root.
                  type: string
                weight:
                  description: Its part of what it and its siblings contend for.
                  type: integer
                  format: int32
                  default: 1
                  minimum: 1
                  maximum: 65535
                deserved:
                  description: Lent while it is idle, and taken back by eviction.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$'
                guarantee:
                  type: object
                  properties:
                    resource:
                      description: Never lent.
                      type: object
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        pattern: '^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$'
                capability:
                  description: The most that it and the queues under it may use.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$'
                reclaimable:
                  description: False shields its pods from other queues' reclaim.
                  type: boolean
                priority:
                  description: A higher one is served first and reclaimed from last.
                  type: integer
                  format: int32
                  minimum: 0
                dequeueStrategy:
                  description: Accepted, and not read.
                  type: string
                  enum: [fifo, traverse]
                  default: traverse
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                state:
                  description: Open, Closing or Closed. Only an open queue takes new jobs.
                  type: string
                allocated:
                  description: What its placed pods, and those of the queues under it, request.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$'
                pending: {description: PodGroups in phase Pending., type: integer, format: int32}
                inqueue: {description: PodGroups in phase Inqueue., type: integer, format: int32}
                running: {description: PodGroups in phase Running., type: integer, format: int32}
                completed: {description: PodGroups in phase Completed., type: integer, format: int32}
                unknown: {description: PodGroups in phase Unknown., type: integer, format: int32}
