# Only the required fields are set, so this fails to open if another becomes required.
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentDeploy
metadata:
  name: a
spec:
  name: a
  container: {image: i}
