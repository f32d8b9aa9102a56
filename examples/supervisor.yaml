# The entry calls all the others, which call nobody.
#   kynomesh up examples/supervisor.yaml
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata:
  name: research
spec:
  pattern: Supervisor
  entry: coordinator
  agents:
    - name: coordinator
      container: &sample
        image: kynomesh:dev
        command: [kynomesh, sample-agent]
    - name: searcher
      container:
        <<: *sample
        args: [--work-time=200ms, --capacity=4]
      scale: {max: 8}
    - name: writer
      container:
        <<: *sample
        args: [--work-time=500ms]
      rateLimit: {maxInFlight: 16}
