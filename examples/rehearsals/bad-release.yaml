# yaml-language-server: $schema=../../docs/rehearsal.schema.json
# Fails: the rollout never finishes. It does stop before it has taken more than a quarter of the Pods.
name: A release that crashes
start:
  nodes:
    - {count: 3}
  manifests: [manifests/web-graceful.yaml]
timeline:
  - {demand: service/web, curve: 400, perPod: 100}
  - {at: 30s, setImage: deployment/web, image: "web:2", release: crashes}
  - {at: 5m, setImage: deployment/web, image: "web:1"}
duration: 7m
expect:
  - {rollout: deployment/web, atMost: 3m}
  - {available: deployment/web, atLeast: 75%}
  - {lostRequests: service/web, atMost: 0}
