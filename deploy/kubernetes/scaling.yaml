apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: worker
spec:
  scaleTargetRef:
    name: worker
  minReplicaCount: 1 # never 0: workers are what wakes delayed and waiting jobs
  maxReplicaCount: 8 # slots beyond the sum of the backends' max_concurrency would sit idle
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown:
          stabilizationWindowSeconds: 600
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring:9090 # your Prometheus
        # Jobs that want a slot. Depth alone would scale in as soon as the queue emptied, with every worker still busy.
        # Jobs that wait for a closed or full backend do not count, because more workers would not help them.
        query: >-
          (max(shunter_queue_depth{queue="default"}) or vector(0)) + max(shunter_jobs{state="running"})
        threshold: "4" # each worker's concurrency
        ignoreNullValues: "false" # with no figures, keep the present size
