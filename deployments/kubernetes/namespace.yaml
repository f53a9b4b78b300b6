apiVersion: v1
kind: Namespace
metadata:
  name: standwatch
  labels:
    pod-security.kubernetes.io/enforce: restricted
