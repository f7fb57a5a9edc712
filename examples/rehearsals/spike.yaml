# yaml-language-server: $schema=../../docs/rehearsal.schema.json
# Fails: the autoscaler waits for metrics, its Pods for a node, and the requests for them all.
name: A spike outruns the autoscaler
start:
  nodes:
    - {count: 2, max: 6, cpu: 4}
  manifests: [manifests/shop.yaml]
timing: {startup: 20s, nodeBoot: 90s}
timeline:
  - {demand: service/shop, curve: "200, 1m=200, 90s~1000, 7m=1000, 8m~200", perPod: 100}
duration: 16m
expect:
  - {lostRequests: service/shop, atMost: 1%}
  - {pending: deployment/shop, atMost: 1m}
  - {available: deployment/shop, atLeast: 3}
