# What a node and its DRA driver publish: two GPUs, each of which several claims may share.
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {kubernetes.io/hostname: gpu-1}
status:
  allocatable: {cpu: 32, memory: 256Gi, pods: 110}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata:
  name: gpu-1
spec:
  driver: gpu.example.com
  nodeName: gpu-1
  pool: {name: gpu-1, generation: 1, resourceSliceCount: 1}
  devices:
    - name: gpu-0
      allowMultipleAllocations: true
      attributes:
        productName: {string: H100}
      capacity:
        memory: {value: 80Gi}
    - name: gpu-1
      allowMultipleAllocations: true
      attributes:
        productName: {string: H100}
      capacity:
        memory: {value: 80Gi}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu.example.com
spec:
  selectors:
    - cel:
        expression: device.driver == "gpu.example.com"
