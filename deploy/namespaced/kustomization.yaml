# A controller that has rights in its own namespace only, and runs the sets that are there.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kynomesh-system
resources: [../base]
patches:
  - target: {kind: ClusterRole}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: Role}
      - {op: add, path: /metadata/namespace, value: kynomesh-system}
  - target: {kind: ClusterRoleBinding}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: RoleBinding}
      - {op: replace, path: /roleRef/kind, value: Role}
      - {op: add, path: /metadata/namespace, value: kynomesh-system}
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --namespaced}
