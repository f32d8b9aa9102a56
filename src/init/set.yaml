# On this machine:
#   kynomesh up set.yaml --env-file .env
# On a cluster that has kynomesh, once it can pull the image that the Dockerfile builds:
#   kubectl create secret generic model --from-env-file .env
#   kubectl apply -f set.yaml
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata:
  name: team
spec:
  pattern: Supervisor
  entry: shouter
  security:
    # On a cluster, no other pod can connect until it is named here.
    allowFrom: {traffic: [], metrics: []}
    # Before anyone else may, ask each caller for a credential. Each then sees only its own tasks.
    # callers: {apiKeys: {secretName: team-keys}}
  agents:
    - name: shouter
      container:
        image: shouter:dev
        command: [COMMAND]
        ports: [{name: a2a, containerPort: 8000}]
        env:
          - name: MODEL_API_KEY
            valueFrom: {secretKeyRef: {name: model, key: MODEL_API_KEY}}
        resources:
          requests: {cpu: 100m, memory: 128Mi}
          limits: {memory: 512Mi}
        securityContext:
          runAsNonRoot: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
      automountServiceAccountToken: false
      scale: {min: 1, max: 4}
      # A bound on what a model can be made to cost.
      rateLimit: {maxInFlight: 64, queue: {}}
