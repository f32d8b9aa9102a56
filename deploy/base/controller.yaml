apiVersion: apps/v1
kind: Deployment
metadata:
  name: kynomesh-controller
  namespace: kynomesh-system
  labels:
    app.kubernetes.io/part-of: kynomesh
    app.kubernetes.io/component: controller-manager
spec:
  # There is no leader election, so no two may run at once.
  replicas: 1
  strategy:
    type: Recreate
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
      containers:
        # Brokers and daemons get this container's image and pull policy.
        - name: controller
          image: kynomesh:dev
          command: [/bin/kynomesh]
          args: [controller, "--metrics-listen=0.0.0.0:8080"]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: metrics
              containerPort: 8080
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 20m, memory: 64Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
