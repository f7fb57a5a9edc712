- name: most fields
  object:
    metadata: {name: example-24-0}
    spec:
      egress:
      - ports:
        - {port: dns, protocol: UDP}
        to:
        - namespaceSelector: {}
      ingress:
      - from:
        - ipBlock:
            cidr: 10.0.0.0/8
            except: [10.1.0.0/16]
        - podSelector: {}
        ports:
        - {endPort: 90, port: 80}
      podSelector:
        matchLabels: {a: b}
  stored:
    metadata: {name: example-24-0, generation: 1}
    spec:
      podSelector:
        matchLabels: {a: b}
      ingress:
      - ports:
        - {protocol: TCP, port: 80, endPort: 90}
        from:
        - ipBlock:
            cidr: 10.0.0.0/8
            except: [10.1.0.0/16]
        - podSelector: {}
      egress:
      - ports:
        - {protocol: UDP, port: dns}
        to:
        - namespaceSelector: {}
      policyTypes: [Ingress, Egress]
  row: {Name: example-24-0, Pod-Selector: a=b}
- name: remove spec.egress.0.to.0.namespaceSelector
  object:
    metadata: {name: example-24-0}
    spec:
      egress:
      - ports:
        - {port: dns, protocol: UDP}
        to:
        - {}
      ingress:
      - from:
        - ipBlock:
            cidr: 10.0.0.0/8
            except: [10.1.0.0/16]
        - podSelector: {}
        ports:
        - {endPort: 90, port: 80}
      podSelector:
        matchLabels: {a: b}
  errors: ['spec.egress[0].to[0]: Required value: must specify a peer']
- name: remove spec.ingress.0.from.0.ipBlock
  object:
    metadata: {name: example-24-0}
    spec:
      egress:
      - ports:
        - {port: dns, protocol: UDP}
        to:
        - namespaceSelector: {}
      ingress:
      - from:
        - {}
        - podSelector: {}
        ports:
        - {endPort: 90, port: 80}
      podSelector:
        matchLabels: {a: b}
  errors: ['spec.ingress[0].from[0]: Required value: must specify a peer']
- name: wrong case spec.egress.0.ports.0.protocol
  object:
    metadata: {name: example-24-0}
    spec:
      egress:
      - ports:
        - {port: dns, protocol: uDP}
        to:
        - namespaceSelector: {}
      ingress:
      - from:
        - ipBlock:
            cidr: 10.0.0.0/8
            except: [10.1.0.0/16]
        - podSelector: {}
        ports:
        - {endPort: 90, port: 80}
      podSelector:
        matchLabels: {a: b}
  errors: ['spec.egress[0].ports[0].protocol: Unsupported value: "uDP": supported values: "TCP", "UDP", "SCTP"']
