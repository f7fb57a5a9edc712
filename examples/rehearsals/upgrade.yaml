# yaml-language-server: $schema=../../docs/rehearsal.schema.json
# Passes: the budget lets one database Pod go at a time.
name: A node upgrade within the budget
start:
  nodes:
    - {count: 4, cpu: 4, zones: [a, b]}
  manifests: [manifests/database.yaml, manifests/web.yaml]
timeline:
  - {apply: manifests/budget-of-one.yaml}
  - {at: 10s, upgrade: all}
expect:
  - {drain: all, atMost: 5m}
  - {available: statefulset/db, atLeast: 2}
