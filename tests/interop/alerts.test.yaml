# promtool's tests of deploy/monitoring/alerts.yaml. test_monitoring.py writes rules.json and runs them.
rule_files: [rules.json]
evaluation_interval: 1m
tests:
  - name: shedding fires when it lasts, and is over a hundredth of the A2A calls
    interval: 1m
    input_series:
      # A tenth over both pods, which much passthrough does not hide.
      - {series: 'broker_rejected_total{namespace="n", agentSet="s", agentDeploy="full", pod="1", transport="rest"}', values: 0+60x10 600x10}
      - {series: 'broker_requests_total{namespace="n", agentSet="s", agentDeploy="full", pod="1", transport="rest"}', values: 0+240x20}
      - {series: 'broker_rejected_total{namespace="n", agentSet="s", agentDeploy="full", pod="2", transport="grpc"}', values: 0x20}
      - {series: 'broker_requests_total{namespace="n", agentSet="s", agentDeploy="full", pod="2", transport="grpc"}', values: 0+300x20}
      - {series: 'broker_rejected_total{namespace="n", agentSet="s", agentDeploy="full", pod="1", transport="passthrough"}', values: 0x20}
      - {series: 'broker_requests_total{namespace="n", agentSet="s", agentDeploy="full", pod="1", transport="passthrough"}', values: 0+60000x20}
      # Its streams hold every slot, so no request ends.
      - {series: 'broker_rejected_total{namespace="n", agentSet="s", agentDeploy="held", transport="rest"}', values: 0+1x10 10x10}
      - {series: 'broker_requests_total{namespace="n", agentSet="s", agentDeploy="held", transport="rest"}', values: 0x20}
      - {series: 'broker_rejected_total{namespace="n", agentSet="s", agentDeploy="rare", transport="rest"}', values: 0+1x20}
      - {series: 'broker_requests_total{namespace="n", agentSet="s", agentDeploy="rare", transport="rest"}', values: 0+600x20}
      - {series: 'broker_rejected_total{namespace="n", agentSet="s", agentDeploy="burst", transport="rest"}', values: 0 900x19}
      - {series: 'broker_requests_total{namespace="n", agentSet="s", agentDeploy="burst", transport="rest"}', values: 0+60x20}
      - {series: 'broker_rejected_total{namespace="n", agentSet="s", agentDeploy="idle", transport="rest"}', values: 0x20}
      - {series: 'broker_requests_total{namespace="n", agentSet="s", agentDeploy="idle", transport="rest"}', values: 0x20}
    alert_rule_test:
      - {alertname: KynomeshShedding, eval_time: 5m, exp_alerts: []}
      - alertname: KynomeshShedding
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", agentSet: s, agentDeploy: full}
            exp_annotations:
              summary: full refuses 10% of its calls. Raise its rateLimit.maxInFlight, or have its callers send less.
          - exp_labels: {severity: warning, namespace: "n", agentSet: s, agentDeploy: held}
            exp_annotations:
              summary: held refuses 100% of its calls. Raise its rateLimit.maxInFlight, or have its callers send less.
      - {alertname: KynomeshShedding, eval_time: 13m, exp_alerts: []}

  - name: saturation fires only at max
    interval: 1m
    input_series:
      # Its max is raised in the thirteenth minute.
      - {series: 'autoscaler_saturation_ratio{namespace="n", agentSet="s", agentDeploy="full"}', values: 1.5x15}
      - {series: 'autoscaler_desired_replicas{namespace="n", agentSet="s", agentDeploy="full"}', values: 4x12 8x2}
      - {series: 'autoscaler_max_replicas{namespace="n", agentSet="s", agentDeploy="full"}', values: 4x12 16x2}
      - {series: 'autoscaler_saturation_ratio{namespace="n", agentSet="s", agentDeploy="growing"}', values: 1.5x15}
      - {series: 'autoscaler_desired_replicas{namespace="n", agentSet="s", agentDeploy="growing"}', values: 3x15}
      - {series: 'autoscaler_max_replicas{namespace="n", agentSet="s", agentDeploy="growing"}', values: 4x15}
      - {series: 'autoscaler_saturation_ratio{namespace="n", agentSet="s", agentDeploy="coping"}', values: 0.9x15}
      - {series: 'autoscaler_desired_replicas{namespace="n", agentSet="s", agentDeploy="coping"}', values: 4x15}
      - {series: 'autoscaler_max_replicas{namespace="n", agentSet="s", agentDeploy="coping"}', values: 4x15}
      - {series: 'autoscaler_saturation_ratio{namespace="n", agentSet="s", agentDeploy="disabled"}', values: 1.5x15}
      - {series: 'autoscaler_desired_replicas{namespace="n", agentSet="s", agentDeploy="disabled"}', values: 4x15}
    alert_rule_test:
      - {alertname: KynomeshSaturatedAtMax, eval_time: 9m, exp_alerts: []}
      - alertname: KynomeshSaturatedAtMax
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", agentSet: s, agentDeploy: full}
            exp_annotations:
              summary: full carries 150% of its capacity and may not grow. See that all its pods are ready, and then raise its scale.max.
      - {alertname: KynomeshSaturatedAtMax, eval_time: 13m, exp_alerts: []}

  - name: a daemon is missing when it is down, and when it has no pod
    interval: 1m
    input_series:
      - {series: 'up{job="kynomesh-broker", namespace="n", agentSet="down", agentDeploy="a"}', values: 1x10}
      - {series: 'up{job="kynomesh-daemon", namespace="n", agentSet="down"}', values: 0x7 1x2}
      - {series: 'up{job="kynomesh-broker", namespace="n", agentSet="podless", agentDeploy="a"}', values: 1x10}
      - {series: 'up{job="kynomesh-broker", namespace="n", agentSet="podless", agentDeploy="b"}', values: 1x10}
      - {series: 'up{job="kynomesh-daemon", namespace="n", agentSet="podless"}', values: _x8 1x2}
      # A set of the same name elsewhere does not stand in for it.
      - {series: 'up{job="kynomesh-broker", namespace="other", agentSet="podless", agentDeploy="a"}', values: 1x10}
      - {series: 'up{job="kynomesh-daemon", namespace="other", agentSet="podless"}', values: 1x10}
      - {series: 'up{job="kynomesh-daemon", namespace="n", agentSet="replaced", pod="old"}', values: 0x10}
      - {series: 'up{job="kynomesh-daemon", namespace="n", agentSet="replaced", pod="new"}', values: _x2 1x8}
      - {series: 'up{job="kynomesh-broker", namespace="n", agentSet="deleted", agentDeploy="a"}', values: 1 1 1 stale}
      - {series: 'up{job="kynomesh-broker", namespace="n", agentDeploy="setless"}', values: 1x10}
    alert_rule_test:
      - {alertname: KynomeshDaemonMissing, eval_time: 4m, exp_alerts: []}
      - alertname: KynomeshDaemonMissing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", agentSet: down}
            exp_annotations:
              summary: No daemon of down answers, and without one its agents do not scale. Run kubectl -n n describe deployment down-daemon.
          - exp_labels: {severity: warning, namespace: "n", agentSet: podless}
            exp_annotations:
              summary: No daemon of podless answers, and without one its agents do not scale. Run kubectl -n n describe deployment podless-daemon.
      - {alertname: KynomeshDaemonMissing, eval_time: 8m, exp_alerts: []}

  - name: one cut drain fires for a quarter of an hour, even before a daemon's first scrape
    interval: 1m
    input_series:
      - {series: 'daemon_drains_cut_total{namespace="n", agentSet="s", agentDeploy="cut"}', values: 0x19 1x30}
      - {series: 'daemon_drains_cut_total{namespace="n", agentSet="new", agentDeploy="early"}', values: _x20 1x30}
      - {series: 'daemon_drains_cut_total{namespace="n", agentSet="s", agentDeploy="clean"}', values: 0x50}
      # An old cut, a failed scrape and a restart of the daemon are no news.
      - {series: 'daemon_drains_cut_total{namespace="n", agentSet="old", agentDeploy="past"}', values: 0 1x3 stale 1x29 0x14}
    alert_rule_test:
      - {alertname: KynomeshDrainCut, eval_time: 19m, exp_alerts: []}
      - alertname: KynomeshDrainCut
        eval_time: 20m
        exp_alerts: &cuts
          - exp_labels: {severity: warning, namespace: "n", agentSet: s, agentDeploy: cut}
            exp_annotations:
              summary: A replica of cut had to end calls in order to stop. Raise its terminationGracePeriodSeconds well above its longest task.
          - exp_labels: {severity: warning, namespace: "n", agentSet: new, agentDeploy: early}
            exp_annotations:
              summary: A replica of early had to end calls in order to stop. Raise its terminationGracePeriodSeconds well above its longest task.
      - {alertname: KynomeshDrainCut, eval_time: 33m, exp_alerts: *cuts}
      - {alertname: KynomeshDrainCut, eval_time: 37m, exp_alerts: []}

  - name: a lost conversation fires with its cause
    interval: 1m
    input_series:
      - {series: 'daemon_conversations_lost_total{namespace="n", agentSet="s", agentDeploy="a", cause="deadline"}', values: 0x19 3x30}
      - {series: 'daemon_conversations_lost_total{namespace="n", agentSet="s", agentDeploy="a", cause="crash"}', values: 0x50}
    alert_rule_test:
      - {alertname: KynomeshConversationsLost, eval_time: 19m, exp_alerts: []}
      - alertname: KynomeshConversationsLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", agentSet: s, agentDeploy: a, cause: deadline}
            exp_annotations:
              summary: Live conversations of a have ended at a replica's deadline. For a deadline, raise its conversations.holdSeconds. For a crash, see why its pod stopped.
      - {alertname: KynomeshConversationsLost, eval_time: 37m, exp_alerts: []}

  - name: trouble fires once it has lasted, whatever its kind
    interval: 1m
    input_series:
      - {series: 'daemon_agent_verdict{namespace="n", agentSet="s", agentDeploy="a", verdict="healthy"}', values: 1 0 0 0 0 1}
      - {series: 'daemon_agent_verdict{namespace="n", agentSet="s", agentDeploy="a", verdict="starting"}', values: 0x5}
      - {series: 'daemon_agent_verdict{namespace="n", agentSet="s", agentDeploy="a", verdict="failing"}', values: 0 1 1 1 0 0}
      - {series: 'daemon_agent_verdict{namespace="n", agentSet="s", agentDeploy="a", verdict="crashing"}', values: 0 0 0 0 1 0}
      - {series: 'daemon_agent_verdict{namespace="n", agentSet="s", agentDeploy="slow", verdict="healthy"}', values: 0x5}
      - {series: 'daemon_agent_verdict{namespace="n", agentSet="s", agentDeploy="slow", verdict="starting"}', values: 1x5}
    alert_rule_test:
      - {alertname: KynomeshAgentInTrouble, eval_time: 1m, exp_alerts: []}
      - alertname: KynomeshAgentInTrouble
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", agentSet: s, agentDeploy: a, verdict: crashing}
            exp_annotations:
              summary: a is crashing. For the cause, run kubectl -n n get agentdeploy s-a.
      - {alertname: KynomeshAgentInTrouble, eval_time: 5m, exp_alerts: []}

  - name: a journal's trouble fires once it has lasted, whatever its kind
    interval: 1m
    input_series:
      - {series: 'daemon_journal_state{namespace="n", agentSet="s", state="healthy"}', values: 1 0 0 0 0 1}
      - {series: 'daemon_journal_state{namespace="n", agentSet="s", state="unreachable"}', values: 0 1 1 1 0 0}
      - {series: 'daemon_journal_state{namespace="n", agentSet="s", state="failing"}', values: 0 0 0 0 1 0}
      - {series: 'daemon_journal_state{namespace="n", agentSet="fine", state="healthy"}', values: 1x5}
    alert_rule_test:
      - {alertname: KynomeshJournalInTrouble, eval_time: 1m, exp_alerts: []}
      - alertname: KynomeshJournalInTrouble
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", agentSet: s, state: failing}
            exp_annotations:
              summary: The journal of s is failing, so tasks may not outlive their replicas. For the cause, run kynomesh status.
      - {alertname: KynomeshJournalInTrouble, eval_time: 5m, exp_alerts: []}

  - name: a lost task fires with its reason, and a new daemon repeats no old loss
    interval: 1m
    input_series:
      - {series: 'daemon_journal_lost_tasks_total{namespace="n", agentSet="s", agentDeploy="a", reason="REPLICA_LOST", pod="old"}', values: 0 2x17 stale}
      - {series: 'daemon_journal_lost_tasks_total{namespace="n", agentSet="s", agentDeploy="a", reason="REPLICA_LOST", pod="new"}', values: _x20 2x30}
      # This one is lost while no daemon runs.
      - {series: 'daemon_journal_lost_tasks_total{namespace="n", agentSet="s", agentDeploy="a", reason="HOLD_EXPIRED", pod="old"}', values: 0x18 stale}
      - {series: 'daemon_journal_lost_tasks_total{namespace="n", agentSet="s", agentDeploy="a", reason="HOLD_EXPIRED", pod="new"}', values: _x20 1x30}
    alert_rule_test:
      - alertname: KynomeshTasksLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", agentSet: s, agentDeploy: a, reason: REPLICA_LOST}
            exp_annotations:
              summary: Tasks of a have failed with REPLICA_LOST. For HOLD_EXPIRED, raise its conversations.holdSeconds. For REPLICA_LOST, see why its pod stopped.
      - {alertname: KynomeshTasksLost, eval_time: 18m, exp_alerts: []}
      - alertname: KynomeshTasksLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", agentSet: s, agentDeploy: a, reason: HOLD_EXPIRED}
            exp_annotations:
              summary: Tasks of a have failed with HOLD_EXPIRED. For HOLD_EXPIRED, raise its conversations.holdSeconds. For REPLICA_LOST, see why its pod stopped.
      - {alertname: KynomeshTasksLost, eval_time: 37m, exp_alerts: []}

  - name: a drop fires, whether a broker or the journal has made it
    interval: 1m
    input_series:
      - {series: 'daemon_journal_dropped_tasks_total{namespace="n", agentSet="s", agentDeploy="a"}', values: 0x19 5x30}
      - {series: 'daemon_journal_dropped_changes_total{namespace="n", agentSet="s", agentDeploy="a"}', values: 0x50}
      - {series: 'daemon_journal_dropped_tasks_total{namespace="n", agentSet="s", agentDeploy="b"}', values: 0x50}
      - {series: 'daemon_journal_dropped_changes_total{namespace="n", agentSet="s", agentDeploy="b"}', values: 3x19 4x30}
      - {series: 'daemon_journal_dropped_tasks_total{namespace="n", agentSet="s", agentDeploy="early"}', values: _x20 1x30}
      - {series: 'daemon_journal_vanished_brokers_total{namespace="n", agentSet="s", agentDeploy="c"}', values: 0x19 1x30}
    alert_rule_test:
      - {alertname: KynomeshJournalDropping, eval_time: 19m, exp_alerts: []}
      - alertname: KynomeshJournalDropping
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", agentSet: s, agentDeploy: a}
            exp_annotations:
              summary: Some tasks of a are missing from the journal, and will go with their replica. Run kynomesh status, and read the journal's log.
          - exp_labels: {severity: warning, namespace: "n", agentSet: s, agentDeploy: b}
            exp_annotations:
              summary: Some tasks of b are missing from the journal, and will go with their replica. Run kynomesh status, and read the journal's log.
          - exp_labels: {severity: warning, namespace: "n", agentSet: s, agentDeploy: early}
            exp_annotations:
              summary: Some tasks of early are missing from the journal, and will go with their replica. Run kynomesh status, and read the journal's log.
          - exp_labels: {severity: warning, namespace: "n", agentSet: s, agentDeploy: c}
            exp_annotations:
              summary: Some tasks of c are missing from the journal, and will go with their replica. Run kynomesh status, and read the journal's log.
      - {alertname: KynomeshJournalDropping, eval_time: 37m, exp_alerts: []}

  - name: early removals fire for a quarter of an hour, and hidden tasks for as long as there are any
    interval: 1m
    input_series:
      - {series: 'daemon_journal_evicted_tasks_total{namespace="n", agentSet="s", agentDeploy="a"}', values: 0x19 900x30}
      - {series: 'daemon_journal_hidden_tasks{namespace="n", agentSet="s", agentDeploy="a"}', values: 0x9 4x30 0x9}
    alert_rule_test:
      - {alertname: KynomeshJournalEvicting, eval_time: 19m, exp_alerts: []}
      - alertname: KynomeshJournalEvicting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", agentSet: s, agentDeploy: a}
            exp_annotations:
              summary: The journal of s is full, and removes tasks of a early. Raise journal.maxSize, or lower journal.retentionSeconds.
      - {alertname: KynomeshJournalEvicting, eval_time: 37m, exp_alerts: []}
      - {alertname: KynomeshTasksHidden, eval_time: 14m, exp_alerts: []}
      - alertname: KynomeshTasksHidden
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: "n", agentSet: s, agentDeploy: a}
            exp_annotations:
              summary: The journal shows some tasks of a to no caller. If the agent tells callers apart by a header, name that in journal.credentialHeaders.
      - {alertname: KynomeshTasksHidden, eval_time: 41m, exp_alerts: []}
