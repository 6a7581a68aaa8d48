# Every selector names the job in the same words, which the chart replaces with the release's own.
groups:
  - name: berth
    rules:
      - alert: BerthNoLeader
        expr: |
          max by (job, namespace) (berth_leader{job="berth"}) == 0
          or absent(berth_leader{job="berth"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of Berth is scheduling, so its new pods stay Pending.
          runbook: docs/monitoring.md#berthnoleader

      - alert: BerthSeveralLeaders
        expr: sum by (job, namespace) (berth_leader{job="berth"}) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Several replicas of Berth are scheduling, and can overfill nodes.
          runbook: docs/monitoring.md#berthseveralleaders

      - alert: BerthQueueStalled
        expr: |
          sum by (job, namespace) (scheduler_pending_pods{job="berth",queue="active"}) > 0
          and sum by (job, namespace) (rate(scheduler_schedule_attempts_total{job="berth"}[5m])) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Pods are ready to be tried, and Berth has tried none for minutes.
          runbook: docs/monitoring.md#berthqueuestalled

      - alert: BerthLongStep
        expr: max_over_time(berth_longest_step_seconds{job="berth"}[10m]) > 1
        labels: {severity: warning}
        annotations:
          summary: One step has held up every pod for over a second.
          runbook: docs/monitoring.md#berthlongstep

      - alert: BerthReplicaDown
        expr: up{job="berth"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A replica of Berth does not answer Prometheus.
          runbook: docs/monitoring.md#berthreplicadown

      - alert: BerthWatchStale
        expr: |
          max by (job, namespace, instance) (berth_watch_silence_seconds{job="berth"}) > 120
          or max by (job, namespace, instance) (berth_watch_behind_seconds{job="berth"}) > 120
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: A replica's view of the cluster is minutes old.
          runbook: docs/monitoring.md#berthwatchstale

      - alert: BerthApiErrors
        expr: |
          sum by (job, namespace) (rate(berth_api_requests_total{job="berth",code=~"0|401|403|429|5.."}[5m]))
          / sum by (job, namespace) (rate(berth_api_requests_total{job="berth"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of Berth's requests to the API server fail.
          runbook: docs/monitoring.md#berthapierrors

      - alert: BerthSlowBindings
        expr: |
          histogram_quantile(0.9, sum by (job, namespace, le) (
            rate(berth_api_request_duration_seconds_bucket{job="berth",resource="pods/binding"}[5m])
          )) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One binding in ten takes the API server over a second.
          runbook: docs/monitoring.md#berthslowbindings

      - alert: BerthSchedulingErrors
        expr: sum by (job, namespace, profile) (rate(scheduler_schedule_attempts_total{job="berth",result="error"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Attempts keep ending in an error, not for lack of room.
          runbook: docs/monitoring.md#berthschedulingerrors

      - alert: BerthLoadUnread
        expr: |
          sum by (job, namespace, profile, resource) (berth_load_readings{job="berth",state!="fresh"})
            / sum by (job, namespace, profile, resource) (berth_load_readings{job="berth"}) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the nodes have no fresh reading of load.
          runbook: docs/monitoring.md#berthloadunread

      - alert: BerthKubeletRejections
        # The series appears with its first rejection, which increase alone would miss.
        expr: |
          sum by (job, namespace) (
            (berth_kubelet_rejections_total{job="berth"} unless berth_kubelet_rejections_total{job="berth"} offset 15m)
            or increase(berth_kubelet_rejections_total{job="berth"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: A kubelet refused a pod that Berth had bound.
          runbook: docs/monitoring.md#berthkubeletrejections

      - alert: BerthGangBelowMinimum
        expr: sum by (job, namespace) (berth_gangs{job="berth",state="below_minimum"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A gang holds nodes and lacks the members it needs to work.
          runbook: docs/monitoring.md#berthgangbelowminimum

      - alert: BerthPodPendingTooLong
        expr: max by (job, namespace) (berth_oldest_pending_pod_age_seconds{job="berth",queue!="gated"}) > 3600
        for: 5m
        labels: {severity: info}
        annotations:
          summary: A pod has waited for a node for over an hour.
          runbook: docs/monitoring.md#berthpodpendingtoolong
