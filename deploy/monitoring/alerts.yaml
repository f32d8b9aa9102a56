apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kynomesh
spec:
  groups:
    - name: kynomesh
      rules:
        # The window is shorter than `for`, so that one burst does not fire it.
        - alert: KynomeshShedding
          expr: |
            sum by (namespace, agentSet, agentDeploy) (rate(broker_rejected_total[2m]))
            /
            sum by (namespace, agentSet, agentDeploy) (
              rate(broker_rejected_total[2m])
              + rate(broker_requests_total{transport!="passthrough"}[2m])
            )
            > 0.01
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $labels.agentDeploy }} refuses {{ $value | humanizePercentage }} of its calls.
              Raise its rateLimit.maxInFlight, or have its callers send less.

        - alert: KynomeshSaturatedAtMax
          expr: |
            max by (namespace, agentSet, agentDeploy) (
              autoscaler_saturation_ratio > 1
              and autoscaler_desired_replicas >= autoscaler_max_replicas
            )
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $labels.agentDeploy }} carries {{ $value | humanizePercentage }} of its capacity and
              may not grow. See that all its pods are ready, and then raise its scale.max.

        # A daemon with no pod has no `up`, so its brokers stand for the set. An AgentDeploy with
        # no set has no daemon to miss.
        - alert: KynomeshDaemonMissing
          expr: |
            group by (namespace, agentSet) (up{job=~"kynomesh-(broker|daemon)", agentSet!=""})
            unless on (namespace, agentSet)
            up{job="kynomesh-daemon"} == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              No daemon of {{ $labels.agentSet }} answers, and without one its agents do not scale.
              Run kubectl -n {{ $labels.namespace }} describe deployment {{ $labels.agentSet }}-daemon.

        # The second half is for a cut before a new daemon's first scrape, which shows no increase.
        - alert: KynomeshDrainCut
          expr: |
            sum by (namespace, agentSet, agentDeploy) (
              increase(daemon_drains_cut_total[15m]) > 0
              or (daemon_drains_cut_total > 0 unless last_over_time(daemon_drains_cut_total[1h] offset 15m))
            )
          labels: {severity: warning}
          annotations:
            summary: >-
              A replica of {{ $labels.agentDeploy }} had to end calls in order to stop.
              Raise its terminationGracePeriodSeconds well above its longest task.

        # The second half is as above.
        - alert: KynomeshConversationsLost
          expr: |
            sum by (namespace, agentSet, agentDeploy, cause) (
              increase(daemon_conversations_lost_total[15m]) > 0
              or (
                daemon_conversations_lost_total > 0
                unless last_over_time(daemon_conversations_lost_total[1h] offset 15m)
              )
            )
          labels: {severity: warning}
          annotations:
            summary: >-
              Live conversations of {{ $labels.agentDeploy }} have ended at a replica's {{ $labels.cause }}.
              For a deadline, raise its conversations.holdSeconds. For a crash, see why its pod stopped.

        # An agent may go from one kind of trouble to another, so the wait is for trouble of any kind.
        - alert: KynomeshAgentInTrouble
          expr: |
            max by (namespace, agentSet, agentDeploy, verdict) (daemon_agent_verdict == 1)
            and on (namespace, agentSet, agentDeploy)
            max by (namespace, agentSet, agentDeploy) (
              max_over_time(daemon_agent_verdict{verdict=~"healthy|starting"}[2m])
              and daemon_agent_verdict offset 2m
            ) == 0
          labels: {severity: warning}
          annotations:
            summary: >-
              {{ $labels.agentDeploy }} is {{ $labels.verdict }}. For the cause, run
              kubectl -n {{ $labels.namespace }} get agentdeploy {{ $labels.agentSet }}-{{ $labels.agentDeploy }}.

        # As above, the wait is for trouble of any kind.
        - alert: KynomeshJournalInTrouble
          expr: |
            max by (namespace, agentSet, state) (daemon_journal_state == 1)
            and on (namespace, agentSet)
            max by (namespace, agentSet) (
              max_over_time(daemon_journal_state{state=~"healthy|starting"}[2m])
              and daemon_journal_state offset 2m
            ) == 0
          labels: {severity: warning}
          annotations:
            summary: >-
              The journal of {{ $labels.agentSet }} is {{ $labels.state }}, so tasks may not outlive
              their replicas. For the cause, run kynomesh status.

        # The journal keeps this count, so a new daemon's series begins where the old one's ended.
        # It is therefore compared with that of any daemon, or with 0 if there was none.
        - alert: KynomeshTasksLost
          expr: |
            max by (namespace, agentSet, agentDeploy, reason) (daemon_journal_lost_tasks_total)
            >
            max by (namespace, agentSet, agentDeploy, reason) (
              last_over_time(daemon_journal_lost_tasks_total[1h] offset 15m)
              or daemon_journal_lost_tasks_total * 0
            )
          labels: {severity: warning}
          annotations:
            summary: >-
              Tasks of {{ $labels.agentDeploy }} have failed with {{ $labels.reason }}. For HOLD_EXPIRED,
              raise its conversations.holdSeconds. For REPLICA_LOST, see why its pod stopped.

        # The daemon keeps the first two counts, and the journal the third.
        - alert: KynomeshJournalDropping
          expr: |
            group by (namespace, agentSet, agentDeploy) (
              increase(daemon_journal_dropped_tasks_total[15m]) > 0
              or (
                daemon_journal_dropped_tasks_total > 0
                unless last_over_time(daemon_journal_dropped_tasks_total[1h] offset 15m)
              )
              or increase(daemon_journal_vanished_brokers_total[15m]) > 0
              or (
                daemon_journal_vanished_brokers_total > 0
                unless last_over_time(daemon_journal_vanished_brokers_total[1h] offset 15m)
              )
              or
              max by (namespace, agentSet, agentDeploy) (daemon_journal_dropped_changes_total)
              >
              max by (namespace, agentSet, agentDeploy) (
                last_over_time(daemon_journal_dropped_changes_total[1h] offset 15m)
                or daemon_journal_dropped_changes_total * 0
              )
            )
          labels: {severity: warning}
          annotations:
            summary: >-
              Some tasks of {{ $labels.agentDeploy }} are missing from the journal, and will go with
              their replica. Run kynomesh status, and read the journal's log.

        - alert: KynomeshJournalEvicting
          expr: |
            max by (namespace, agentSet, agentDeploy) (daemon_journal_evicted_tasks_total)
            >
            max by (namespace, agentSet, agentDeploy) (
              last_over_time(daemon_journal_evicted_tasks_total[1h] offset 15m)
              or daemon_journal_evicted_tasks_total * 0
            )
          labels: {severity: warning}
          annotations:
            summary: >-
              The journal of {{ $labels.agentSet }} is full, and removes tasks of {{ $labels.agentDeploy }}
              early. Raise journal.maxSize, or lower journal.retentionSeconds.

        - alert: KynomeshTasksHidden
          expr: max by (namespace, agentSet, agentDeploy) (daemon_journal_hidden_tasks) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: >-
              The journal shows some tasks of {{ $labels.agentDeploy }} to no caller. If the agent tells
              callers apart by a header, name that in journal.credentialHeaders.
