# For `berth run --config`. Operators in their Volcano mode give their pods the second name.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
  - schedulerName: volcano
