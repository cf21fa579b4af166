# docs/metrics.md says what to do about each alert. One job is one harken system.
# Shard 0's series have no `shard` label, so `label_replace` gives them one.
groups:
  - name: harken
    rules:
      - alert: HarkenBrokerDown
        expr: up{job=~"harken.*"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The broker {{ $labels.instance }} does not answer."

      # A shard's series can vanish with its leader. Shards never become fewer, so one seen lately is due.
      - alert: HarkenShardLeaderless
        expr: |
          label_replace(
            max by (job, shard) (max_over_time(harken_leading[1d]))
              unless max by (job, shard) (harken_leading) == 1,
            "shard", "0", "shard", "")
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Shard {{ $labels.shard }} has no leader."

      - alert: HarkenProblems
        expr: sum by (job, instance) (harken_problems) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "A part of the broker {{ $labels.instance }} keeps failing."

      - alert: HarkenWritesFailing
        expr: sum by (job) (rate(harken_resends_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "NATS keeps refusing writes."

      - alert: HarkenLagging
        expr: label_replace(max by (job, shard) (harken_lag_seconds), "shard", "0", "shard", "") > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Shard {{ $labels.shard }} is {{ $value | humanizeDuration }} behind."

      # An average, because a lull of a second ends the mode.
      - alert: HarkenOverloaded
        expr: |
          label_replace(
            max by (job, shard) (avg_over_time(harken_load_mode{mode="overloaded"}[5m])),
            "shard", "0", "shard", "") > 0.75
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Shard {{ $labels.shard }} gets more than it can match."

      - alert: HarkenShedding
        expr: |
          label_replace(
            max by (job, shard) (avg_over_time(harken_shed_ratio[5m])),
            "shard", "0", "shard", "") > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Provisional results of shard {{ $labels.shard }} miss {{ $value | humanizePercentage }} of their input."

      - alert: HarkenStateLarge
        expr: sum by (job, instance) (harken_state_bytes) > 4 * 2^30
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The engines of {{ $labels.instance }} hold {{ $value | humanize1024 }}B."

      - alert: HarkenEventsWaiting
        expr: label_replace(max by (job, shard) (harken_waiting_events), "shard", "0", "shard", "") > 1e6
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over a million events wait for a clock in shard {{ $labels.shard }}."

      # The two minutes bridge a takeover.
      - alert: HarkenQuotaPaused
        expr: sum by (job) (max by (job, shard) (max_over_time(harken_over_quota_subscriptions[2m]))) > 0
        labels: { severity: warning }
        annotations:
          summary: "Quotas have paused {{ $value }} of the subscriptions."

      # An owner's pause counts too, and may last, so only a rise is news. The return after a takeover is none.
      - alert: HarkenNewlyPaused
        expr: |
          sum by (job) (harken_paused_subscriptions - harken_over_quota_subscriptions)
            > max_over_time(sum by (job) (harken_paused_subscriptions - harken_over_quota_subscriptions)[15m:1m] offset 15m)
        for: 1m
        labels: { severity: info }
        annotations:
          summary: "The cap on state, or an owner, has paused a subscription."

      # Every shard reports the one log. This is twice the default --log-size.
      - alert: HarkenLogLarge
        expr: max by (job) (harken_log_bytes) > 2 * 2^30
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The log holds {{ $value | humanize1024 }}B."

      # A broker finds most gaps as it starts, before the first scrape, where `increase` sees nothing.
      - alert: HarkenArchiveMissed
        expr: |
          sum by (job) (
            increase(harken_archive_missed_total[1h]) > 0
              or (harken_archive_missed_total > 0 unless harken_archive_missed_total offset 1h))
        labels: { severity: critical }
        annotations:
          summary: "Messages were removed before the archive had them."

      - alert: HarkenRejecting
        expr: |
          sum by (job) (rate(harken_rejected_total[5m]))
            / (sum by (job) (rate(harken_rejected_total[5m])) + sum by (job) (rate(harken_events_total[5m])))
            > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the input is rejected."

      - alert: HarkenOversizeResults
        expr: sum by (job) (increase(harken_oversize_results_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Results that are too large for NATS were replaced by errors."
