# Only the agents know their capacities, so the daemon has to learn them. It would take five minutes
# to learn that no caller comes back, so it is told.
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata:
  name: demo
spec:
  pattern: Supervisor
  entry: coordinator
  agents:
    - name: coordinator
      container:
        command: [kynomesh, sample-agent]
      scale: {max: 2}
      conversations: {holdIdle: Never}
    - name: searcher
      container:
        command: [kynomesh, sample-agent, --work-time=200ms, --capacity=4]
      scale: {max: 10}
      conversations: {holdIdle: Never}
    - name: writer
      container:
        command: [kynomesh, sample-agent, --work-time=500ms, --capacity=12]
      scale: {max: 10}
      conversations: {holdIdle: Never}
