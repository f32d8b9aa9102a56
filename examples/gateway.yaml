# Routes https://agents.example.com to the entry agent of examples/supervisor.yaml, for JSON-RPC and REST.
#
# Give that agent `publicBaseURL: https://agents.example.com`, so that its card has this address.
# If the set has NetworkPolicies, name the gateway's pods in its `security.allowFrom.traffic`, as secured.yaml does.
# For gRPC, add a GRPCRoute to the same Service and port, if your gateway allows both on one host name.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: research
spec:
  parentRefs:
    - name: public
  hostnames: [agents.example.com]
  rules:
    - backendRefs:
        - {name: research-ingress, port: 8490}
      # A stream or a blocking send lasts as long as its task, and gateways on Envoy end a request after 15 s
      # by default. 0s turns the limit off. A gateway may also have an idle timeout of its own, which has to be
      # longer than the agent's longest silence.
      timeouts:
        request: 0s
        backendRequest: 0s
      # Add no retries: a send that has reached the agent would run twice.
