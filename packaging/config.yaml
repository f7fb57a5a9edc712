# Proa's settings, as /etc/proa/config.yaml. Each is a flag of the command that the unit runs,
# without its dashes. `proa server --help` lists them.

# snapshot-schedule: "@daily"
# logging-format: json

# etcd-servers: [https://10.0.0.1:2379, https://10.0.0.2:2379, https://10.0.0.3:2379]
# etcd-cafile: /etc/proa/etcd/ca.crt
# etcd-certfile: /etc/proa/etcd/client.crt
# etcd-keyfile: /etc/proa/etcd/client.key
# tls-san: [api.example.com]
