# A stock agent on the JavaScript SDK. From the project's root:
#   npm install --prefix examples/javascript
#   kynomesh up examples/javascript/set.yaml
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata:
  name: javascript
spec:
  pattern: Supervisor
  entry: shouter
  agents:
    - name: shouter
      container:
        command: [node, examples/javascript/agent.js]
        # In a pod, PORT is this number. `kynomesh up` gives each replica a free one.
        ports: [{name: a2a, containerPort: 8000}]
