groups:
  - name: rollcast-operator
    rules:
      - alert: RollcastNoLeader
        expr: absent(rollcast_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No operator leads, so no job starts and no failed pod is replaced.
      - alert: RollcastReconcileErrors
        expr: sum(rate(rollcast_operator_reconcile_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The operator's passes keep failing. Its log names the jobs.
      - alert: RollcastQueueBacklog
        expr: max(rollcast_operator_queue_depth) > 50
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The operator is falling behind. Give it more CPU, or raise operator.progressSeconds.
  - name: rollcast-jobs
    rules:
      - alert: RollcastJobFailed
        # For an hour, and not for as long as the job is kept.
        expr: |
          max by (job_namespace, job_name, reason) (rollcast_operator_job_info{phase="Failed"})
          unless on (job_namespace, job_name) max_over_time(rollcast_operator_job_info{phase="Failed"}[10m] offset 1h)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_namespace }}/{{ $labels.job_name }} failed: {{ $labels.reason }}."
      - alert: RollcastJobPending
        expr: max by (job_namespace, job_name) (rollcast_operator_job_info{phase="Pending", reason!="Queued"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_namespace }}/{{ $labels.job_name }} cannot start. kubectl describe says why."
      - alert: RollcastJobQueued
        # The hour is counted over every cause, since a job's cause changes as it moves up the queue.
        expr: |
          max by (job_namespace, job_name, cause) (rollcast_operator_job_queued)
          and on (job_namespace, job_name)
          count_over_time(max by (job_namespace, job_name) (rollcast_operator_job_queued)[1h:1m]) >= 58
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_namespace }}/{{ $labels.job_name }} has been queued for an hour: {{ $labels.cause }}."
      - alert: RollcastNoLearner
        expr: max by (job_namespace, job_name) (rollcast_operator_job_learner_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_namespace }}/{{ $labels.job_name }} is running, but its learner is not."
      - alert: RollcastEnvironmentHung
        expr: max by (namespace, rollcast_dev_job, pod) (rollcast_env_call_seconds) > 180
        labels: {severity: warning}
        annotations:
          summary: "An environment in {{ $labels.namespace }}/{{ $labels.pod }} has not returned for three minutes."
      - alert: RollcastUploadLagging
        expr: max by (namespace, rollcast_dev_job) (rollcast_upload_lag_seconds) > 600
        labels: {severity: warning}
        annotations:
          summary: "The bucket of {{ $labels.namespace }}/{{ $labels.rollcast_dev_job }} is over ten minutes behind."
      - alert: RollcastJobRestarting
        expr: |
          sum by (job_namespace, job_name) (increase(rollcast_operator_restarts_total{cause!="disruption"}[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "Components of {{ $labels.job_namespace }}/{{ $labels.job_name }} keep failing."
      - alert: RollcastTrainingStalled
        expr: sum by (namespace, rollcast_dev_job) (rate(rollcast_steps_total[10m])) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.rollcast_dev_job }} runs, but has learned from no step."
      - alert: RollcastTooFewActors
        expr: |
          max by (namespace, rollcast_dev_job) (
            rollcast_live_peers{rollcast_dev_role="learner", peer_type="actor"} < rollcast_minimal_peers
          )
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.rollcast_dev_job }} has fewer actors than minimalPeers."
      - alert: RollcastCheckpointOld
        expr: max by (namespace, rollcast_dev_job) (rollcast_checkpoint_age_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.rollcast_dev_job }} would lose over an hour with its learner."
      - alert: RollcastNotReproducible
        expr: min by (namespace, rollcast_dev_job) (rollcast_reproducible) == 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.rollcast_dev_job }} may end with other weights than an undisturbed run."
