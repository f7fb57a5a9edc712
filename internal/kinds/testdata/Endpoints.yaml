- name: most fields
  object:
    metadata: {name: example-0-0}
    subsets:
    - addresses:
      - {hostname: a, ip: 10.1.1.1, nodeName: n1}
      - {ip: 10.1.1.2}
      notReadyAddresses:
      - {ip: 10.1.1.3}
      ports:
      - {appProtocol: http, name: a, port: 80}
      - {name: b, port: 53, protocol: UDP}
  stored:
    metadata: {name: example-0-0}
    subsets:
    - addresses:
      - {ip: 10.1.1.1, hostname: a, nodeName: n1}
      - {ip: 10.1.1.2}
      notReadyAddresses:
      - {ip: 10.1.1.3}
      ports:
      - {name: a, port: 80, protocol: TCP, appProtocol: http}
      - {name: b, port: 53, protocol: UDP}
  row: {Name: example-0-0, Endpoints: '10.1.1.1:80,10.1.1.2:80,10.1.1.1:53 + 1 more...'}
- name: remove subsets.0.notReadyAddresses.0.ip
  object:
    metadata: {name: example-0-0}
    subsets:
    - addresses:
      - {hostname: a, ip: 10.1.1.1, nodeName: n1}
      - {ip: 10.1.1.2}
      notReadyAddresses:
      - {}
      ports:
      - {appProtocol: http, name: a, port: 80}
      - {name: b, port: 53, protocol: UDP}
  errors: ['subsets[0].notReadyAddresses[0].ip: Invalid value: "": must be a valid IP address', 'subsets[0].notReadyAddresses[0].ip: Invalid value: "": must be a
      valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)']
- name: remove subsets.0.ports.1.port
  object:
    metadata: {name: example-0-0}
    subsets:
    - addresses:
      - {hostname: a, ip: 10.1.1.1, nodeName: n1}
      - {ip: 10.1.1.2}
      notReadyAddresses:
      - {ip: 10.1.1.3}
      ports:
      - {appProtocol: http, name: a, port: 80}
      - {name: b, protocol: UDP}
  errors: ['subsets[0].ports[1].port: Invalid value: 0: must be between 1 and 65535, inclusive']
- name: wrong case subsets.0.ports.0.name
  object:
    metadata: {name: example-0-0}
    subsets:
    - addresses:
      - {hostname: a, ip: 10.1.1.1, nodeName: n1}
      - {ip: 10.1.1.2}
      notReadyAddresses:
      - {ip: 10.1.1.3}
      ports:
      - {appProtocol: http, name: A, port: 80}
      - {name: b, port: 53, protocol: UDP}
  errors: ['subsets[0].ports[0].name: Invalid value: "A": a lowercase RFC 1123 label must consist of lower case alphanumeric characters or ''-'', and must start and
      end with an alphanumeric character (e.g. ''my-name'',  or ''123-abc'', regex used for validation is ''[a-z0-9]([-a-z0-9]*[a-z0-9])?'')']
