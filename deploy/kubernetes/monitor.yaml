# The monitor, with its dashboard and API. No image is published: build deploy/Dockerfile,
# push it to your registry, and replace the name below. With each secret in a file:
#
#   kubectl create secret generic lubdub --from-file=neo4j-password --from-file=token --from-file=read-token \
#     --from-file=webhook
#   kubectl apply -f deploy/kubernetes
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lubdub-monitor
spec:
  replicas: 1 # more are safe: there is no leader
  selector:
    matchLabels: {app.kubernetes.io/name: lubdub-monitor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lubdub-monitor}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: monitor
          image: registry.example.com/lubdub:v1
          command: [lubdub, monitor, --listen, "0.0.0.0:8000"]
          env:
            - {name: NEO4J_URI, value: "bolt://neo4j:7687"}
            - {name: LUBDUB_LOCK_DIR, value: /run/lubdub}
            - {name: LUBDUB_LOG_FORMAT, value: json}
            - name: NEO4J_PASSWORD
              valueFrom:
                secretKeyRef: {name: lubdub, key: neo4j-password}
            - name: LUBDUB_TOKEN
              valueFrom:
                secretKeyRef: {name: lubdub, key: token}
            - name: LUBDUB_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: lubdub, key: read-token}
            - name: LUBDUB_WEBHOOK
              valueFrom:
                secretKeyRef: {name: lubdub, key: webhook, optional: true}
          ports:
            - {name: http, containerPort: 8000}
          # Not the monitor's /healthz, which fails while the store is away. That is
          # when it has to stay up and in service, to send alerts and show the outage.
          livenessProbe:
            httpGet: {path: /openapi.json, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            tcpSocket: {port: http}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          volumeMounts:
            - {name: locks, mountPath: /run/lubdub}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        # So that a monitor which restarts in an outage still tells of its end.
        - name: locks
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: lubdub-monitor
spec:
  selector: {app.kubernetes.io/name: lubdub-monitor}
  ports:
    - {name: http, port: 8000, targetPort: http}
