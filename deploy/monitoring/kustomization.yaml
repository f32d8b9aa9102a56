# Scraping, alerts and a dashboard, for a cluster that has the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kynomesh-system
resources: [podmonitors.yaml, alerts.yaml]
labels:
  # Add any label that your Prometheus selects its monitors and rules by.
  - pairs:
      app.kubernetes.io/part-of: kynomesh
configMapGenerator:
  - name: kynomesh-dashboard
    files: [kynomesh.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"}
