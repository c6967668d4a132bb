# AWS: a CPU head, and GPU workers that scale from zero. From the root of the checkout:
#   pip install boto3 && ray up cluster/aws.yaml
# Checked against Ray's schema, and never run on AWS. See docs/cluster.md.
#
# Permissions, as read from Ray's source. Workers get none, and need none.
# - The first `ray up` gives the head the role ray-autoscaler-v1, with AmazonEC2FullAccess and
#   AmazonS3FullAccess.
# - A narrower role needs EC2's RunInstances, TerminateInstances, CreateTags and Describe*; iam:PassRole if
#   workers get a profile; and for spot, the account's service-linked role for spot.amazonaws.com.
# - For results in a bucket it needs to list the bucket, and to get, put and delete its objects.
# - Your laptop needs the same EC2 rights, CreateKeyPair, and IAM's GetInstanceProfile and PassRole; the
#   first time, also to create the role and its profile.
cluster_name: raydg
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5
upscaling_speed: 8

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # a stopped node's disk is still billed
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it trains nothing
    node_config:
      InstanceType: m6i.2xlarge
      # Edit. Without a group of yours, Ray makes one that opens SSH to the world.
      SecurityGroupIds: &groups [sg-00000000000000000]
      # Edit: Ubuntu 24.04 with NVIDIA's driver. Ray needs the same Python on every node.
      ImageId: &image ami-00000000000000000
      BlockDeviceMappings: &disks
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}  # keep in step with InstanceType
    node_config:
      InstanceType: g6.xlarge
      SecurityGroupIds: *groups
      ImageId: *image
      BlockDeviceMappings: *disks
      # InstanceMarketOptions: {MarketType: spot}

# Only these parts of the checkout: Ray reads every file under a mount, ignored or not.
file_mounts:
  ~/.raydg/checkout/pyproject.toml: pyproject.toml
  ~/.raydg/checkout/README.md: README.md
  ~/.raydg/checkout/raydg: raydg
  ~/.raydg/checkout/search_spaces: search_spaces
rsync_exclude: [__pycache__]

setup_commands:
  - sudo apt-get -o DPkg::Lock::Timeout=600 update -qq
  - sudo apt-get -o DPkg::Lock::Timeout=600 install -qq python3-venv python3-dev g++
  - test -x ~/.raydg/venv/bin/pip || python3 -m venv ~/.raydg/venv
  - ~/.raydg/venv/bin/pip install --quiet hatchling 'ray[default,tune]==2.61.0'
  - ~/.raydg/venv/bin/pip install --quiet --no-build-isolation ~/.raydg/checkout
  - mkdir -p ~/.raydg/bin && ln -sf ~/.raydg/venv/bin/{ray,raydg} ~/.raydg/bin
  - grep -qs .raydg/bin ~/.bashrc || printf '\n%s\n' 'export PATH=~/.raydg/bin:$PATH' >> ~/.bashrc
head_setup_commands:
  - ~/.raydg/venv/bin/pip install --quiet boto3
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n "$(ulimit -Hn)";
    RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --object-store-memory=1000000000 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n "$(ulimit -Hn)";
    ray start --address=$RAY_HEAD_IP:6379 --object-store-memory=1000000000
