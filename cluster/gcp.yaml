# Google Cloud: a CPU head, and GPU workers that scale from zero. From the root of the checkout:
#   pip install google-api-python-client cryptography && ray up cluster/gcp.yaml
# Checked against Ray's schema, and never run on Google Cloud. See docs/cluster.md.
# Google's notes on G2 machines exclude the Deep Learning VM image named here. If a worker is refused, name
# an Ubuntu 24.04 image of your own with driver 580.
#
# Permissions, as read from Ray's source. Workers get none, and need none.
# - The first `ray up` gives the head the service account ray-autoscaler-sa-v1, with compute.admin,
#   storage.objectAdmin, iam.serviceAccountUser and iam.roleViewer on the project.
# - A narrower account needs to create, list, label and delete instances, with their disks, and
#   iam.serviceAccountUser if workers get an account.
# - For results in a bucket it needs storage.objectAdmin on the bucket. Give --out a folder within it.
# - Your laptop needs Compute rights, and to read the project's IAM policy and act as that account; the first
#   time, also to create it and set the policy. The Compute, IAM and Resource Manager APIs must be on.
cluster_name: raydg
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5
upscaling_speed: 8

provider:
  type: gcp
  project_id: my-project  # edit
  region: us-central1
  availability_zone: us-central1-a
auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it trains nothing
    node_config:
      machineType: n2-standard-8
      disks: &disks
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 200
            # G2 machines refuse the default, pd-standard. Keep the zone in step with the provider's.
            diskType: zones/us-central1-a/diskTypes/pd-balanced
            # One image for all nodes, since Ray needs the same Python on each.
            sourceImage: projects/deeplearning-platform-release/global/images/family/common-cu129-ubuntu-2404-nvidia-580
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}  # keep in step with machineType
    node_config:
      machineType: g2-standard-4  # one L4
      disks: *disks
      scheduling:
        onHostMaintenance: TERMINATE
        # For spot workers. Ray never reuses or deletes a stopped one, whose disk is still billed.
        # provisioningModel: SPOT
        # instanceTerminationAction: DELETE
        # automaticRestart: false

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
  - ~/.raydg/venv/bin/pip install --quiet google-api-python-client cryptography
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
