# A controller whose webhook has its certificate from cert-manager.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, certificate.yaml]
patches:
  - target: {kind: ConfigMap}
    patch: |
      - op: replace
        path: /data/config.yaml
        value: |
          apiVersion: config.kynomesh.kyno.sh/v1beta1
          kind: Configuration
          leaderElection: {leaderElect: true}
          clientConnection: {qps: 50, burst: 100}
          internalCertManagement: {enable: false}
          webhook: {certDir: /etc/webhook}
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: webhook, secret: {secretName: kynomesh-webhook-tls}}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: webhook, mountPath: /etc/webhook}
  - target: {kind: ValidatingWebhookConfiguration}
    patch: |
      - op: add
        path: /metadata/annotations
        value: {cert-manager.io/inject-ca-from: kynomesh-system/kynomesh-webhook}
