apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  replicas: 2
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # their variables would begin with SHUNTER_
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: settings
          configMap: {name: settings}
      containers:
        - name: api
          image: shunter
          args: [shunter, serve, --host, 0.0.0.0, --port, "8080"]
          ports:
            - {name: http, containerPort: 8080}
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: shunter, key: REDIS_PASSWORD}
            - {name: SHUNTER_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
            - name: SHUNTER_API_TOKEN
              valueFrom:
                secretKeyRef: {name: shunter, key: SHUNTER_API_TOKEN}
          envFrom:
            - secretRef: {name: archive}
            - secretRef: {name: api-tokens, optional: true} # SHUNTER_TOKENS__NAME__TOKEN for each caller
          # Not /healthz: without Redis, the API should stay in service to answer 503 and to report shunter_redis_up.
          readinessProbe:
            httpGet: {path: /livez, port: http}
          livenessProbe:
            httpGet: {path: /livez, port: http}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: settings, mountPath: /etc/shunter, readOnly: true}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: api
spec:
  selector: {app: api}
  ports:
    - {name: http, port: 8080, targetPort: http}
