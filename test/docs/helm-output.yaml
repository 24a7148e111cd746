# What `helm template` prints for the examples, which have no network: the Deployments of their charts, in outline.
apiVersion: apps/v1
kind: Deployment
metadata: { name: cert-manager, namespace: cert-manager }
spec:
  selector: { matchLabels: { app: controller } }
  template:
    metadata: { labels: { app: controller } }
    spec: { serviceAccountName: cert-manager, containers: [{ name: controller, image: example.com/controller }] }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: cert-manager-webhook, namespace: cert-manager }
spec:
  selector: { matchLabels: { app: webhook } }
  template:
    metadata: { labels: { app: webhook } }
    spec: { serviceAccountName: cert-manager-webhook, containers: [{ name: webhook, image: example.com/webhook }] }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: greeter, namespace: greeter-system }
spec:
  selector: { matchLabels: { app: greeter } }
  template:
    metadata: { labels: { app: greeter } }
    spec: { serviceAccountName: greeter, containers: [{ name: operator, image: example.com/greeter }] }
