apiVersion: v1
kind: Namespace
metadata:
  name: kynomesh-system
  labels:
    app.kubernetes.io/part-of: kynomesh
