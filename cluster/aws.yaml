# `ray up cluster/aws.yaml`. First deploy aws-roles.yaml, and change the lines marked CHANGE;
# see docs/clusters.md.
cluster_name: protox
auth_mode: token
max_workers: 6
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2 # CHANGE: the region of the bucket and the registry
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu # user 1000, like the container's, which can therefore read the token

# Each machine logs in to the registry with its role, before it pulls the image.
initialization_commands:
  - >- # CHANGE: the region and the account
    aws ecr get-login-password --region us-west-2 |
    docker login --username AWS --password-stdin 123456789012.dkr.ecr.us-west-2.amazonaws.com

docker:
  # Built from cluster/Dockerfile.
  image: 123456789012.dkr.ecr.us-west-2.amazonaws.com/protox-ray:0.3.0 # CHANGE
  container_name: protox
  run_options:
    - --ulimit nofile=65536:65536
    - --env NVIDIA_VISIBLE_DEVICES=all
    - --env PROTOX_STORAGE=s3://your-bucket/protox # CHANGE
    # What the node types below can grow to. Ray doesn't tell a job.
    - --env PROTOX_CLUSTER_CPUS=64
    - --env PROTOX_CLUSTER_GPUS=2

head_node_type: head
available_node_types:
  # The driver runs here, so Ray is given none of its CPUs.
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.2xlarge
      IamInstanceProfile: {Name: protox-head}
      # Ubuntu with Docker and a current NVIDIA driver, in any region. The driver of Ray's default
      # image is too old for torch.
      ImageId: &machine resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  # Spot instances: a lost node's episodes are played again elsewhere.
  rollouts:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16}
    node_config:
      InstanceType: m6i.4xlarge
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk
      IamInstanceProfile: {Name: protox-worker}
      ImageId: *machine
  trainers:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      BlockDeviceMappings: *disk
      IamInstanceProfile: {Name: protox-worker}
      ImageId: *machine

# The image has everything. Left out, these would install a nightly build of Ray.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

# Reach the dashboard with `ray dashboard cluster/aws.yaml`, which opens an SSH tunnel.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
