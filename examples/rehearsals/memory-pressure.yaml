# yaml-language-server: $schema=../../docs/rehearsal.schema.json
# Fails: the node evicts the Pod that is furthest over its request, and it is the only one of its kind.
name: A node runs short of memory
start:
  nodes:
    - {count: 1, memory: 8Gi}
  manifests: [manifests/web.yaml, manifests/cache.yaml]
pods:
  - {of: deployment/cache, memory: 3Gi}
timeline:
  - {at: 1m, memoryPressure: node/sim-1, memory: 60%, for: 2m}
duration: 10m
expect:
  - {available: deployment/cache, atLeast: 1}
  - {available: deployment/web, atLeast: 100%}
