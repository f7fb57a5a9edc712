# yaml-language-server: $schema=../../docs/rehearsal.schema.json
# Passes: two Pods are in each zone. Requests are lost only until the dead nodes are noticed.
name: A zone dies, with spread
start:
  nodes:
    - {name: large, count: 6, cpu: 16, zones: [b]}
    - {name: small, count: 2, cpu: 4, zones: [a, c]}
  manifests: [manifests/web-spread.yaml]
timeline:
  - {demand: service/web, curve: 300, perPod: 100}
  - {at: 1m, lose: zone=b}
duration: 10m
expect:
  - {available: deployment/web, atLeast: 4}
  - {lostRequests: service/web, atMost: 5%}
