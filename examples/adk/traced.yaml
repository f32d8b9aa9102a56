# The two ADK agents, unchanged, under OpenTelemetry's auto-instrumentation. That passes each call's
# trace context on, so the set knows for certain which task has caused which. From the project's root:
#   pip install 'google-adk[a2a]' opentelemetry-distro opentelemetry-instrumentation-{httpx,starlette}
#   kynomesh up examples/adk/traced.yaml
#   kynomesh call hello && kynomesh tasks list
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata:
  name: traced
spec:
  pattern: Supervisor
  entry: front
  maxHops: 8
  agents:
    - name: front
      container: &adk
        command: [opentelemetry-instrument, python3, examples/adk/agent.py]
        ports: [{name: a2a, containerPort: 8000}]
        # No collector is needed.
        env:
          - {name: OTEL_TRACES_EXPORTER, value: none}
          - {name: OTEL_METRICS_EXPORTER, value: none}
          - {name: OTEL_LOGS_EXPORTER, value: none}
    - name: shouter
      container: *adk
