apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      terminationGracePeriodSeconds: 3630 # the drain, 10 s to hand jobs back, and a margin
      automountServiceAccountToken: false
      enableServiceLinks: false # their variables would begin with SHUNTER_
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: settings
          configMap: {name: settings}
      containers:
        - name: worker
          image: shunter
          args: [shunter, worker]
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: shunter, key: REDIS_PASSWORD}
            - {name: SHUNTER_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
            # As long as an attempt may run, because scaling in can pick a busy worker. An idle one stops at once.
            - {name: SHUNTER_DRAIN_SECONDS, value: "3600"}
            - {name: SHUNTER_CONCURRENCY, value: "4"} # the threshold in scaling.yaml
            # The default seccomp profile denies the user namespaces that bubblewrap needs.
            - {name: SHUNTER_SANDBOX__MODE, value: container}
          envFrom:
            - secretRef: {name: agent-keys}
            - secretRef: {name: archive} # SHUNTER_ARCHIVE__URL, and the bucket's keys
          startupProbe:
            exec:
              command: [shunter, worker, --check]
            periodSeconds: 5
            timeoutSeconds: 20
            failureThreshold: 60
          livenessProbe:
            exec: # Exit 3 means that Redis is away. A restart would not help, and would lose running attempts.
              command: [sh, -c, "shunter worker --check; test $? -ne 1"]
            periodSeconds: 60
            timeoutSeconds: 30
            failureThreshold: 3
          resources:
            requests: {cpu: "1", memory: 2Gi, ephemeral-storage: 25Gi} # the repository cache holds up to 20 GiB
            limits: {memory: 6Gi}
          volumeMounts:
            - {name: settings, mountPath: /etc/shunter, readOnly: true}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
