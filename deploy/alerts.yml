# Prometheus alert rules for smolder. They expect a scrape job named "smolder" on --listen.
groups:
  - name: smolder
    rules:
      - alert: SmolderDown
        expr: up{job="smolder"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "smolder on {{ $labels.instance }} does not answer. Read its log."
      - alert: SmolderSilent
        expr: time() - smolder_last_window_timestamp_seconds > 2 * smolder_interval_seconds + 120
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "smolder on {{ $labels.instance }} closes no windows. Restart it."
      - alert: SmolderBroken
        expr: smolder_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "smolder on {{ $labels.instance }} cannot mend itself. Read /healthz, and restart it."
      - alert: SmolderNoSamples
        expr: increase(smolder_cpu_samples_total[1h]) == 0 and smolder_cpu_samples_total > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "smolder on {{ $labels.instance }} has sampled nothing for an hour. Its targets are idle or gone."
      - alert: SmolderLosingSamples
        expr: >-
          sum without (cause) (rate(smolder_losses_total{cause=~"lost_.*"}[15m]))
          > 0.01 * rate(smolder_cpu_samples_taken_total[15m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "smolder on {{ $labels.instance }} loses over 1% of its samples. Its log gives the cause."
      - alert: SmolderLosingProfiles
        expr: increase(smolder_losses_total{cause=~"windows_.*|profiles_.*"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "smolder on {{ $labels.instance }} lost profiles: {{ $labels.cause }}."
      - alert: SmolderBacklog
        expr: smolder_windows_unsent * smolder_interval_seconds > 300 and smolder_windows_unsent > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "smolder on {{ $labels.instance }} has over five minutes of profiles unsent. Run smolder doctor."
      - alert: SmolderStoreDegraded
        expr: >-
          smolder_store_degraded == 1
          or sum without (cause) (increase(smolder_losses_total{cause="windows_deleted_disk_full"}[15m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "smolder on {{ $labels.instance }} has no room in its state directory, or cannot write there. Free some space."
      - alert: SmolderReloadFailed
        expr: smolder_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "smolder on {{ $labels.instance }} runs on old settings. Run smolder check-config."
