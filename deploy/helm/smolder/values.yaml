# Of the DaemonSet, its service account and every other object.
name: smolder

# Build it with `make image`, and push it to a registry that your nodes can reach.
image:
  repository: smolder
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []  # names

# The settings file. Any key of docs/reference/settings.md; a list repeats its key.
settings:
  url: ""
  label: []
  pod-labels: []
  heap-namespaces: []
  include: []
  exclude: []
  relabel: []
  log-format: json

# A Secret of yours. Its keys may be smolder.bearer-token, smolder.basic-password, smolder.tls-ca,
# smolder.tls-cert, smolder.tls-key and smolder.listen-token.
credentialsSecret: ""

# For probes and metrics. On a cluster without IPv4, the address is "[::]".
listen:
  address: ""
  port: 7070

# On the node, so that unsent windows and symbol indexes outlive a pod.
hostPaths:
  state: /var/lib/smolder-pod
  cache: /var/cache/smolder-pod

# docs/reference/security.md gives the reason for each, and says where SYS_ADMIN can go.
capabilities:
  - BPF
  - PERFMON
  - SYS_PTRACE
  - DAC_READ_SEARCH
  - CHECKPOINT_RESTORE
  - SETUID
  - SETGID
  - KILL
  - SYS_RESOURCE
  - SYSLOG
  - SYS_ADMIN
seccompProfile:
  type: RuntimeDefault
# A container's usual SELinux type may not look at other containers' processes.
seLinuxOptions:
  type: spc_t

# No CPU limit: a throttled agent loses samples, and is slow to take its probes off a program.
resources:
  requests:
    cpu: 10m
    memory: 64Mi
  limits:
    memory: 1Gi

maxUnavailable: 10%
tolerations:
  - operator: Exists
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
priorityClassName: ""
podAnnotations: {}
extraEnv: []
