# The router beside an agent, in one pod. Needs Kubernetes 1.29, and first:
#   kubectl create secret generic shift-router \
#     --from-literal=router-key="$(openssl rand -hex 32)" --from-literal=anthropic-key="$ANTHROPIC_API_KEY"
apiVersion: v1
kind: ConfigMap
metadata:
  name: shift-router
data:
  shift-router.toml: |
    [tiers]
    fast.routes = ["anthropic/claude-haiku-4-5"]
    smart.routes = ["anthropic/claude-opus-5-5"]
---
apiVersion: v1
kind: Pod
metadata:
  name: agent
spec:
  # Longer than server.drain_timeout.
  terminationGracePeriodSeconds: 330
  initContainers:
    # An init container that always restarts is a sidecar: up before the agent, and stopped after it.
    - name: shift-router
      image: registry.example.com/shift-router:0.1.0
      restartPolicy: Always
      env:
        # The kubelet probes the pod's address, so the router listens beyond loopback and needs a key.
        - name: SHIFT_ROUTER_API_KEY
          valueFrom: { secretKeyRef: { name: shift-router, key: router-key } }
        - name: ANTHROPIC_API_KEY
          valueFrom: { secretKeyRef: { name: shift-router, key: anthropic-key } }
        - { name: SHIFT_ROUTER_SERVER__MAX_IN_FLIGHT, value: 64MiB }
      startupProbe:
        httpGet: { path: /readyz, port: 8787 }
        periodSeconds: 1
        failureThreshold: 30
      readinessProbe:
        httpGet: { path: /readyz, port: 8787 }
      livenessProbe:
        httpGet: { path: /healthz, port: 8787 }
      resources:
        requests: { cpu: 20m, memory: 32Mi }
        limits: { memory: 384Mi }
      securityContext:
        runAsNonRoot: true
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
        seccompProfile: { type: RuntimeDefault }
      volumeMounts:
        - { name: router-config, mountPath: /etc/shift-router, readOnly: true }
        - { name: router-data, mountPath: /data }
  containers:
    - name: agent
      image: registry.example.com/your-agent:1.0
      env:
        - { name: OPENAI_BASE_URL, value: "http://127.0.0.1:8787/v1" }
        - { name: ANTHROPIC_BASE_URL, value: "http://127.0.0.1:8787" }
        - name: OPENAI_API_KEY
          valueFrom: { secretKeyRef: { name: shift-router, key: router-key } }
        - name: ANTHROPIC_AUTH_TOKEN
          valueFrom: { secretKeyRef: { name: shift-router, key: router-key } }
  volumes:
    - { name: router-config, configMap: { name: shift-router } }
    - { name: router-data, emptyDir: {} }
