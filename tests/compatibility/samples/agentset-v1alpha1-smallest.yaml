# Only the required fields are set, so this fails to open if another becomes required.
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata:
  name: s
spec:
  pattern: Supervisor
  entry: a
  agents: [{name: a, container: {image: i}}]
