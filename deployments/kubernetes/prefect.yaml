# One Prefect server, from the same image, so that its version is the client's.
apiVersion: apps/v1
kind: Deployment
metadata: {name: prefect, namespace: standwatch}
spec:
  replicas: 1
  strategy: {type: Recreate}  # two at once would need Redis for their own messages
  selector:
    matchLabels: {app: standwatch, role: prefect}
  template:
    metadata:
      labels: {app: standwatch, role: prefect}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would set variables that read as settings
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: prefect
          image: standwatch
          command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
          envFrom:
            - secretRef: {name: prefect}
          env:
            - {name: PREFECT_SERVER_ANALYTICS_ENABLED, value: "false"}
            - {name: PREFECT_SERVER_UI_API_URL, value: /api}
            - {name: PREFECT_SERVER_UI_STATIC_DIRECTORY, value: /data/ui}
            - {name: PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED, value: "events,flow_runs"}
            - {name: PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD, value: P3D}
            - {name: PREFECT_SERVER_EVENTS_RETENTION_PERIOD, value: P3D}
          startupProbe:
            httpGet: {path: /api/health, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /api/health, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /api/health, port: http}
            timeoutSeconds: 6
          ports: [{name: http, containerPort: 4200}]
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
      volumes:
        - {name: data, emptyDir: {sizeLimit: 2Gi}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: prefect, namespace: standwatch}
spec:
  selector: {app: standwatch, role: prefect}
  ports: [{name: http, port: 4200, targetPort: http}]
