# Every field is set, and none to its default where another value is allowed.
apiVersion: config.kynomesh.kyno.sh/v1beta1
kind: Configuration
namespace: operators
leaderElection:
  leaderElect: true
  leaseDuration: 45s
  renewDeadline: 30s
  retryPeriod: 5s
  resourceLock: leases
  resourceName: leader.example.com
  resourceNamespace: locks
health:
  healthProbeBindAddress: 127.0.0.1:9081
  readinessEndpointName: ready
  livenessEndpointName: live
metrics:
  bindAddress: 127.0.0.1:9080
  enableClusterQueueResources: true
pprofBindAddress: 127.0.0.1:9082
controller:
  groupKindConcurrency:
    AgentDeploy.kynomesh.kyno.sh: 7
    AgentSet.kynomesh.kyno.sh: 3
  cacheSyncTimeout: 1m30s
clientConnection:
  qps: 12.5
  burst: 40
webhook:
  port: 9444
  host: 127.0.0.1
  certDir: /etc/webhook
internalCertManagement:
  enable: false
  webhookServiceName: hooks
  webhookSecretName: hooks-cert
waitForPodsReady:
  enable: true
  timeout: 1h2m3s
  blockAdmission: false
manageJobsWithoutQueueName: true
integrations:
  frameworks: [pod, batch/job]
  podOptions:
    namespaceSelector:
      matchLabels: {team: research}
      matchExpressions: [{key: stage, operator: NotIn, values: [system]}]
    podSelector:
      matchLabels: {gated: "true"}
      matchExpressions: [{key: size, operator: In, values: [large]}]
queueVisibility:
  clusterQueues:
    maxCount: 25
  updateIntervalSeconds: 9
