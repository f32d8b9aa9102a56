# The controller's image. Brokers and daemons get the same.
image: kynomesh:dev
# Always, IfNotPresent or Never. Empty leaves the choice to Kubernetes.
imagePullPolicy: ""
# For the controller's own pods. A set names its own in its templates.
imagePullSecrets: []

# One controller acts, and the others stand by.
replicas: 2
resources:
  requests: {cpu: 20m, memory: 64Mi}

# Run only the sets of the release's namespace, with no rights in any other.
namespaced: false
# Have cert-manager issue the webhook's certificate.
certManager: false

monitoring:
  # PodMonitors, alerts and a Grafana dashboard. It needs the Prometheus Operator.
  enabled: false
  # Any that your Prometheus selects its monitors and rules by.
  labels: {}

# Further fields of the controller's Configuration, as in docs/controller.md.
config: {}
