apiVersion: apps/v1
kind: Deployment
metadata:
  name: flower
spec:
  replicas: 1 # its rows live in its memory
  selector:
    matchLabels: {app: flower}
  template:
    metadata:
      labels: {app: flower}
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
        - name: flower
          image: shunter
          args: [shunter, flower, --host, 0.0.0.0, --port, "5555"]
          ports:
            - {name: http, containerPort: 5555}
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: shunter, key: REDIS_PASSWORD}
            - {name: SHUNTER_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
            - name: SHUNTER_FLOWER_AUTH
              valueFrom:
                secretKeyRef: {name: shunter, key: SHUNTER_FLOWER_AUTH}
          readinessProbe:
            httpGet: {path: /healthcheck, port: http}
          livenessProbe:
            httpGet: {path: /healthcheck, port: http}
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
  name: flower
spec:
  selector: {app: flower}
  ports:
    - {name: http, port: 5555, targetPort: http}
