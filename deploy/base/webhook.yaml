apiVersion: v1
kind: Service
metadata:
  name: kynomesh-webhook-service
  namespace: kynomesh-system
  labels:
    app.kubernetes.io/part-of: kynomesh
spec:
  selector:
    app.kubernetes.io/part-of: kynomesh
    app.kubernetes.io/component: controller-manager
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kynomesh-validating-webhook-configuration
  labels:
    app.kubernetes.io/part-of: kynomesh
webhooks:
  - name: validate.kynomesh.kyno.sh
    admissionReviewVersions: [v1]
    sideEffects: None
    # The controller checks each spec again, so an apply need not fail while no replica answers.
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service: {name: kynomesh-webhook-service, namespace: kynomesh-system, path: /validate}
    rules:
      - apiGroups: [kynomesh.kyno.sh]
        apiVersions: [v1alpha1]
        resources: [agentsets, agentdeploys]
        operations: [CREATE, UPDATE]
