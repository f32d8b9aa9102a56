# Two agents on the Kynomesh SDK. From the project's root:
#   pip install kynomesh==0.1.2
#   kynomesh up examples/kynomesh-sdk/set.yaml
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata:
  name: relay
spec:
  pattern: Supervisor
  entry: first
  agents:
    - name: first
      container: &relay
        command: [python3, examples/kynomesh-sdk/agent.py]
    - name: second
      container: *relay
