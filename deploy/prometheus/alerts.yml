# Every API process reports the whole installation, so these rules take `max` across them and never `sum`.
# They assume one installation for each Prometheus.
groups:
  - name: shunter
    rules:
      # The counters live in Redis and survive restarts, so this is exact where `increase` would extrapolate.
      - record: backend_category:shunter_attempts:increase15m
        expr: |
          max by (backend, category) (shunter_attempts_total)
            - min by (backend, category) (min_over_time(shunter_attempts_total[15m]))

      - alert: ShunterMetricsMissing
        expr: absent(shunter_redis_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot read Shunter's metrics, so no other alert can fire.
          runbook: docs/runbook.md#shuntermetricsmissing

      - alert: ShunterRedisDown
        expr: max(shunter_redis_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The API cannot reach Redis. Running agents are stopped after outage_seconds.
          runbook: docs/runbook.md#shunterredisdown

      - alert: ShunterRedisFull
        expr: max(shunter_redis_memory_used_bytes) / (max(shunter_redis_memory_limit_bytes) > 0) >= 0.98
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Redis is full, so new jobs are refused. Accepted jobs still run.
          runbook: docs/runbook.md#shunterredisfull

      - alert: ShunterRedisFilling
        expr: |
          max(shunter_redis_memory_used_bytes) / (max(shunter_redis_memory_limit_bytes) > 0) >= 0.7
            or (
              max(predict_linear(shunter_redis_memory_used_bytes[6h], 86400)) / (max(shunter_redis_memory_limit_bytes) > 0) >= 1
              and max(shunter_redis_memory_used_bytes) / (max(shunter_redis_memory_limit_bytes) > 0) >= 0.4
            )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Redis is over 70% full, or will be full within a day. New jobs will then be refused.
          runbook: docs/runbook.md#shunterredisfilling

      - alert: ShunterRedisEvicts
        expr: max(shunter_redis_evicts_jobs) == 1 and max(shunter_redis_memory_limit_bytes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Redis's maxmemory-policy lets it delete jobs when it is full.
          runbook: docs/runbook.md#shunterredisevicts

      - alert: ShunterNoWorkers
        expr: max(shunter_workers) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No worker is alive, so no job runs.
          runbook: docs/runbook.md#shunternoworkers

      - alert: ShunterQueueUnserved
        expr: max(shunter_oldest_queued_seconds) > 600 and max(shunter_jobs{state="running"}) < max(shunter_worker_slots)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Jobs stay queued although workers have free slots.
          runbook: docs/runbook.md#shunterqueueunserved

      - alert: ShunterBacklogOld
        expr: max(shunter_oldest_queued_seconds) > 6 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A job has been queued for {{ $value | humanizeDuration }}, and fails at its deadline.
          runbook: docs/runbook.md#shunterbacklogold

      - alert: ShunterJobsBlocked
        expr: max by (backend) (shunter_backend_waiting) > 0 and max by (backend) (shunter_backend_open) == 0
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} jobs have nowhere to run while {{ $labels.backend }} is closed or paused."
          runbook: docs/runbook.md#shunterjobsblocked

      - alert: ShunterBackendClosed
        expr: max by (backend) (shunter_backend_open) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.backend }} has been closed or paused for 30 minutes."
          runbook: docs/runbook.md#shunterbackendclosed

      - alert: ShunterBackendNeedsAttention
        expr: backend_category:shunter_attempts:increase15m{category=~"auth|config"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.backend }} fails with {{ $labels.category }}, which does not pass by itself."
          runbook: docs/runbook.md#shunterbackendneedsattention

      - alert: ShunterWorkersSick
        expr: max(shunter_workers_sick) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} workers cannot serve some jobs. `shunter workers` says why."
          runbook: docs/runbook.md#shunterworkerssick

      - alert: ShunterAttemptsFailing
        expr: |
          sum by (backend) (backend_category:shunter_attempts:increase15m{category!~"ok|cancelled|interrupted"})
            / (sum by (backend) (backend_category:shunter_attempts:increase15m) >= 10)
            > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of attempts on {{ $labels.backend }} fail."
          runbook: docs/runbook.md#shunterattemptsfailing

      - alert: ShunterJobsFailing
        expr: max(shunter_jobs{state="failed"}) - min(min_over_time(shunter_jobs{state="failed"}[1h])) >= 10
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} jobs failed for good in the last hour."
          runbook: docs/runbook.md#shunterjobsfailing

      - alert: ShunterWorkersLost
        expr: sum(backend_category:shunter_attempts:increase15m{category="worker_lost"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} attempts were lost with their worker in the last 15 minutes."
          runbook: docs/runbook.md#shunterworkerslost

      - alert: ShunterWebhooksStuck
        expr: max(shunter_webhooks_pending) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} webhooks are undelivered."
          runbook: docs/runbook.md#shunterwebhooksstuck

      - alert: ShunterWebhooksFailed
        expr: max(shunter_webhooks_failed) > min(min_over_time(shunter_webhooks_failed[1h]))
        labels: {severity: warning}
        annotations:
          summary: A webhook was given up on in the last hour.
          runbook: docs/runbook.md#shunterwebhooksfailed

      - alert: ShunterArchiveBehind
        expr: max(shunter_archive_lag_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Jobs are not reaching the archive, so their bulk piles up in Redis.
          runbook: docs/runbook.md#shunterarchivebehind

      - alert: ShunterScheduleFailing
        expr: max(shunter_schedules_failing) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} schedules cannot store their jobs."
          runbook: docs/runbook.md#shunterschedulefailing

      - alert: ShunterPublicationsStuck
        expr: max(shunter_publications_pending) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} jobs wait to be published."
          runbook: docs/runbook.md#shunterpublicationsstuck

      - alert: ShunterPublicationsFailed
        expr: max(shunter_publications_failed) > min(min_over_time(shunter_publications_failed[1h]))
        labels: {severity: warning}
        annotations:
          summary: A job's work could not be published in the last hour.
          runbook: docs/runbook.md#shunterpublicationsfailed

      - alert: ShunterSpendHigh
        expr: sum(max by (backend) (increase(shunter_cost_usd_total[1h]))) > 100 # set it to your budget
        labels: {severity: warning}
        annotations:
          summary: Agents reported {{ $value | printf "%.0f" }} USD of cost in the last hour.
          runbook: docs/runbook.md#shunterspendhigh
