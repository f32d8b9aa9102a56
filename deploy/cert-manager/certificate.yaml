apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: kynomesh-webhook
  namespace: kynomesh-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: kynomesh-webhook
  namespace: kynomesh-system
spec:
  secretName: kynomesh-webhook-tls
  dnsNames: [kynomesh-webhook-service.kynomesh-system.svc]
  issuerRef: {name: kynomesh-webhook}
