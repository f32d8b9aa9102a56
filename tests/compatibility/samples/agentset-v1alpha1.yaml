# Every field is set. A field of one of Kubernetes' own types has a few of that type's fields.
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentSet
metadata:
  name: team
  namespace: agents
  labels: {kueue.x-k8s.io/queue-name: research}
spec:
  pattern: Handoff
  entry: planner
  agents:
    - name: planner
      metadata:
        annotations: {example.com/note: planner}
        labels: {team: planner}
      nodeSelector: {pool: planner}
      tolerations: [{key: gpu, operator: Equal, value: "true", effect: NoExecute, tolerationSeconds: 30}]
      securityContext: {runAsUser: 1000, fsGroup: 2000}
      imagePullSecrets: [{name: pull}]
      priorityClassName: high
      priority: 100
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [east]}]}]
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
      serviceAccountName: planner
      runtimeClassName: sandbox
      automountServiceAccountToken: true
      dnsPolicy: ClusterFirstWithHostNet
      dnsConfig: {searches: [example.com], options: [{name: ndots, value: "2"}]}
      resourceClaims: [{name: gpu, resourceClaimName: one-gpu}]
      terminationGracePeriodSeconds: 300
      container:
        image: example.com/planner:1
        command: [python, agent.py]
        args: [--verbose]
        resources: {requests: {cpu: 250m}, limits: {memory: 1Gi}}
        imagePullPolicy: Always
        securityContext: {readOnlyRootFilesystem: true}
        env:
          - {name: ROLE, value: agent}
          - {name: TOKEN, valueFrom: {secretKeyRef: {name: tokens, key: agent}}}
        envFrom: [{configMapRef: {name: agent}}]
        volumeMounts: [{name: scratch, mountPath: /scratch, readOnly: true}]
        ports: [{name: a2a, containerPort: 8000}, {name: a2a-grpc, containerPort: 8001}]
        readinessProbe:
          initialDelaySeconds: 3
          timeoutSeconds: 4
          periodSeconds: 5
          successThreshold: 2
          failureThreshold: 6
        livenessProbe:
          initialDelaySeconds: 7
          timeoutSeconds: 8
          periodSeconds: 9
          successThreshold: 1
          failureThreshold: 10
        startupProbe:
          initialDelaySeconds: 11
          timeoutSeconds: 12
          periodSeconds: 13
          successThreshold: 1
          failureThreshold: 14
      brokerContainer:
        resources: {requests: {cpu: 250m}, limits: {memory: 1Gi}}
        imagePullPolicy: Always
        securityContext: {readOnlyRootFilesystem: true}
        env:
          - {name: ROLE, value: broker}
          - {name: TOKEN, valueFrom: {secretKeyRef: {name: tokens, key: broker}}}
        envFrom: [{configMapRef: {name: broker}}]
      initContainer:
        resources: {requests: {cpu: 250m}, limits: {memory: 1Gi}}
        imagePullPolicy: Always
        securityContext: {readOnlyRootFilesystem: true}
        env:
          - {name: ROLE, value: init}
          - {name: TOKEN, valueFrom: {secretKeyRef: {name: tokens, key: init}}}
        envFrom: [{configMapRef: {name: init}}]
      volumes: [{name: scratch, emptyDir: {sizeLimit: 1Gi}}]
      scale:
        disabled: true
        min: 2
        max: 9
        targetSaturationPercentage: 70
        scaleUpCooldownSeconds: 15
        scaleDownCooldownSeconds: 240
        replicasPerScaleUp: 4
        replicasPerScaleDown: 3
        replicaCapacity: 12
      rateLimit: {maxInFlight: 40, scope: Replica, countTasks: true}
      initContainers: [{name: fetch, image: "example.com/fetch:1", args: [model]}]
      sidecars: [{name: cache, image: "example.com/cache:1", ports: [{containerPort: 6379}]}]
      updateStrategy:
        type: RollingUpdate
        rollingUpdate: {maxUnavailable: 1, maxSurge: 50%}
      publicBaseURL: https://agents.example.com/planner
      driftReload: {enabled: true}
      a2a: {cardPath: "/card?full=1", paths: [/rpc, /rest], healthPath: /health, passthrough: false}
    - name: writer
      container: {image: "example.com/writer:1"}
  externalAgents: [{name: search, url: "https://search.example.com"}]
  driftReload: {enabled: true}
  templates:
    agent:
      metadata:
        annotations: {example.com/note: agents}
        labels: {team: agents}
      nodeSelector: {pool: agents}
      tolerations: [{key: gpu, operator: Equal, value: "true", effect: NoExecute, tolerationSeconds: 30}]
      securityContext: {runAsUser: 1000, fsGroup: 2000}
      imagePullSecrets: [{name: pull}]
      priorityClassName: high
      priority: 100
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [east]}]}]
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
      serviceAccountName: agents
      runtimeClassName: sandbox
      automountServiceAccountToken: true
      dnsPolicy: ClusterFirstWithHostNet
      dnsConfig: {searches: [example.com], options: [{name: ndots, value: "2"}]}
      resourceClaims: [{name: gpu, resourceClaimName: one-gpu}]
      terminationGracePeriodSeconds: 300
      brokerContainer:
        resources: {requests: {cpu: 250m}, limits: {memory: 1Gi}}
        imagePullPolicy: Always
        securityContext: {readOnlyRootFilesystem: true}
        env:
          - {name: ROLE, value: broker}
          - {name: TOKEN, valueFrom: {secretKeyRef: {name: tokens, key: broker}}}
        envFrom: [{configMapRef: {name: broker}}]
      initContainer:
        resources: {requests: {cpu: 250m}, limits: {memory: 1Gi}}
        imagePullPolicy: Always
        securityContext: {readOnlyRootFilesystem: true}
        env:
          - {name: ROLE, value: init}
          - {name: TOKEN, valueFrom: {secretKeyRef: {name: tokens, key: init}}}
        envFrom: [{configMapRef: {name: init}}]
    daemon:
      metadata:
        annotations: {example.com/note: scaler}
        labels: {team: scaler}
      nodeSelector: {pool: scaler}
      tolerations: [{key: gpu, operator: Equal, value: "true", effect: NoExecute, tolerationSeconds: 30}]
      securityContext: {runAsUser: 1000, fsGroup: 2000}
      imagePullSecrets: [{name: pull}]
      priorityClassName: high
      priority: 100
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [east]}]}]
      topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
      serviceAccountName: scaler
      runtimeClassName: sandbox
      automountServiceAccountToken: true
      dnsPolicy: ClusterFirstWithHostNet
      dnsConfig: {searches: [example.com], options: [{name: ndots, value: "2"}]}
      resourceClaims: [{name: gpu, resourceClaimName: one-gpu}]
      terminationGracePeriodSeconds: 300
      container:
        resources: {requests: {cpu: 250m}, limits: {memory: 1Gi}}
        imagePullPolicy: Always
        securityContext: {readOnlyRootFilesystem: true}
        env:
          - {name: ROLE, value: daemon}
          - {name: TOKEN, valueFrom: {secretKeyRef: {name: tokens, key: daemon}}}
        envFrom: [{configMapRef: {name: daemon}}]
status:
  conditions:
    - type: Configured
      status: "True"
      reason: Successful
      message: all is well
      observedGeneration: 4
      lastTransitionTime: "2025-01-01T00:00:00Z"
  phase: Running
  message: the daemon is starting
  lastUpdated: "2025-01-01T00:00:01Z"
  agentCount: 2
  externalAgentCount: 1
  observedGeneration: 4
  admission:
    firstReadyAt: "2025-01-01T00:00:02Z"
    position: 3
    timeouts: 5
    requeuedAt: "2025-01-01T00:00:03Z"
    retryAt: "2025-01-01T00:00:04Z"
