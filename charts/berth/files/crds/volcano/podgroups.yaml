apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    shortNames: [pg, podgroup-v1beta1]
  versions:
    # As in Volcano, there is no status subresource.
    - name: v1beta1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Status, type: string, jsonPath: .status.phase}
        - {name: MinMember, type: integer, jsonPath: .spec.minMember}
        - {name: Running, type: integer, jsonPath: .status.running}
        - {name: Queue, type: string, jsonPath: .spec.queue}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - name: Message
          type: string
          jsonPath: '.status.conditions[?(@.type=="Unschedulable")].message'
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            Pods that start together or not at all. A pod joins by giving this object's name in
            its annotation scheduling.k8s.io/group-name.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              # A field that Berth lacks must reach it, to hold the job rather than be ignored.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                minMember:
                  description: No member is bound until this many can be.
                  type: integer
                  format: int32
                  minimum: 0
                minTaskMember:
                  description: >-
                    The minimum of each role, which a pod names in volcano.sh/task-spec. Ignored if
                    the sum is more than minMember.
                  type: object
                  additionalProperties: {type: integer, format: int32}
                minResources:
                  description: >-
                    No member is bound until the cluster has this much for the group, pods yet to
                    be created included.
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    pattern: '^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$'
                queue:
                  description: The Queue that the group waits in.
                  type: string
                  default: default
                priorityClassName:
                  description: Gives all members this class's priority.
                  type: string
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                phase:
                  description: Pending, Inqueue, Running, Completed or Unknown.
                  type: string
                running: {description: Members in phase Running., type: integer, format: int32}
                succeeded: {description: Members in phase Succeeded., type: integer, format: int32}
                failed: {description: Members in phase Failed., type: integer, format: int32}
                conditions:
                  description: Whether the group is placed, and why not.
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
