# Routes agents.example.com to the entry agent of docs/tutorial.md through Traefik, on all three bindings.
#
# Give that agent `publicBaseURL: https://agents.example.com`, so that its card has this address. gRPC needs HTTP/2
# from the gateway to the broker:
#   kubectl annotate service team-ingress traefik.ingress.kubernetes.io/service.serversscheme=h2c
# Add no retries: a send that has reached the agent would run twice.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: team
spec:
  rules:
    - host: agents.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: team-ingress, port: {number: 8490}}
