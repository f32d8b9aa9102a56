# Each agent may pass the work to any other.
#   kynomesh up examples/handoff.yaml
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata:
  name: support
spec:
  pattern: Handoff
  entry: triage
  agents:
    - name: billing
      container: &sample
        image: kynomesh:dev
        command: [kynomesh, sample-agent]
    - name: triage
      container: *sample
      scale: {min: 2}
    - name: refunds
      container: *sample
