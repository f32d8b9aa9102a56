# An agent that tells a webhook how its task goes. From the project's root:
#   pip install 'a2a-sdk[http-server]' uvicorn
#   kynomesh up examples/push/set.yaml
#   python3 examples/push/caller.py http://127.0.0.1:8490
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata:
  name: push
spec:
  pattern: Supervisor
  entry: worker
  agents:
    - name: worker
      container:
        command: [python3, examples/push/agent.py]
        # In a pod, PORT is this number. `kynomesh up` gives each replica a free one.
        ports: [{name: a2a, containerPort: 8000}]
