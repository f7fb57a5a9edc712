# The three drivers on $NODE. $DRIVER is the program there, $DISKS a directory, and $IMAGE any image.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: csi.example.com}
spec: {podInfoOnMount: true, fsGroupPolicy: File, volumeLifecycleModes: [Persistent, Ephemeral], tokenRequests: [{audience: vault}]}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gadget}
spec: {selectors: [{cel: {expression: device.driver == "dra.example.com"}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: csi-driver}
spec:
  nodeName: $NODE
  containers:
  - name: driver
    image: $IMAGE
    command: [/driver, csi]
    securityContext: {privileged: true}
    volumeMounts:
    - {name: program, mountPath: /driver}
    - {name: plugins, mountPath: /var/lib/kubelet/plugins, mountPropagation: Bidirectional}
    - {name: pods, mountPath: /var/lib/kubelet/pods, mountPropagation: Bidirectional}
    - {name: registry, mountPath: /var/lib/kubelet/plugins_registry}
    - {name: disks, mountPath: /disks}
  volumes:
  - {name: program, hostPath: {path: $DRIVER, type: File}}
  - {name: plugins, hostPath: {path: /var/lib/kubelet/plugins, type: Directory}}
  - {name: pods, hostPath: {path: /var/lib/kubelet/pods, type: Directory}}
  - {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}}
  - {name: disks, hostPath: {path: $DISKS, type: Directory}}
---
apiVersion: v1
kind: Pod
metadata: {name: device-plugin}
spec:
  nodeName: $NODE
  containers:
  - name: driver
    image: $IMAGE
    command: [/driver, devices]
    volumeMounts:
    - {name: program, mountPath: /driver}
    - {name: plugins, mountPath: /var/lib/kubelet/plugins}
    - {name: sockets, mountPath: /var/lib/kubelet/device-plugins}
  volumes:
  - {name: program, hostPath: {path: $DRIVER, type: File}}
  - {name: plugins, hostPath: {path: /var/lib/kubelet/plugins, type: Directory}}
  - {name: sockets, hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}}
---
apiVersion: v1
kind: Pod
metadata: {name: dra-driver}
spec:
  nodeName: $NODE
  containers:
  - name: driver
    image: $IMAGE
    command: [/driver, dra]
    volumeMounts:
    - {name: program, mountPath: /driver}
    - {name: plugins, mountPath: /var/lib/kubelet/plugins}
    - {name: registry, mountPath: /var/lib/kubelet/plugins_registry}
    - {name: cdi, mountPath: /var/run/cdi}
  volumes:
  - {name: program, hostPath: {path: $DRIVER, type: File}}
  - {name: plugins, hostPath: {path: /var/lib/kubelet/plugins, type: Directory}}
  - {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry, type: Directory}}
  - {name: cdi, hostPath: {path: /var/run/cdi, type: DirectoryOrCreate}}
