# A graph on LangGraph's development server. From the project's root:
#   pip install 'langgraph-cli[inmem]'
#   kynomesh up examples/langgraph/set.yaml
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata:
  name: langgraph
spec:
  pattern: Supervisor
  entry: shouter
  agents:
    - name: shouter
      container:
        command: [langgraph, dev, --config=examples/langgraph/langgraph.json, --port=$(PORT)]
        args: [--no-browser, --no-reload, --n-jobs-per-worker=4]
        ports: [{name: a2a, containerPort: 8000}]
        env:
          - {name: LANGGRAPH_CLI_NO_ANALYTICS, value: "1"}
          - {name: LANGGRAPH_NO_VERSION_CHECK, value: "1"}
      a2a:
        # A card for each graph, under an id that follows from the graph's name.
        cardPath: /a2a/94b858f7-2b19-518e-bfe6-8e4e55b6c909/.well-known/agent-card.json
        # Its own API would run the graph past the cap.
        passthrough: false
      scale: {max: 2, replicaCapacity: 4}
      rateLimit: {maxInFlight: 8}
