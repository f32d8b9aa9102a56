# Two agents on Google's ADK. From the project's root:
#   pip install 'google-adk[a2a]'
#   kynomesh up examples/adk/set.yaml
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata:
  name: adk
spec:
  pattern: Supervisor
  entry: front
  agents:
    - name: front
      container: &adk
        command: [python3, examples/adk/agent.py]
        ports: [{name: a2a, containerPort: 8000}]
      scale: {max: 1}
    - name: shouter
      container: *adk
      scale: {max: 2, replicaCapacity: 4}
      rateLimit: {maxInFlight: 8}
