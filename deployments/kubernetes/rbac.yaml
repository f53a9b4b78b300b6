# What agentspec.yaml needs, and nothing more. examples/ops/rbac.yaml has the rules for other actions.
apiVersion: v1
kind: ServiceAccount
metadata: {name: standwatch, namespace: standwatch}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: standwatch, namespace: shop}
rules:
  - {apiGroups: [apps], resources: [deployments], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: standwatch, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: standwatch}
subjects: [{kind: ServiceAccount, name: standwatch, namespace: standwatch}]
