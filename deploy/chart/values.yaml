image:
  # Where you pushed what deploy/Containerfile builds. Required.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  # sha256:…, which then decides.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret that you make, with the keys hub-database, hub-admin-token, daemon-database and daemon-token.
secret: forkd

# The times of the hub's and the daemon's probes.
probes:
  startup: { periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150 }
  readiness: { periodSeconds: 5, timeoutSeconds: 6 }
  # Patient, since a restart ends all of a daemon's sandboxes. It asks neither the database nor the hub.
  liveness: { periodSeconds: 10, timeoutSeconds: 10, failureThreshold: 6 }

hub:
  replicas: 2
  # s3://BUCKET/PREFIX. Required.
  storage: ""
  # More flags of `forkd hub serve`, such as ["--public-url", "https://hub.example.com", "--proxies", "1"].
  args: []
  # Variables, such as AWS_REGION and AWS_ENDPOINT_URL, and sources of them. Collection gets these too.
  env: {}
  envFrom: []
  # Such as the authority of the database's certificate.
  volumes: []
  volumeMounts: []
  # For a cloud's workload identity.
  serviceAccountName: ""
  serviceType: ClusterIP
  resources:
    requests: { cpu: 250m, memory: 512Mi }
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  affinity: {}
  tolerations: []

collection:
  # When `forkd hub gc` runs. Empty for never.
  schedule: "17 3 * * *"
  args: []

daemon:
  replicas: 2
  # The resources under which your device plugin offers /dev/kvm and /dev/fuse.
  devices:
    kvm: devic.es/kvm
    fuse: devic.es/fuse
  # The group that owns /dev/kvm on the nodes: `stat -c %g /dev/kvm`. Not needed if its mode is 0666.
  kvmGroup: null
  # Guests start before their snapshot has arrived. Without it the pod meets the `restricted` security standard.
  lazyFetch: true
  # With lazyFetch: a seccomp profile on the nodes that allows unshare, mount and umount2. Empty for none.
  seccompProfile: ""
  # The Secret's key with the daemons' token for the hub. It needs only the scope write.
  hubTokenKey: hub-admin-token
  # The hub's accounts may run sandboxes, each within these quotas. An empty one is no limit.
  users:
    enabled: false
    sandboxes: 20
    memory: 16GiB
    paused: 20GiB
  # The cluster's ranges that look public, such as GKE's 34.118.224.0/20. Guests cannot reach them.
  privateRanges: []
  # How long a pod may take to move its sandboxes before it is killed. It waits a third of that for a hub or a
  # database that is unavailable.
  drainSeconds: 900
  # Of the emptyDir with snapshots and guests' disks. A pod that passes it is killed. Empty for no limit.
  diskSize: ""
  # More flags of `forkd serve`, such as ["--max-sandboxes", "200", "--cache-size", "50GiB"].
  args: []
  env: {}
  envFrom: []
  # Such as a trust policy, or the shared folders of --volume-root.
  volumes: []
  volumeMounts: []
  serviceType: ClusterIP
  # Guests' memory counts against the pod's. A pod that passes its limit, or is evicted for using more than its
  # request, loses its running sandboxes. So set --max-sandboxes to what the request holds.
  resources:
    requests: { cpu: "2", memory: 8Gi }
  podLabels: {}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  affinity: {}
  tolerations: []

metrics:
  # PodMonitors for the Prometheus Operator, with these labels. The daemon's gives Prometheus daemon-token.
  podMonitors: false
  labels: {}
  # dashboard.json as a ConfigMap, for Grafana's sidecar.
  dashboard: false
