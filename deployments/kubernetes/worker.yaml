apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, namespace: standwatch}
spec:
  replicas: 2
  selector:
    matchLabels: {app: standwatch, role: worker}
  template:
    metadata:
      labels: {app: standwatch, role: worker}
    spec:
      serviceAccountName: standwatch
      terminationGracePeriodSeconds: 45  # past STANDWATCH_DRAIN
      enableServiceLinks: false  # they would set variables that read as settings
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: standwatch
          args: [worker, /agent/agentspec.yaml]
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: standwatch}
          env:
            - {name: STANDWATCH_METRICS_HOST, value: 0.0.0.0}
            - {name: STANDWATCH_METRICS_PORT, value: "9020"}
          startupProbe:
            httpGet: {path: /metrics, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /metrics, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /metrics, port: http}
            timeoutSeconds: 6
          ports: [{name: http, containerPort: 9020}]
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
