# An agent under the sidecar. No image is published: build deploy/Dockerfile, push it to
# your registry, and replace the names below. monitor.yaml shows how to make the Secret.
#
# The sidecar runs in the agent's own container, as its parent. So each start of the
# container is a new instance, claims learn theirs from LUBDUB_INSTANCE, and an exit
# releases just that process's tasks. From a second container it would miss a quick restart.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: writer
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: writer}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: writer
        app.kubernetes.io/version: v1 # what the deploy gate's --release waits for
    spec:
      # The 20 s drain, then time to hand tasks back and report the exit. Raise it with --drain.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The programs are static, so they run in any Linux image.
        - name: install-lubdub
          image: registry.example.com/lubdub:v1
          command: [cp, /usr/local/bin/heartbeat-writer, /usr/local/bin/lubdub, /opt/lubdub/]
          volumeMounts:
            - {name: programs, mountPath: /opt/lubdub}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        - name: agent
          image: registry.example.com/your-agent:v1
          command: [/opt/lubdub/heartbeat-writer, --agents, writer, --restart-hung, --listen, "0.0.0.0:8081", --]
          # Counts each task's words. Put your own agent here.
          args: [/opt/lubdub/lubdub, work, writer, --, wc, -w]
          env:
            - {name: NEO4J_URI, value: "bolt://neo4j:7687"}
            # Not a mounted file, which the agent's commands could read. They do not inherit the variable,
            # but they can read it from a process that Kubernetes starts in the container, such as that of an exec.
            - name: NEO4J_PASSWORD
              valueFrom:
                secretKeyRef: {name: lubdub, key: neo4j-password}
            - {name: LUBDUB_LOCK_DIR, value: /run/lubdub}
            - {name: LUBDUB_LOG_FORMAT, value: json}
            - name: LUBDUB_RELEASE
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['app.kubernetes.io/version']"}
          ports:
            - {name: sidecar, containerPort: 8081}
          # An outage does not fail /healthz. It does fail /readyz, which as a
          # readiness probe would take every pod out of service at once.
          livenessProbe:
            httpGet: {path: /healthz, port: sidecar}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          volumeMounts:
            - {name: programs, mountPath: /opt/lubdub, readOnly: true}
            - {name: locks, mountPath: /run/lubdub}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: programs
          emptyDir: {}
        # It outlives the container, so the tasks of one that was killed move as soon as the next starts.
        - name: locks
          emptyDir: {}
