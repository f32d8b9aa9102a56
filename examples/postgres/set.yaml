# An a2a-sdk agent whose replicas share a PostgreSQL database. From the project's root:
#   pip install 'a2a-sdk[http-server,postgresql]' uvicorn
#   DATABASE_URL=postgresql+asyncpg://USER@localhost/DATABASE kynomesh up examples/postgres/set.yaml
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata:
  name: postgres
spec:
  pattern: Supervisor
  entry: greeter
  agents:
    - name: greeter
      container:
        # In a pod, give it DATABASE_URL from a Secret, with `env` or `envFrom`.
        command: [python3, examples/postgres/agent.py]
        ports: [{name: a2a, containerPort: 8000}]
      scale: {min: 3}
      # No conversation is lost with a replica, so one that is to go need not wait.
      conversations: {holdSeconds: 0}
