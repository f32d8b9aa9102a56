apiVersion: v1
kind: ServiceAccount
metadata:
  name: kynomesh-controller
  namespace: kynomesh-system
  labels:
    app.kubernetes.io/part-of: kynomesh
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kynomesh-controller
  labels:
    app.kubernetes.io/part-of: kynomesh
# It deletes only what a spec no longer asks for, and never a Secret or a volume claim.
rules:
  - apiGroups: [kynomesh.kyno.sh]
    resources: [agentsets]
    verbs: [list, watch]
  - apiGroups: [kynomesh.kyno.sh]
    resources: [agentdeploys]
    verbs: [get, list, watch, create, patch, update, delete]
  # It holds the scale subresource only to grant it to daemons, and so needs no `escalate` or `bind`.
  - apiGroups: [kynomesh.kyno.sh]
    resources: [agentsets/status, agentdeploys/status, agentdeploys/scale]
    verbs: [patch]
  # For owner references that block a foreground deletion.
  - apiGroups: [kynomesh.kyno.sh]
    resources: [agentsets/finalizers, agentdeploys/finalizers]
    verbs: [update]
  # `patch` marks cordoned pods, and sets deletion costs before a scale-down.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [configmaps, persistentvolumeclaims, secrets, serviceaccounts]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch, create, patch]
  # `update` takes out what a hand edit has added to a spec.
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, update]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kynomesh-controller
  labels:
    app.kubernetes.io/part-of: kynomesh
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kynomesh-controller
subjects:
  - kind: ServiceAccount
    name: kynomesh-controller
    namespace: kynomesh-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kynomesh-leader-election
  namespace: kynomesh-system
  labels:
    app.kubernetes.io/part-of: kynomesh
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kynomesh-leader-election
  namespace: kynomesh-system
  labels:
    app.kubernetes.io/part-of: kynomesh
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kynomesh-leader-election
subjects:
  - kind: ServiceAccount
    name: kynomesh-controller
    namespace: kynomesh-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kynomesh-cluster-objects
  labels:
    app.kubernetes.io/part-of: kynomesh
rules:
  # For the webhook's CA bundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [kynomesh-validating-webhook-configuration]
    verbs: [get, list, watch, patch]
  # For the start-up gate's namespaceSelector.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kynomesh-cluster-objects
  labels:
    app.kubernetes.io/part-of: kynomesh
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kynomesh-cluster-objects
subjects:
  - kind: ServiceAccount
    name: kynomesh-controller
    namespace: kynomesh-system
---
# These two add to Kubernetes' own roles. `admin` includes `edit`, which includes `view`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kynomesh-aggregate-to-view
  labels:
    app.kubernetes.io/part-of: kynomesh
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [kynomesh.kyno.sh]
    resources: [agentsets, agentsets/status, agentdeploys, agentdeploys/status, agentdeploys/scale]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kynomesh-aggregate-to-edit
  labels:
    app.kubernetes.io/part-of: kynomesh
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [kynomesh.kyno.sh]
    resources: [agentsets, agentdeploys]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [kynomesh.kyno.sh]
    resources: [agentdeploys/scale]
    verbs: [update, patch]
