# `ray up cluster/on-premises.yaml`, for machines that have Docker and that you reach by SSH.
# First change the lines marked CHANGE; see docs/clusters.md.
cluster_name: protox
auth_mode: token

# Ray counts each machine's CPUs and GPUs itself. Training goes to those that have a GPU.
provider:
  type: local
  head_ip: 192.0.2.10 # CHANGE: addresses, since a machine may take its own name for loopback
  worker_ips: [192.0.2.11, 192.0.2.12, 192.0.2.13] # CHANGE

auth:
  ssh_user: ubuntu # CHANGE
  ssh_private_key: ~/.ssh/protox # CHANGE: it is copied to the head, which starts the workers

# If the registry wants a login, run `docker login` once on every machine, as the SSH user.
docker:
  image: registry.example.com/protox-ray:0.3.0 # CHANGE: built from cluster/Dockerfile
  container_name: protox
  run_options:
    - --ulimit nofile=65536:65536
    - --env NVIDIA_VISIBLE_DEVICES=all
    - --volume /mnt/shared/protox:/protox # CHANGE: every machine mounts it, and user 1000 may write
    - --env PROTOX_STORAGE=/protox

# Ray keeps the token and the SSH key in this folder, named after the cluster, on each machine.
initialization_commands:
  - chmod 700 /tmp/ray_tmp_mount/protox

setup_commands: []
head_setup_commands: []
worker_setup_commands: []

# The driver runs on the head, so Ray is given none of its CPUs.
# Reach the dashboard with `ray dashboard cluster/on-premises.yaml`, which opens an SSH tunnel.
head_start_ray_commands:
  # The token is the SSH user's, who may not be the container's user 1000. Its owner must stay, or
  # the next `ray up` fails.
  - &read_token >-
    test -r ~/.ray/auth_token ||
    { sudo chgrp $(id -g) ~/.ray/auth_token && sudo chmod g+r ~/.ray/auth_token; }
  - ray stop
  # Ray's newer autoscaler counts the head as a worker here, and so never starts the last machine.
  - >-
    RAY_enable_autoscaler_v2=0
    ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - *read_token
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
