# `kubectl apply -f cluster/rayjob.yaml`, with the KubeRay operator 1.6 or later.
# First change the lines marked CHANGE; see docs/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: protox
spec:
  entrypoint: python /home/ray/protox-ray/jobs/full_pipeline.py # CHANGE: add the arguments of `protox run`
  # A retry gets a new cluster, and goes on from what is in storage.
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      # For a registry that wants a login: `kubectl create secret docker-registry protox-registry …`
      imagePullSecrets: &login [{name: protox-registry}]
      containers:
        - name: submitter
          image: &image registry.example.com/protox-ray:0.3.0 # CHANGE: built from cluster/Dockerfile
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      idleTimeoutSeconds: 300
    headGroupSpec:
      # The dashboard can be reached from inside Kubernetes only, and wants the token there too.
      serviceType: ClusterIP
      enableIngress: false
      # The driver runs here, so Ray is given none of its CPUs.
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          imagePullSecrets: *login
          containers:
            - name: head
              image: *image
              env: &env
                - {name: PROTOX_STORAGE, value: "s3://your-bucket/protox"} # CHANGE
                # What the groups below can grow to. Ray doesn't tell a job.
                - {name: PROTOX_CLUSTER_CPUS, value: "64"}
                - {name: PROTOX_CLUSTER_GPUS, value: "2"}
              # AWS_ACCESS_KEY_ID and its fellows, where the pods have no role of their own.
              envFrom: &credentials
                - secretRef: {name: protox-storage, optional: true}
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: rollouts
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            imagePullSecrets: *login
            containers:
              - name: worker
                image: *image
                env: *env
                envFrom: *credentials
                resources:
                  limits: {cpu: "8", memory: 16Gi}
      - groupName: trainers
        replicas: 0
        minReplicas: 0
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            imagePullSecrets: *login
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                env: *env
                envFrom: *credentials
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
