# Flux creates the workloads once and then leaves them to Savegate. It waits for each upgrade's outcome.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: orders, namespace: flux-system}
spec:
  interval: 10m
  sourceRef: {kind: GitRepository, name: deploy}
  path: ./orders
  targetNamespace: shop
  prune: true
  # With force, a denial by the guard would have Flux delete the workload.
  force: false
  wait: true
  # A wait for an approval or a window counts too. Past this, Flux reports it and looks again.
  timeout: 30m
  patches:
    - target: {labelSelector: savegate.dev/guarded=true}
      patch: |
        kind: any
        metadata:
          name: any
          annotations:
            kustomize.toolkit.fluxcd.io/ssa: IfNotPresent
            kustomize.toolkit.fluxcd.io/prune: disabled
