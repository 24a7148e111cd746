apiVersion: v1
kind: ServiceAccount
metadata: { name: greeter, namespace: '{{ .Release.Namespace }}' }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: greeter }
rules:
  - { apiGroups: [example.com], resources: [greetings], verbs: [list, watch, patch] }
  - { apiGroups: [''], resources: [configmaps], verbs: [list, watch, create, patch] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: greeter }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: greeter }
subjects:
  - { kind: ServiceAccount, name: greeter, namespace: '{{ .Release.Namespace }}' }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: greeter, namespace: '{{ .Release.Namespace }}' }
spec:
  replicas: 1
  selector:
    matchLabels: { app: greeter }
  template:
    metadata:
      labels: { app: greeter }
    spec:
      serviceAccountName: greeter
      containers:
        - name: operator
          image: example.com/greeter:1.0.0
          args: [--leader-elect, '--greeting={{ .Values.greeting }}']
