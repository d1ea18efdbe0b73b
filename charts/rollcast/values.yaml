# `make images REGISTRY=... PUSH=1` builds and pushes REGISTRY/rollcast-operator and REGISTRY/rollcast-runtime.
registry: localhost

# The one namespace whose jobs are run. Empty means all.
watchNamespace: ""

crd:
  # Turn this off for every release in a cluster but the first.
  install: true

rbac:
  # Let those with the built-in admin, edit and view roles use TrainingJobs.
  aggregate: true
  # With watchNamespace, also let the operator read PriorityClasses and Kueue's flavors, which have no namespace.
  clusterReads: false

operator:
  # Empty means REGISTRY/rollcast-operator:VERSION.
  image: ""
  imagePullPolicy: IfNotPresent
  imagePullSecrets: []
  # One replica is the leader, and the others stand by.
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 160Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  # Empty prefers a different node for each replica.
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  podLabels: {}
  podSecurityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
  # How long a standby waits for a leader that has crashed without releasing the Lease.
  leaseSeconds: 15
  # The least time between two status writes that only report a job's progress.
  progressSeconds: 5
  # How long a job keeps a part of its core while it waits for the rest. It is also the first pause between attempts.
  holdSeconds: 20
  # Each job is read again this often, in case an event was lost.
  resyncSeconds: 120
  # The probes fail once a watch has been down for this long.
  watchTimeoutSeconds: 90

# Defaults for the pods of every job. A change applies to pods that are created after it, except for `image`.
jobDefaults:
  # Empty means REGISTRY/rollcast-runtime:VERSION. A job keeps the one that it started with, in status.defaultImage.
  image: ""
  imagePullPolicy: IfNotPresent
  imagePullSecrets: []
  # For each role that names no resources of its own.
  resources: {}
  # For a learner, actor or evaluator that then still has neither requests nor limits. Set it to null for none.
  requests: {cpu: 100m, memory: 128Mi}
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  # How long a pod stays on a node that is not ready, before it is replaced. Kubernetes' own default is 300.
  nodeLossSeconds: 30
  # Where the cluster picks the user, as OpenShift does, set runAsUser, runAsGroup and fsGroup to null.
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  redis:
    # Any image with `redis-server` on its PATH, from Redis 7.0 on.
    image: docker.io/library/redis:7.2-alpine
    resources:
      requests: {cpu: 10m, memory: 32Mi}
      limits: {memory: 256Mi}
  storage:
    size: 1Gi
    # With ReadWriteOnce, a learner cannot move until its old node has let go of the volume.
    accessMode: ReadWriteOnce
    # Empty means the cluster's default class.
    storageClassName: ""
    # Add ttlSeconds to delete each claim that long after its last job has ended. Without it, claims are kept.

networkPolicy:
  # One for each job, which lets in only its own pods, the operator and Prometheus.
  enabled: true
  # Who may reach the jobs' metrics port, as the `from` of an ingress rule.
  prometheus:
    - namespaceSelector: {}
      podSelector:
        matchLabels: {app.kubernetes.io/name: prometheus}

metrics:
  # prometheus.io/scrape and prometheus.io/port, on the operator and on built-in components.
  annotations: true
  # These three need the Prometheus Operator's CRDs. `labels` is for its selectors.
  serviceMonitor: {enabled: false, interval: 30s, labels: {}}
  podMonitor: {enabled: false, interval: 30s, labels: {}}
  prometheusRule: {enabled: false, labels: {}}
  # A ConfigMap for Grafana's sidecar to load.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
