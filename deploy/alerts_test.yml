# promtool test rules deploy/alerts_test.yml
# A sample and an evaluation each minute. The brokers `a` and `b` share out shard 0, which has no label, and shard 1.
rule_files: [alerts.yml]

tests:
  - name: a broker that stays down, but not a restart or another job's target
    interval: 1m
    input_series:
      - series: 'up{job="harken", instance="a"}'
        values: 1 0 1 1 0x10
      - series: 'up{job="harken", instance="b"}'
        values: 1x14
      - series: 'up{job="node", instance="c"}'
        values: 0x14
    alert_rule_test:
      - eval_time: 1m
        alertname: HarkenBrokerDown
        exp_alerts: []
      - eval_time: 5m
        alertname: HarkenBrokerDown
        exp_alerts: []
      - eval_time: 7m
        alertname: HarkenBrokerDown
        exp_alerts:
          - exp_labels: { severity: warning, job: harken, instance: a }
            exp_annotations: { summary: "The broker a does not answer." }

  - name: a takeover leaves no shard without a leader, nor does a standby
    interval: 1m
    input_series:
      - series: 'harken_leading{job="harken", instance="a"}'
        values: 1x4 stale
      - series: 'harken_leading{job="harken", instance="b"}'
        values: 0x5 1x10
      - series: 'harken_leading{job="harken", instance="b", shard="1"}'
        values: 1x16
    alert_rule_test:
      - eval_time: 3m
        alertname: HarkenShardLeaderless
        exp_alerts: []
      - eval_time: 5m
        alertname: HarkenShardLeaderless
        exp_alerts: []
      - eval_time: 6m
        alertname: HarkenShardLeaderless
        exp_alerts: []
      - eval_time: 15m
        alertname: HarkenShardLeaderless
        exp_alerts: []

  - name: a shard whose series vanish with its leader
    interval: 1m
    input_series:
      - series: 'harken_leading{job="harken", instance="a"}'
        values: 1x120
      - series: 'harken_leading{job="harken", instance="b"}'
        values: 0x4 stale
      - series: 'harken_leading{job="harken", instance="b", shard="1"}'
        values: 1x4 stale
    alert_rule_test:
      - eval_time: 4m
        alertname: HarkenShardLeaderless
        exp_alerts: []
      - eval_time: 7m
        alertname: HarkenShardLeaderless
        exp_alerts:
          - exp_labels: { severity: critical, job: harken, shard: "1" }
            exp_annotations: { summary: "Shard 1 has no leader." }
      - eval_time: 120m
        alertname: HarkenShardLeaderless
        exp_alerts:
          - exp_labels: { severity: critical, job: harken, shard: "1" }
            exp_annotations: { summary: "Shard 1 has no leader." }

  - name: a shard that nobody takes, though another system's is led
    interval: 1m
    input_series:
      - series: 'harken_leading{job="harken", instance="a"}'
        values: 0x10
      - series: 'harken_leading{job="harken-test", instance="c"}'
        values: 1x10
    alert_rule_test:
      - eval_time: 2m
        alertname: HarkenShardLeaderless
        exp_alerts:
          - exp_labels: { severity: critical, job: harken, shard: "0" }
            exp_annotations: { summary: "Shard 0 has no leader." }

  - name: a problem that lasts, but not one that passes
    interval: 1m
    input_series:
      - series: 'harken_problems{job="harken", instance="a"}'
        values: 1x2 0x12
      - series: 'harken_problems{job="harken", instance="b"}'
        values: 0x14
      - series: 'harken_problems{job="harken", instance="b", shard="1"}'
        values: 0x4 2x9
    alert_rule_test:
      - eval_time: 2m
        alertname: HarkenProblems
        exp_alerts: []
      - eval_time: 8m
        alertname: HarkenProblems
        exp_alerts: []
      - eval_time: 11m
        alertname: HarkenProblems
        exp_alerts:
          - exp_labels: { severity: critical, job: harken, instance: b }
            exp_annotations: { summary: "A part of the broker b keeps failing." }

  - name: writes that keep failing, but not one election
    interval: 1m
    input_series:
      - series: 'harken_resends_total{job="harken", instance="a"}'
        values: 0 3x19 4+1x20
    alert_rule_test:
      - eval_time: 4m
        alertname: HarkenWritesFailing
        exp_alerts: []
      - eval_time: 15m
        alertname: HarkenWritesFailing
        exp_alerts: []
      - eval_time: 35m
        alertname: HarkenWritesFailing
        exp_alerts:
          - exp_labels: { severity: warning, job: harken }
            exp_annotations: { summary: "NATS keeps refusing writes." }

  - name: the shard that stays behind, but not a spike
    interval: 1m
    input_series:
      - series: 'harken_lag_seconds{job="harken", instance="a"}'
        values: 0 200 200 0 90x10
      - series: 'harken_lag_seconds{job="harken", instance="b"}'
        values: 0x14
      - series: 'harken_lag_seconds{job="harken", instance="b", shard="1"}'
        values: 50x14
    alert_rule_test:
      - eval_time: 2m
        alertname: HarkenLagging
        exp_alerts: []
      - eval_time: 7m
        alertname: HarkenLagging
        exp_alerts: []
      - eval_time: 10m
        alertname: HarkenLagging
        exp_alerts:
          - exp_labels: { severity: warning, job: harken, shard: "0" }
            exp_annotations: { summary: "Shard 0 is 1m 30s behind." }

  - name: an overload with a lull, but not a spike or a recovery
    interval: 1m
    input_series:
      - series: 'harken_load_mode{job="harken", instance="a", mode="overloaded"}'
        values: 1x5 0x30
      - series: 'harken_load_mode{job="harken", instance="a", mode="recovering"}'
        values: 0x5 1x30
      - series: 'harken_load_mode{job="harken", instance="b", shard="1", mode="overloaded"}'
        values: 0x9 1x9 0 1x15
    alert_rule_test:
      - eval_time: 5m
        alertname: HarkenOverloaded
        exp_alerts: []
      - eval_time: 15m
        alertname: HarkenOverloaded
        exp_alerts: []
      - eval_time: 26m
        alertname: HarkenOverloaded
        exp_alerts:
          - exp_labels: { severity: critical, job: harken, shard: "1" }
            exp_annotations: { summary: "Shard 1 gets more than it can match." }

  - name: much shedding, undiluted by a standby, but not a little
    interval: 1m
    input_series:
      - series: 'harken_shed_ratio{job="harken", instance="a"}'
        values: 0.5x20
      - series: 'harken_shed_ratio{job="harken", instance="b"}'
        values: 0x20
      - series: 'harken_shed_ratio{job="harken", instance="b", shard="1"}'
        values: 0.2x20
    alert_rule_test:
      - eval_time: 5m
        alertname: HarkenShedding
        exp_alerts: []
      - eval_time: 15m
        alertname: HarkenShedding
        exp_alerts:
          - exp_labels: { severity: warning, job: harken, shard: "0" }
            exp_annotations: { summary: "Provisional results of shard 0 miss 50% of their input." }

  - name: two shards of 3 GiB on one broker, but not on two
    interval: 1m
    input_series:
      - series: 'harken_state_bytes{job="harken", instance="a"}'
        values: 3221225472x30
      - series: 'harken_state_bytes{job="harken", instance="a", shard="1"}'
        values: 0x14 3221225472x15
      - series: 'harken_state_bytes{job="harken", instance="b", shard="1"}'
        values: 3221225472x14 0x15
    alert_rule_test:
      - eval_time: 14m
        alertname: HarkenStateLarge
        exp_alerts: []
      - eval_time: 26m
        alertname: HarkenStateLarge
        exp_alerts:
          - exp_labels: { severity: warning, job: harken, instance: a }
            exp_annotations: { summary: "The engines of a hold 6GiB." }

  - name: a million waiting events in one shard, but not in two together
    interval: 1m
    input_series:
      - series: 'harken_waiting_events{job="harken", instance="a"}'
        values: 600000x20
      - series: 'harken_waiting_events{job="harken", instance="b", shard="1"}'
        values: 600000x9 1500000x10
    alert_rule_test:
      - eval_time: 9m
        alertname: HarkenEventsWaiting
        exp_alerts: []
      - eval_time: 16m
        alertname: HarkenEventsWaiting
        exp_alerts:
          - exp_labels: { severity: warning, job: harken, shard: "1" }
            exp_annotations: { summary: "Over a million events wait for a clock in shard 1." }

  - name: a quota's pauses, counted once through a takeover, until they are resumed
    interval: 1m
    input_series:
      - series: 'harken_over_quota_subscriptions{job="harken", instance="a"}'
        values: 0x2 2x2 0x14
      - series: 'harken_over_quota_subscriptions{job="harken", instance="b"}'
        values: 0x5 2x3 0x10
      - series: 'harken_over_quota_subscriptions{job="harken", instance="b", shard="1"}'
        values: 0x2 1x6 0x10
    alert_rule_test:
      - eval_time: 2m
        alertname: HarkenQuotaPaused
        exp_alerts: []
      - eval_time: 4m
        alertname: HarkenQuotaPaused
        exp_alerts:
          - exp_labels: { severity: warning, job: harken }
            exp_annotations: { summary: "Quotas have paused 3 of the subscriptions." }
      - eval_time: 6m
        alertname: HarkenQuotaPaused
        exp_alerts:
          - exp_labels: { severity: warning, job: harken }
            exp_annotations: { summary: "Quotas have paused 3 of the subscriptions." }
      - eval_time: 15m
        alertname: HarkenQuotaPaused
        exp_alerts: []

  - name: a new pause, but not an old one, its return after a takeover, or a quota's
    interval: 1m
    input_series:
      - series: 'harken_paused_subscriptions{job="harken", instance="a"}'
        values: 2x29 0x1 2x17 3x19 4x40
      - series: 'harken_over_quota_subscriptions{job="harken", instance="a"}'
        values: 0x49 1x60
    alert_rule_test:
      - eval_time: 25m
        alertname: HarkenNewlyPaused
        exp_alerts: []
      - eval_time: 34m
        alertname: HarkenNewlyPaused
        exp_alerts: []
      - eval_time: 47m
        alertname: HarkenNewlyPaused
        exp_alerts: []
      - eval_time: 55m
        alertname: HarkenNewlyPaused
        exp_alerts: []
      - eval_time: 72m
        alertname: HarkenNewlyPaused
        exp_alerts:
          - exp_labels: { severity: info, job: harken }
            exp_annotations: { summary: "The cap on state, or an owner, has paused a subscription." }
      - eval_time: 100m
        alertname: HarkenNewlyPaused
        exp_alerts: []

  - name: a large log, but not a smaller one that two shards report
    interval: 1m
    input_series:
      - series: 'harken_log_bytes{job="harken", instance="a"}'
        values: 1610612736x19 3221225472x20
      - series: 'harken_log_bytes{job="harken", instance="b", shard="1"}'
        values: 1610612736x19 3221225472x20
    alert_rule_test:
      - eval_time: 19m
        alertname: HarkenLogLarge
        exp_alerts: []
      - eval_time: 36m
        alertname: HarkenLogLarge
        exp_alerts:
          - exp_labels: { severity: warning, job: harken }
            exp_annotations: { summary: "The log holds 3GiB." }

  - name: messages that the archive misses, for an hour
    interval: 1m
    input_series:
      - series: 'harken_archive_missed_total{job="harken", instance="a"}'
        values: 0x69 7x80
    alert_rule_test:
      - eval_time: 69m
        alertname: HarkenArchiveMissed
        exp_alerts: []
      - eval_time: 71m
        alertname: HarkenArchiveMissed
        exp_alerts:
          - exp_labels: { severity: critical, job: harken }
            exp_annotations: { summary: "Messages were removed before the archive had them." }
      - eval_time: 140m
        alertname: HarkenArchiveMissed
        exp_alerts: []

  - name: those that it missed before the first scrape
    interval: 1m
    input_series:
      - series: 'harken_archive_missed_total{job="harken", instance="a"}'
        values: 7x80
    alert_rule_test:
      - eval_time: 1m
        alertname: HarkenArchiveMissed
        exp_alerts:
          - exp_labels: { severity: critical, job: harken }
            exp_annotations: { summary: "Messages were removed before the archive had them." }
      - eval_time: 70m
        alertname: HarkenArchiveMissed
        exp_alerts: []

  - name: a fifth rejected, but not silence or a hundredth
    interval: 1m
    input_series:
      - series: 'harken_events_total{job="harken", instance="a"}'
        values: 0x19 0+990x19 19800+800x20
      - series: 'harken_rejected_total{job="harken", instance="a"}'
        values: 0x19 0+10x19 200+100x20
      - series: 'harken_rejected_total{job="harken", instance="b", shard="1"}'
        values: 0x39 0+100x20
    alert_rule_test:
      - eval_time: 19m
        alertname: HarkenRejecting
        exp_alerts: []
      - eval_time: 39m
        alertname: HarkenRejecting
        exp_alerts: []
      - eval_time: 58m
        alertname: HarkenRejecting
        exp_alerts:
          - exp_labels: { severity: warning, job: harken }
            exp_annotations: { summary: "20% of the input is rejected." }

  - name: nothing but rejects
    interval: 1m
    input_series:
      - series: 'harken_events_total{job="harken", instance="a"}'
        values: 0x20
      - series: 'harken_rejected_total{job="harken", instance="a"}'
        values: 0+10x20
    alert_rule_test:
      - eval_time: 15m
        alertname: HarkenRejecting
        exp_alerts:
          - exp_labels: { severity: warning, job: harken }
            exp_annotations: { summary: "100% of the input is rejected." }

  - name: an oversize result, but not an old one or a restart
    interval: 1m
    input_series:
      - series: 'harken_oversize_results_total{job="harken", instance="a"}'
        values: 5x4 0x4 1x30
    alert_rule_test:
      - eval_time: 4m
        alertname: HarkenOversizeResults
        exp_alerts: []
      - eval_time: 9m
        alertname: HarkenOversizeResults
        exp_alerts: []
      - eval_time: 11m
        alertname: HarkenOversizeResults
        exp_alerts:
          - exp_labels: { severity: warning, job: harken }
            exp_annotations: { summary: "Results that are too large for NATS were replaced by errors." }
      - eval_time: 30m
        alertname: HarkenOversizeResults
        exp_alerts: []
