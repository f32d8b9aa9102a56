# Only the holders of these keys get in, only through `front`, and each sees only its own tasks.
#   kynomesh call --api-key example-key-of-alice hello
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata:
  name: secured
spec:
  pattern: Sequential
  entry: front
  security:
    topology: Enforce
    callers:
      apiKeys: {secretName: team-keys}
    # On a cluster that enforces NetworkPolicies, only these can connect from outside the set.
    allowFrom:
      traffic:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: gateway}}
      metrics:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  agents:
    - name: front
      container:
        image: kynomesh:dev
        command: [kynomesh, sample-agent]
    - name: back
      container:
        image: kynomesh:dev
        command: [kynomesh, sample-agent]
---
apiVersion: v1
kind: Secret
metadata:
  name: team-keys
stringData:
  # Make real ones with `openssl rand -hex 32`.
  alice: example-key-of-alice
  bob: example-key-of-bob
