# yaml-language-server: $schema=../../docs/rehearsal.schema.json
# Fails: each old Pod exits at SIGTERM, two seconds before the proxies stop sending it requests.
name: SIGTERM races the endpoints
start:
  nodes:
    - {count: 3}
  manifests: [manifests/web.yaml]
timing: {shutdown: 0s, endpoints: 2s}
timeline:
  - {demand: service/web, curve: 600}
  - {at: 10s, setImage: deployment/web, image: "web:2"}
duration: 1m
expect:
  - {lostRequests: service/web, atMost: 0}
  - {rollout: deployment/web, atMost: 45s}
