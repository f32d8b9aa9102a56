# A controller that runs the sets of its own namespace, and has no rights in any other.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kynomesh-system
resources: [../base]
patches:
  - target: {kind: ClusterRole, name: kynomesh-controller}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: Role}
      - {op: add, path: /metadata/namespace, value: kynomesh-system}
  - target: {kind: ClusterRoleBinding, name: kynomesh-controller}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: RoleBinding}
      - {op: replace, path: /roleRef/kind, value: Role}
      - {op: add, path: /metadata/namespace, value: kynomesh-system}
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --namespaced}
  - target: {kind: ValidatingWebhookConfiguration}
    patch: |
      - op: add
        path: /webhooks/0/namespaceSelector
        value: {matchLabels: {kubernetes.io/metadata.name: kynomesh-system}}
