apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sharding:ring:paas-controller:sharder
rules:
  - apiGroups:
      - paas.example.com
    resources:
      - apps
    verbs:
      - list
      - patch
      - watch
  - apiGroups:
      - ""
    resources:
      - secrets
      - configmaps
    verbs:
      - list
      - patch
      - watch
  - apiGroups:
      - ""
    resources:
      - namespaces
    verbs:
      - patch
  - apiGroups:
      - admissionregistration.k8s.io
    resources:
      - mutatingwebhookconfigurations
    verbs:
      - list
      - watch
  - apiGroups:
      - admissionregistration.k8s.io
    resourceNames:
      - controllerring-paas-controller
    resources:
      - mutatingwebhookconfigurations
    verbs:
      - get
      - create
      - update
      - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sharding:ring:paas-controller:sharder
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sharding:ring:paas-controller:sharder
subjects:
  - kind: ServiceAccount
    name: sharder
    namespace: sharding-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sharding:ring:paas-controller:certificate
  namespace: sharding-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sharding:sharder:certificate
subjects:
  - kind: ServiceAccount
    name: sharder
    namespace: sharding-system
---
apiVersion: sharding.timebertt.dev/v1alpha1
kind: ControllerRing
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false,SkipDryRunOnMissingResource=true
    argocd.argoproj.io/sync-wave: "1"
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: paas-controller
spec:
  members:
    namespace: paas-system
    serviceAccountNames:
      - paas-controller
    workloads:
      - kind: Deployment
        name: paas-controller
  resources:
    - controlledResources:
        - group: ""
          resource: secrets
      group: paas.example.com
      resource: apps
    - controlledResources:
        - group: ""
          resource: configmaps
      group: ""
      resource: secrets
  sharding:
    key: Namespace
    placement: Balanced
