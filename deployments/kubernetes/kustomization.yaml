# Standwatch in the namespace "standwatch", looking after the namespace "shop".
# It needs PostgreSQL, Redis and the Secrets that docs/operations.md describes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, rbac.yaml, serve.yaml, worker.yaml, prefect.yaml]
images:
  - {name: standwatch, newName: standwatch, newTag: 0.1.0}  # where you pushed the image
configMapGenerator:  # an edit gives a new name, which rolls the pods
  - name: agent
    namespace: standwatch
    files: [agentspec.yaml]
  - name: settings
    namespace: standwatch
    literals:
      - PREFECT_API_URL=http://prefect:4200/api
      - PREFECT_UI_URL=http://127.0.0.1:4200
      - STANDWATCH_PUBLIC_URL=http://127.0.0.1:8020
