# Between them, these rings set every field that the release's CRD has, and the config has every key.
rings:
  by-namespace:
    resources:
      - group: paas.example.com
        resource: apps
        controlledResources: [{ group: '', resource: secrets }]
    namespaceSelector:
      matchLabels: { tenant: 'true' }
      matchExpressions: [{ key: tier, operator: NotIn, values: [internal] }]
    members: { namespace: paas-system, serviceAccountNames: [paas] }
    sharding:
      key: Namespace
      placement: Balanced
      groupByLabel: example.com/team
      settleSeconds: 30
      quietSeconds: 3
      drainTimeoutSeconds: 120
      rejoinSeconds: 60
  by-hash:
    resources: [{ group: '', resource: secrets }]
    sharding: { placement: Hash }
  by-object:
    resources: [{ group: '', resource: secrets }]
    sharding: { key: Object }
  without-sharding:
    resources: [{ group: '', resource: secrets }]
config:
  version: 1
  namespace: sharding-system
  logLevel: warn
  healthPort: 8082
  webhook: { serviceName: sharder, port: 443 }
  certificate: { secretName: tls, validitySeconds: 86400, external: true, injectCaFrom: sharder }
  leaseDurationSeconds: 30
  sweepSeconds: 600
  maxConcurrentWrites: 8
  shutdownDelaySeconds: 10
