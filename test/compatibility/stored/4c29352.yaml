# Between them, these rings set every field that the release's CRD has, and the config has every key.
rings:
  with-sidecars:
    resources:
      - group: cert-manager.io
        resource: certificates
        controlledResources: [{ group: '', resource: secrets }]
    members: { namespace: cert-manager, serviceAccountNames: [cert-manager] }
    pools:
      - name: canary
        percent: 10
        fallback: false
        namespaceSelector:
          matchLabels: { stage: early }
          matchExpressions: [{ key: tier, operator: In, values: [free] }]
    sharding: { key: Namespace, weightBy: Load, settleSeconds: 30, rejoinSeconds: 0, drainTimeoutSeconds: 0 }
    sidecar:
      leaderElectionLease: { namespace: kube-system, name: cert-manager-controller }
      sharedNamespaces: [cert-manager]
      clusterScopedWrites: [{ group: cert-manager.io, resource: '*' }]
      crossNamespaceWrites: true
  observing:
    resources: []
    sharding: { drainTimeoutSeconds: 0 }
    sidecar: { observe: true }
  with-labels:
    resources: [{ group: '', resource: secrets }]
    namespaceSelector:
      matchLabels: { tenant: 'true' }
      matchExpressions: [{ key: tier, operator: NotIn, values: [internal] }]
    pools: [{ name: canary, percent: 0 }]
    sharding: { placement: Balanced, groupByLabel: example.com/team, quietSeconds: 3, drainTimeoutSeconds: 120 }
config:
  version: 1
  namespace: sharding-system
  logLevel: debug
  healthPort: 8082
  webhook: { serviceName: sharder, port: 443, listenPort: 10250 }
  certificate: { secretName: tls, validitySeconds: 86400, external: true, injectCaFrom: sharder }
  leaseDurationSeconds: 30
  sweepSeconds: 600
  maxConcurrentWrites: 8
  shutdownDelaySeconds: 10
