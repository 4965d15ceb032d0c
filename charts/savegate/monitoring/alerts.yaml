groups:
  - name: savegate
    rules:
      - alert: SavegateUpgradeFailed
        expr: max by (upgrade_namespace, upgrade) (savegate_upgrade_phase{phase="Failed"}) == 1
        labels: {severity: critical}
        annotations:
          summary: The upgrade {{ $labels.upgrade_namespace }}/{{ $labels.upgrade }} needs a decision, and its job may be down.
          description: The finding DecisionNeeded in its status lists the choices.
      - alert: SavegateJobDown
        expr: max by (upgrade_namespace, upgrade) (savegate_upgrade_phase{phase=~"Stopping|Verifying|Restoring|RollingBack"}) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The job of {{ $labels.upgrade_namespace }}/{{ $labels.upgrade }} has been between its stop and its start for 10 minutes.
          description: The resource's conditions say what it is waiting for.
      - alert: SavegateUpgradeNotApplied
        expr: max by (upgrade_namespace, upgrade) (savegate_upgrade_phase{phase=~"Refused|RolledBack|Pending"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.upgrade_namespace }}/{{ $labels.upgrade }} does not run the version in its spec."
          description: The resource's conditions and findings say why.
      - alert: SavegateHasNoLeader
        expr: absent(savegate_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Savegate controller is acting, so an upgrade under way would leave its job down.
      - alert: SavegateJobLostState
        expr: max by (upgrade_namespace, upgrade, kind) (savegate_state_lost) == 1
        labels: {severity: critical}
        annotations:
          summary: The job of {{ $labels.upgrade_namespace }}/{{ $labels.upgrade }} came back empty, or from an old snapshot.
          description: "`savegate explain` tells what happened, and `savegate ls` what there is to restore."
      # The other two reasons are SavegateJobLostState's. Without `reason`, a change of it does not restart the wait.
      - alert: SavegateJobUnhealthy
        expr: max by (upgrade_namespace, upgrade) (savegate_job_unhealthy{reason!~"CameBackEmpty|CameBackStale"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The job of {{ $labels.upgrade_namespace }}/{{ $labels.upgrade }} has been down, failing or unreachable for 5 minutes.
          description: "`savegate status` lists the reason, and `savegate history` the job's failures."
      - alert: SavegateFreshnessMissed
        expr: max by (upgrade_namespace, upgrade, delay) (savegate_freshness_missed) == 1
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.delay }} delay of {{ $labels.upgrade_namespace }}/{{ $labels.upgrade }} was over its objective.
          description: status.lastRecord has the figures.
