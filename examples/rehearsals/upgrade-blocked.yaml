# yaml-language-server: $schema=../../docs/rehearsal.schema.json
# Fails: the budget wants all three database Pods, so no node that has one can be drained.
name: A budget blocks a node upgrade
start:
  nodes:
    - {count: 4, cpu: 4, zones: [a, b]}
  manifests: [manifests/database.yaml, manifests/web.yaml]
timeline:
  - {at: 10s, upgrade: all}
expect:
  - {drain: all, atMost: 5m}
  - {available: statefulset/db, atLeast: 2}
