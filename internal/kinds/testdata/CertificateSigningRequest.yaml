- name: most fields
  object:
    metadata: {name: example-34-0}
    spec:
      expirationSeconds: 3600
      request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHTk1FRUNBUUF3RGpFTU1Bb0dBMVVFQXd3RFlXUmhNQ293QlFZREsyVndBeUVBekNFbk4zTkVkK3I4RmJoLwpvbTBzMFNQcjVkZHlXTFNuZVh4MXR0ZXJRTVdnQURBRkJnTXJaWEFEUVFDbFFQbThaR1dWMExLYWoxbWxyVk1UCkNYeE0vQ2FHdjUvK2I3TzE1VGtJZmJnNXF6YXBabGZJeXNaekdCVlFWZVM3ZmFBL2tBMXpHTmYrVEc5MWlRUVAKLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
      signerName: example.com/s
      usages: [client auth]
  stored:
    metadata: {name: example-34-0}
    spec:
      request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHTk1FRUNBUUF3RGpFTU1Bb0dBMVVFQXd3RFlXUmhNQ293QlFZREsyVndBeUVBekNFbk4zTkVkK3I4RmJoLwpvbTBzMFNQcjVkZHlXTFNuZVh4MXR0ZXJRTVdnQURBRkJnTXJaWEFEUVFDbFFQbThaR1dWMExLYWoxbWxyVk1UCkNYeE0vQ2FHdjUvK2I3TzE1VGtJZmJnNXF6YXBabGZJeXNaekdCVlFWZVM3ZmFBL2tBMXpHTmYrVEc5MWlRUVAKLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
      signerName: example.com/s
      expirationSeconds: 3600
      usages: [client auth]
    status: {}
  row: {Name: example-34-0, SignerName: example.com/s, Requestor: '', RequestedDuration: 60m, Condition: Pending}
- name: remove spec
  object:
    metadata: {name: example-34-0}
  errors: ['spec.request: Invalid value: null: PEM block type must be CERTIFICATE REQUEST', 'spec.signerName: Required value', 'spec.usages: Required value']
- name: remove spec.usages.0
  object:
    metadata: {name: example-34-0}
    spec:
      expirationSeconds: 3600
      request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHTk1FRUNBUUF3RGpFTU1Bb0dBMVVFQXd3RFlXUmhNQ293QlFZREsyVndBeUVBekNFbk4zTkVkK3I4RmJoLwpvbTBzMFNQcjVkZHlXTFNuZVh4MXR0ZXJRTVdnQURBRkJnTXJaWEFEUVFDbFFQbThaR1dWMExLYWoxbWxyVk1UCkNYeE0vQ2FHdjUvK2I3TzE1VGtJZmJnNXF6YXBabGZJeXNaekdCVlFWZVM3ZmFBL2tBMXpHTmYrVEc5MWlRUVAKLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
      signerName: example.com/s
      usages: []
  errors: ['spec.usages: Required value']
