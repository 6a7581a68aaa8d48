# The custom resources that maintenance_windows.py, approvals.py and licence_seats.py follow.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: maintenancewindows.example.com
spec:
  group: example.com
  scope: Cluster
  names: {kind: MaintenanceWindow, plural: maintenancewindows}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [start, end]
              properties:
                start: {type: string, format: date-time}
                end: {type: string, format: date-time}
                nodeSelector: {type: object, additionalProperties: {type: string}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: approvals.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Approval, plural: approvals}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: licences.example.com
spec:
  group: example.com
  scope: Cluster
  names: {kind: Licence, plural: licences}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [seats]
              properties:
                seats: {type: integer, minimum: 0}
