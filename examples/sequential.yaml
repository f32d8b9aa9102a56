# Each agent calls the next.
#   kynomesh up examples/sequential.yaml
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata:
  name: pipeline
spec:
  pattern: Sequential
  entry: draft
  agents:
    - name: draft
      container: &sample
        image: kynomesh:dev
        command: [kynomesh, sample-agent, --work-time=$(WORK_TIME)]
        env:
          - {name: WORK_TIME, value: 100ms}
    - name: review
      container: *sample
    - name: publish
      container: *sample
