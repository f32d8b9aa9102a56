# Every field is set. A field of one of Kubernetes' own types has a few of that type's fields.
apiVersion: kynomesh.kyno.sh/v1alpha1
kind: AgentDeploy
metadata:
  name: team-planner
  namespace: agents
spec:
  name: planner
  agentSetName: team
  replicas: 3
  topology:
    pattern: Handoff
    isEntry: true
    peers:
      - {name: writer, kind: Managed}
      - {name: search, kind: External, url: "https://search.example.com"}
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
status:
  conditions:
    - type: Deployed
      status: "True"
      reason: Successful
      message: all is well
      observedGeneration: 4
      lastTransitionTime: "2025-01-01T00:00:00Z"
  phase: Running
  replicas: 6
  desiredReplicas: 5
  selector: app.kubernetes.io/name=team-planner
  reason: Progressing
  message: a rollout is under way
  lastScaledAt: "2025-01-01T00:00:01Z"
  observedGeneration: 4
  readyReplicas: 3
  updatedReplicas: 2
  updatedReadyReplicas: 1
  currentHash: old-hash
  updateHash: new-hash
  autoscaler:
    kneePerReplica: 16
    confidencePercentage: 90
    desiredReplicas: 5
    reason: the load has risen
    replicaCosts: [{name: team-planner-1, cost: 101}]
  card:
    hash: card-hash
    since: "2025-01-01T00:00:02Z"
    causes: [writer]
    reloadedFor: {writer: "2025-01-01T00:00:03Z"}
    replacing: old-hash
