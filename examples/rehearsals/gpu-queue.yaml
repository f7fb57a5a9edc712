# yaml-language-server: $schema=../../docs/rehearsal.schema.json
# Fails: small Pods take the GPUs, and the one that needs a whole node waits for the sweep.
name: A large job queues for GPUs
start:
  nodes:
    - {name: gpu, count: 2, resources: {nvidia.com/gpu: 4}, taints: ["nvidia.com/gpu=present:NoSchedule"]}
pods:
  - {of: job/sweep, runFor: 20m}
  - {of: job/finetune, runFor: 30m}
timeline:
  - {apply: manifests/sweep.yaml}
  - {at: 1m, apply: manifests/finetune.yaml}
duration: 80m
expect:
  - {pending: job/finetune, atMost: 10m}
  - {pending: job/sweep, atMost: 30m}
