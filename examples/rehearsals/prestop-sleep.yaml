# yaml-language-server: $schema=../../docs/rehearsal.schema.json
# Passes: a preStop hook keeps each old Pod serving until the proxies have heard.
name: A preStop sleep wins the race
start:
  nodes:
    - {count: 3}
  manifests: [manifests/web-graceful.yaml]
timing: {shutdown: 0s, endpoints: 2s}
timeline:
  - {demand: service/web, curve: 600}
  - {at: 10s, setImage: deployment/web, image: "web:2"}
duration: 1m
expect:
  - {lostRequests: service/web, atMost: 0}
  - {rollout: deployment/web, atMost: 45s}
