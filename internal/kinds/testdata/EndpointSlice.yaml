- name: addresses
  object:
    addressType: IPv4
    endpoints:
    - addresses: []
    - addresses: [127.0.0.1]
    ports:
    - {}
    - {}
    metadata: {name: case-31}
  errors: ['endpoints[0].addresses: Required value: must contain at least 1 address', 'endpoints[1].addresses[0]: Invalid value: "127.0.0.1":
      may not be in the loopback range (127.0.0.0/8, ::1/128)', 'ports[1].name: Duplicate value: ""']
