# For `berth run --config`. From 1.5, KubeRay sets its pods' schedulerName to the second name.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
  - schedulerName: scheduler-plugins-scheduler
