# Sixteen GPUs. Serving is sure of four, and can take back eight. The two research teams may borrow
# up to twelve, which they share two to one.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: serving
spec:
  guarantee:
    resource:
      nvidia.com/gpu: 4
  deserved:
    nvidia.com/gpu: 8
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: research
spec:
  capability:
    nvidia.com/gpu: 12
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: language
spec:
  parent: research
  weight: 2
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: vision
spec:
  parent: research
  weight: 1
