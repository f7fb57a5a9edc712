# yaml-language-server: $schema=../../docs/rehearsal.schema.json
# Fails: checkout gets its room at once, and reports pays for it.
name: A critical workload preempts another
start:
  nodes:
    - {count: 2, cpu: 4}
  manifests: [manifests/priorities.yaml]
pods:
  - {of: deployment/reports, shutdown: 20s}
timeline:
  - {at: 30s, scale: deployment/checkout, replicas: 6}
duration: 3m
expect:
  - {pending: deployment/checkout, atMost: 30s}
  - {available: deployment/reports, atLeast: 50%}
