# Each sets `job`, so that the alerts and the dashboard work in whichever namespace these are put.
# A set that has NetworkPolicies has to name Prometheus in its `security.allowFrom.metrics`.
# Each set has an authority of its own, so no one certificate could verify them all.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: kynomesh-broker
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels:
      app.kubernetes.io/part-of: kynomesh
      app.kubernetes.io/component: agent
  podMetricsEndpoints:
    - port: introspect
      interval: 30s
      scheme: https
      tlsConfig: {insecureSkipVerify: true}
      relabelings:
        - {targetLabel: job, replacement: kynomesh-broker}
        - sourceLabels: [__meta_kubernetes_pod_label_kynomesh_kyno_sh_agentset_name]
          targetLabel: agentSet
        - sourceLabels: [__meta_kubernetes_pod_label_kynomesh_kyno_sh_agentdeploy_name]
          targetLabel: agentDeploy
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: kynomesh-daemon
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels:
      app.kubernetes.io/part-of: kynomesh
      app.kubernetes.io/component: daemon
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
      scheme: https
      tlsConfig: {insecureSkipVerify: true}
      # The autoscaler's series have `namespace` and `agentSet` already.
      honorLabels: true
      relabelings:
        - {targetLabel: job, replacement: kynomesh-daemon}
        - sourceLabels: [__meta_kubernetes_pod_label_kynomesh_kyno_sh_agentset_name]
          targetLabel: agentSet
      metricRelabelings:
        # The daemon_* series spell it in lower case.
        - {sourceLabels: [agentdeploy], regex: (.+), targetLabel: agentDeploy}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: kynomesh-controller
spec:
  namespaceSelector: {any: true}
  selector:
    matchLabels:
      app.kubernetes.io/part-of: kynomesh
      app.kubernetes.io/component: controller-manager
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
      scheme: http
      relabelings:
        - {targetLabel: job, replacement: kynomesh-controller}
