apiVersion: apps/v1
kind: Deployment
metadata: {name: serve, namespace: standwatch}
spec:
  replicas: 2
  selector:
    matchLabels: {app: standwatch, role: serve}
  template:
    metadata:
      labels: {app: standwatch, role: serve}
    spec:
      serviceAccountName: standwatch
      terminationGracePeriodSeconds: 45  # past STANDWATCH_DRAIN
      enableServiceLinks: false  # they would set variables that read as settings
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: serve
          image: standwatch
          args: [serve, /agent/agentspec.yaml, --host, 0.0.0.0]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: standwatch}
          startupProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:  # not /health: signals must still come in while Prefect is down
            httpGet: {path: /health/intake, port: http}
            timeoutSeconds: 6
          ports: [{name: http, containerPort: 8020}]
          resources:
            requests: {cpu: 250m, memory: 384Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: agent, mountPath: /agent, readOnly: true}
      volumes:
        - {name: data, emptyDir: {sizeLimit: 2Gi}}
        - {name: tmp, emptyDir: {}}
        - {name: agent, configMap: {name: agent}}
---
apiVersion: v1
kind: Service
metadata: {name: standwatch, namespace: standwatch}
spec:
  selector: {app: standwatch, role: serve}
  ports: [{name: http, port: 8020, targetPort: http}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: serve, namespace: standwatch}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: standwatch, role: serve}
