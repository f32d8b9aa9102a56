# A stock a2a-sdk agent. From the project's root:
#   pip install 'a2a-sdk[http-server]' uvicorn
#   kynomesh up examples/a2a-sdk/set.yaml
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata:
  name: python
spec:
  pattern: Supervisor
  entry: shouter
  agents:
    - name: shouter
      container:
        command: [python3, examples/a2a-sdk/agent.py]
        # In a pod, PORT is this number. `kynomesh up` gives each replica a free one.
        ports: [{name: a2a, containerPort: 8000}]
