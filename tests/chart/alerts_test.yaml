rule_files: [../../charts/rollcast/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: the operator is well for 20 minutes, and then is not
    interval: 1m
    input_series:
      - {series: 'rollcast_operator_leader{pod="a"}', values: 1x20 0x30}
      - {series: 'rollcast_operator_leader{pod="b"}', values: 0x50}
      - {series: rollcast_operator_reconcile_errors_total, values: 0 1x19 2+1x30}
      - {series: rollcast_operator_queue_depth, values: 200 0x19 80x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: RollcastNoLeader}
      - {eval_time: 20m, alertname: RollcastReconcileErrors}
      - {eval_time: 20m, alertname: RollcastQueueBacklog}
      - eval_time: 40m
        alertname: RollcastNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No operator leads, so no job starts and no failed pod is replaced."}
      - eval_time: 40m
        alertname: RollcastReconcileErrors
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The operator's passes keep failing. Its log names the jobs.}
      - eval_time: 40m
        alertname: RollcastQueueBacklog
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The operator is falling behind. Give it more CPU, or raise operator.progressSeconds.

  - name: one job fails, one never starts, one keeps crashing, and one only loses spot machines
    interval: 1m
    input_series:
      - series: rollcast_operator_job_info{job_namespace="team", job_name="a", phase="Failed", reason="KillAll"}
        values: _x5 1x120
      - series: rollcast_operator_job_info{job_namespace="team", job_name="b", phase="Pending", reason="Unschedulable"}
        values: 1x30
      - series: rollcast_operator_restarts_total{job_namespace="team", job_name="c", cause="failure"}
        values: 0x10 1+1x20
      - series: rollcast_operator_restarts_total{job_namespace="team", job_name="d", cause="disruption"}
        values: 0+5x30
    alert_rule_test:
      - {eval_time: 10m, alertname: RollcastJobPending}
      - {eval_time: 10m, alertname: RollcastJobRestarting}
      - {eval_time: 90m, alertname: RollcastJobFailed}
      - eval_time: 10m
        alertname: RollcastJobFailed
        exp_alerts:
          - exp_labels: {severity: warning, job_namespace: team, job_name: a, reason: KillAll}
            exp_annotations: {summary: "team/a failed: KillAll."}
      - eval_time: 20m
        alertname: RollcastJobPending
        exp_alerts:
          - exp_labels: {severity: warning, job_namespace: team, job_name: b}
            exp_annotations: {summary: team/b cannot start. kubectl describe says why.}
      - eval_time: 20m
        alertname: RollcastJobRestarting
        exp_alerts:
          - exp_labels: {severity: warning, job_namespace: team, job_name: c}
            exp_annotations: {summary: Components of team/c keep failing.}

  - name: a learner is well for 20 minutes, and then is not
    interval: 1m
    input_series:
      - {series: 'rollcast_steps_total{namespace="team", rollcast_dev_job="a"}', values: 0+100x20 2000x80}
      - {series: 'rollcast_checkpoint_age_seconds{namespace="team", rollcast_dev_job="a"}', values: 30x20 60+60x80}
      - {series: 'rollcast_reproducible{namespace="team", rollcast_dev_job="a"}', values: 1x20 0x80}
      - series: rollcast_live_peers{namespace="team", rollcast_dev_job="a", rollcast_dev_role="learner", peer_type="actor"}
        values: 2x20 1x80
      - series: rollcast_minimal_peers{namespace="team", rollcast_dev_job="a", rollcast_dev_role="learner", peer_type="actor"}
        values: 2x100
    alert_rule_test:
      - {eval_time: 20m, alertname: RollcastTrainingStalled}
      - {eval_time: 20m, alertname: RollcastTooFewActors}
      - {eval_time: 20m, alertname: RollcastCheckpointOld}
      - {eval_time: 20m, alertname: RollcastNotReproducible}
      - eval_time: 45m
        alertname: RollcastTrainingStalled
        exp_alerts:
          - exp_labels: &warning {severity: warning, namespace: team, rollcast_dev_job: a}
            exp_annotations: {summary: "team/a runs, but has learned from no step."}
      - eval_time: 25m
        alertname: RollcastTooFewActors
        exp_alerts:
          - exp_labels: *warning
            exp_annotations: {summary: team/a has fewer actors than minimalPeers.}
      - eval_time: 95m
        alertname: RollcastCheckpointOld
        exp_alerts:
          - exp_labels: *warning
            exp_annotations: {summary: team/a would lose over an hour with its learner.}
      - eval_time: 25m
        alertname: RollcastNotReproducible
        exp_alerts:
          - exp_labels: {severity: info, namespace: team, rollcast_dev_job: a}
            exp_annotations: {summary: team/a may end with other weights than an undisturbed run.}

  - name: one job waits for over an hour, for two causes, and another for half an hour
    interval: 1m
    input_series:
      - {series: 'rollcast_operator_job_queued{job_namespace="team", job_name="a", cause="Turn"}', values: 1x40 stale}
      - {series: 'rollcast_operator_job_queued{job_namespace="team", job_name="a", cause="Quota"}', values: _x41 1x40}
      - {series: 'rollcast_operator_job_queued{job_namespace="team", job_name="b", cause="Kueue"}', values: _x40 1x40}
      - series: rollcast_operator_job_info{job_namespace="team", job_name="a", phase="Pending", reason="Queued"}
        values: 1x80
    alert_rule_test:
      - {eval_time: 50m, alertname: RollcastJobQueued}
      - {eval_time: 70m, alertname: RollcastJobPending}
      - eval_time: 70m
        alertname: RollcastJobQueued
        exp_alerts:
          - exp_labels: {severity: warning, job_namespace: team, job_name: a, cause: Quota}
            exp_annotations: {summary: "team/a has been queued for an hour: Quota."}

  - name: a learner restarts once and is later lost, an environment hangs, and a bucket falls behind
    interval: 1m
    input_series:
      - {series: 'rollcast_operator_job_learner_up{job_namespace="team", job_name="a"}', values: 1x16 0 0 1 1 0x20}
      - series: rollcast_env_call_seconds{namespace="team", rollcast_dev_job="b", pod="b-actor-0-1"}
        values: 2x20 60+60x20
      - {series: 'rollcast_upload_lag_seconds{namespace="team", rollcast_dev_job="b"}', values: 30x20 60+60x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: RollcastNoLearner}
      - {eval_time: 20m, alertname: RollcastEnvironmentHung}
      - {eval_time: 20m, alertname: RollcastUploadLagging}
      - eval_time: 27m
        alertname: RollcastNoLearner
        exp_alerts:
          - exp_labels: {severity: warning, job_namespace: team, job_name: a}
            exp_annotations: {summary: "team/a is running, but its learner is not."}
      - eval_time: 25m
        alertname: RollcastEnvironmentHung
        exp_alerts:
          - exp_labels: {severity: warning, namespace: team, rollcast_dev_job: b, pod: b-actor-0-1}
            exp_annotations: {summary: An environment in team/b-actor-0-1 has not returned for three minutes.}
      - eval_time: 35m
        alertname: RollcastUploadLagging
        exp_alerts:
          - exp_labels: {severity: warning, namespace: team, rollcast_dev_job: b}
            exp_annotations: {summary: The bucket of team/b is over ten minutes behind.}
