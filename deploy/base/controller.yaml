apiVersion: v1
kind: ConfigMap
metadata:
  name: kynomesh-controller
  namespace: kynomesh-system
  labels:
    app.kubernetes.io/part-of: kynomesh
data:
  # It is read at the start, so restart the controller after an edit.
  config.yaml: |
    apiVersion: config.kynomesh.kyno.sh/v1beta1
    kind: Configuration
    leaderElection:
      leaderElect: true
    clientConnection:
      qps: 50
      burst: 100
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kynomesh-controller
  namespace: kynomesh-system
  labels:
    app.kubernetes.io/part-of: kynomesh
    app.kubernetes.io/component: controller-manager
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/part-of: kynomesh
      app.kubernetes.io/component: controller-manager
  template:
    metadata:
      labels:
        app.kubernetes.io/part-of: kynomesh
        app.kubernetes.io/component: controller-manager
    spec:
      serviceAccountName: kynomesh-controller
      # This group may read /bin/kynomesh, where the CPU profiler finds its symbols.
      securityContext: {supplementalGroups: [65533]}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: controller-manager
      volumes:
        - name: config
          configMap: {name: kynomesh-controller}
        # For the CPU profiler.
        - name: tmp
          emptyDir: {}
      containers:
        # Brokers and daemons get this container's image and pull policy.
        - name: controller
          image: kynomesh:dev
          command: [/bin/kynomesh]
          args: [controller, --config=/etc/kynomesh/config.yaml]
          volumeMounts:
            - {name: config, mountPath: /etc/kynomesh}
            - {name: tmp, mountPath: /tmp}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8081
            - name: webhook
              containerPort: 9443
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 20m, memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kynomesh-controller
  namespace: kynomesh-system
  labels:
    app.kubernetes.io/part-of: kynomesh
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/part-of: kynomesh
      app.kubernetes.io/component: controller-manager
