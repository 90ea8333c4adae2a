# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: the API disappears
    interval: 1m
    input_series:
      - {series: 'shunter_redis_up', values: 1x10 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: ShunterMetricsMissing, exp_alerts: []}
      - eval_time: 20m
        alertname: ShunterMetricsMissing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus cannot read Shunter's metrics, so no other alert can fire.
              runbook: docs/runbook.md#shuntermetricsmissing

  - name: a Redis restart is quiet, and an outage is not
    interval: 1m
    input_series:
      - {series: 'shunter_redis_up', values: 1 0 1 1 0x10}
    alert_rule_test:
      - {eval_time: 1m, alertname: ShunterRedisDown, exp_alerts: []}
      - eval_time: 6m
        alertname: ShunterRedisDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The API cannot reach Redis. Running agents are stopped after outage_seconds.
              runbook: docs/runbook.md#shunterredisdown

  - name: a filling Redis warns long before it is full
    interval: 1m
    input_series:
      - {series: 'shunter_redis_memory_used_bytes', values: 500x19 750x19 1000x10}
      - {series: 'shunter_redis_memory_limit_bytes', values: 1000x50}
      - {series: 'shunter_redis_evicts_jobs', values: 0x50}
    alert_rule_test:
      - {eval_time: 19m, alertname: ShunterRedisFilling, exp_alerts: []}
      - eval_time: 35m
        alertname: ShunterRedisFilling
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Redis is over 70% full, or will be full within a day. New jobs will then be refused.
              runbook: docs/runbook.md#shunterredisfilling
      - {eval_time: 35m, alertname: ShunterRedisFull, exp_alerts: []}
      - eval_time: 45m
        alertname: ShunterRedisFull
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Redis is full, so new jobs are refused. Accepted jobs still run.
              runbook: docs/runbook.md#shunterredisfull

  - name: fast growth warns sooner, and so does a policy that evicts
    interval: 1m
    input_series:
      - {series: 'shunter_redis_memory_used_bytes', values: 400+1x30}
      - {series: 'shunter_redis_memory_limit_bytes', values: 1000x30}
      - {series: 'shunter_redis_evicts_jobs', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: ShunterRedisFilling
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Redis is over 70% full, or will be full within a day. New jobs will then be refused.
              runbook: docs/runbook.md#shunterredisfilling
      - eval_time: 20m
        alertname: ShunterRedisEvicts
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Redis's maxmemory-policy lets it delete jobs when it is full.
              runbook: docs/runbook.md#shunterredisevicts

  - name: a Redis with no limit is never full
    interval: 1m
    input_series:
      - {series: 'shunter_redis_memory_used_bytes', values: 400+100x30}
      - {series: 'shunter_redis_memory_limit_bytes', values: 0x30}
      - {series: 'shunter_redis_evicts_jobs', values: 1x30}
    alert_rule_test:
      - {eval_time: 30m, alertname: ShunterRedisFilling, exp_alerts: []}
      - {eval_time: 30m, alertname: ShunterRedisFull, exp_alerts: []}
      - {eval_time: 30m, alertname: ShunterRedisEvicts, exp_alerts: []}

  - name: a worker's restart is quiet, and its absence is not
    interval: 1m
    input_series:
      - {series: 'shunter_workers', values: 1 0 0 1 0x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: ShunterNoWorkers, exp_alerts: []}
      - eval_time: 8m
        alertname: ShunterNoWorkers
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No worker is alive, so no job runs.
              runbook: docs/runbook.md#shunternoworkers

  - name: a backlog behind busy workers is normal until it is old
    interval: 1m
    input_series:
      - {series: 'shunter_oldest_queued_seconds', values: 0+60x420}
      - {series: 'shunter_jobs{state="running"}', values: 4x420}
      - {series: 'shunter_worker_slots', values: 4x420}
    alert_rule_test:
      - {eval_time: 5h, alertname: ShunterQueueUnserved, exp_alerts: []}
      - {eval_time: 5h, alertname: ShunterBacklogOld, exp_alerts: []}
      - eval_time: 7h
        alertname: ShunterBacklogOld
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A job has been queued for 7h 0m 0s, and fails at its deadline.
              runbook: docs/runbook.md#shunterbacklogold

  - name: a backlog beside idle workers is not
    interval: 1m
    input_series:
      - {series: 'shunter_oldest_queued_seconds', values: 0+60x30}
      - {series: 'shunter_jobs{state="running"}', values: 1x30}
      - {series: 'shunter_worker_slots', values: 4x30}
    alert_rule_test:
      - eval_time: 25m
        alertname: ShunterQueueUnserved
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Jobs stay queued although workers have free slots.
              runbook: docs/runbook.md#shunterqueueunserved

  - name: jobs blocked by a closed backend page, and jobs behind a full one do not
    interval: 1m
    input_series:
      - {series: 'shunter_backend_open{backend="codex"}', values: 0x70}
      - {series: 'shunter_backend_waiting{backend="codex"}', values: 7x70}
      - {series: 'shunter_backend_open{backend="claude"}', values: 1x70}
      - {series: 'shunter_backend_waiting{backend="claude"}', values: 9x70}
    alert_rule_test:
      - {eval_time: 20m, alertname: ShunterBackendClosed, exp_alerts: []}
      - eval_time: 35m
        alertname: ShunterBackendClosed
        exp_alerts:
          - exp_labels: {severity: warning, backend: codex}
            exp_annotations:
              summary: codex has been closed or paused for 30 minutes.
              runbook: docs/runbook.md#shunterbackendclosed
      - {eval_time: 35m, alertname: ShunterJobsBlocked, exp_alerts: []}
      - eval_time: 65m
        alertname: ShunterJobsBlocked
        exp_alerts:
          - exp_labels: {severity: critical, backend: codex}
            exp_annotations:
              summary: 7 jobs have nowhere to run while codex is closed or paused.
              runbook: docs/runbook.md#shunterjobsblocked

  - name: the very first refused login fires
    interval: 1m
    input_series:
      - {series: 'shunter_redis_up', values: 1x120}
      - {series: 'shunter_attempts_total{backend="codex", category="auth"}', values: 0x19 1x40}
    alert_rule_test:
      - eval_time: 21m
        alertname: ShunterBackendNeedsAttention
        exp_alerts:
          - exp_labels: {severity: warning, backend: codex, category: auth}
            exp_annotations:
              summary: codex fails with auth, which does not pass by itself.
              runbook: docs/runbook.md#shunterbackendneedsattention
      - {eval_time: 40m, alertname: ShunterBackendNeedsAttention, exp_alerts: []}

  - name: old failures do not fire when the figures return after an outage
    interval: 1m
    input_series:
      - {series: 'shunter_redis_up', values: 1x9 0x19 1x30}
      - {series: 'shunter_attempts_total{backend="codex", category="auth"}', values: 5x9 stale _x19 5x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: ShunterBackendNeedsAttention, exp_alerts: []}
      - {eval_time: 32m, alertname: ShunterBackendNeedsAttention, exp_alerts: []}

  - name: most attempts fail on one backend, while a few failures or many cancellations are quiet
    interval: 1m
    input_series:
      - {series: 'shunter_redis_up', values: 1x120}
      - {series: 'shunter_attempts_total{backend="codex", category="ok"}', values: 0+1x60}
      - {series: 'shunter_attempts_total{backend="codex", category="overloaded"}', values: 0+3x60}
      - {series: 'shunter_attempts_total{backend="claude", category="cancelled"}', values: 0+3x60}
      - {series: 'shunter_attempts_total{backend="gemini", category="network"}', values: 0+0.2x60}
    alert_rule_test:
      - eval_time: 40m
        alertname: ShunterAttemptsFailing
        exp_alerts:
          - exp_labels: {severity: warning, backend: codex}
            exp_annotations:
              summary: 75% of attempts on codex fail.
              runbook: docs/runbook.md#shunterattemptsfailing

  - name: jobs fail after old ones were purged
    interval: 1m
    input_series:
      - {series: 'shunter_jobs{state="failed"}', values: 500x9 100+1x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: ShunterJobsFailing, exp_alerts: []}
      - eval_time: 22m
        alertname: ShunterJobsFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 12 jobs failed for good in the last hour.
              runbook: docs/runbook.md#shunterjobsfailing

  - name: two API processes do not double a count
    interval: 1m
    input_series:
      - {series: 'shunter_redis_up', values: 1x120}
      - {series: 'shunter_attempts_total{backend="codex", category="worker_lost", instance="a"}', values: 1x20 4x20}
      - {series: 'shunter_attempts_total{backend="codex", category="worker_lost", instance="b"}', values: 1x20 4x20}
    alert_rule_test:
      - {eval_time: 19m, alertname: ShunterWorkersLost, exp_alerts: []}
      - eval_time: 25m
        alertname: ShunterWorkersLost
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 3 attempts were lost with their worker in the last 15 minutes.
              runbook: docs/runbook.md#shunterworkerslost

  - name: webhooks that go through are quiet
    interval: 1m
    input_series:
      - {series: 'shunter_webhooks_pending', values: 1x20 0 2x40}
    alert_rule_test:
      - {eval_time: 35m, alertname: ShunterWebhooksStuck, exp_alerts: []}
      - eval_time: 55m
        alertname: ShunterWebhooksStuck
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 2 webhooks are undelivered.
              runbook: docs/runbook.md#shunterwebhooksstuck

  - name: a webhook that was given up on is told of for an hour
    interval: 1m
    input_series:
      - {series: 'shunter_webhooks_failed', values: 3x20 4x80}
    alert_rule_test:
      - {eval_time: 15m, alertname: ShunterWebhooksFailed, exp_alerts: []}
      - eval_time: 25m
        alertname: ShunterWebhooksFailed
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A webhook was given up on in the last hour.
              runbook: docs/runbook.md#shunterwebhooksfailed
      - {eval_time: 90m, alertname: ShunterWebhooksFailed, exp_alerts: []}

  - name: a schedule keeps failing
    interval: 1m
    input_series:
      - {series: 'shunter_schedules_failing', values: 2x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: ShunterScheduleFailing, exp_alerts: []}
      - eval_time: 8m
        alertname: ShunterScheduleFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 2 schedules cannot store their jobs.
              runbook: docs/runbook.md#shunterschedulefailing

  - name: publications that wait for long, or fail
    interval: 1m
    input_series:
      - {series: 'shunter_publications_pending', values: 1x20 0 2x40}
      - {series: 'shunter_publications_failed', values: 3x20 4x80}
    alert_rule_test:
      - {eval_time: 35m, alertname: ShunterPublicationsStuck, exp_alerts: []}
      - eval_time: 55m
        alertname: ShunterPublicationsStuck
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 2 jobs wait to be published.
              runbook: docs/runbook.md#shunterpublicationsstuck
      - {eval_time: 15m, alertname: ShunterPublicationsFailed, exp_alerts: []}
      - eval_time: 25m
        alertname: ShunterPublicationsFailed
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A job's work could not be published in the last hour.
              runbook: docs/runbook.md#shunterpublicationsfailed

  - name: a worker stays sick, and then recovers
    interval: 1m
    input_series:
      - {series: 'shunter_workers_sick', values: 1x19 0x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: ShunterWorkersSick, exp_alerts: []}
      - eval_time: 15m
        alertname: ShunterWorkersSick
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 1 workers cannot serve some jobs. `shunter workers` says why.
              runbook: docs/runbook.md#shunterworkerssick
      - {eval_time: 25m, alertname: ShunterWorkersSick, exp_alerts: []}

  - name: the archive is down, and then catches up
    interval: 1m
    input_series:
      - {series: 'shunter_archive_lag_seconds', values: 0+60x19 0x10}
    alert_rule_test:
      - {eval_time: 8m, alertname: ShunterArchiveBehind, exp_alerts: []}
      - eval_time: 15m
        alertname: ShunterArchiveBehind
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Jobs are not reaching the archive, so their bulk piles up in Redis.
              runbook: docs/runbook.md#shunterarchivebehind
      - {eval_time: 25m, alertname: ShunterArchiveBehind, exp_alerts: []}

  - name: spending speeds up
    interval: 1m
    input_series:
      - {series: 'shunter_cost_usd_total{backend="claude"}', values: 0+1x59 60+3x90}
    alert_rule_test:
      - {eval_time: 59m, alertname: ShunterSpendHigh, exp_alerts: []}
      - eval_time: 140m
        alertname: ShunterSpendHigh
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Agents reported 180 USD of cost in the last hour.
              runbook: docs/runbook.md#shunterspendhigh
