name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { node: 20, kubernetes: 1.29.4 }
          - { node: 24, kubernetes: 1.34.3 }
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade and compatibility tests build released commits from the history.
          fetch-depth: 0
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - uses: mamba-org/setup-micromamba@v2
      # The local cluster gives pods their in-cluster paths in user namespaces, which Ubuntu restricts.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # They share the machine's network, and a sidecar listens on port 443.
      - run: sudo sysctl net.ipv4.ip_unprivileged_port_start=443
      - run: .ci/run
        env:
          KUBERNETES_VERSION: ${{ matrix.kubernetes }}

  # The only job in which pods are containers, under a real kubelet.
  kind:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
          cache: npm
      - uses: helm/kind-action@v1
        with:
          cluster_name: sharding
      - run: npm ci --ignore-scripts --no-audit --no-fund
      - run: kind get kubeconfig --name sharding >"$RUNNER_TEMP/kubeconfig"
      - run: npm run test:cluster -- --kubeconfig "$RUNNER_TEMP/kubeconfig"
