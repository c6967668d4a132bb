#!/usr/bin/env bash
# Usage: machines.sh PYTHON COMMAND [ARG...]      (needs root, sshd, rsync and iproute2)
#
# Makes three machines out of namespaces and runs COMMAND on the first: a laptop, a head
# (10.77.0.10) and a worker (10.77.0.11). Each has its own network, processes, home and /tmp, and
# none has a route to anywhere else. The head and the worker have PYTHON's packages, but not raydg.
set -euo pipefail
self=$(realpath "$0")
checkout=$(realpath "$(dirname "$self")/../..")
machine=(unshare --net --pid --uts --ipc --fork --kill-child --mount-proc bash "$self")
# Ray finds its own address by asking the kernel for the route to this one. The bridge takes it.
routed_address=8.8.8.8

# What every machine's shell starts with. Ray then reports to no one and asks no one.
profile() {
  cat <<PROFILE
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
export AWS_EC2_METADATA_DISABLED=true HF_HUB_OFFLINE=1 PIP_NO_INDEX=1 PIP_DISABLE_PIP_VERSION_CHECK=1
PROFILE
}

private_disks() {
  local folders
  folders=$("$python" -c 'import sys; print(sys.base_prefix, sys.prefix, sep="\n")'; echo "$checkout")
  hostname "$1"
  ip link set lo up
  mount -t tmpfs -o mode=755 none /run
  mkdir /run/sshd /run/home /run/home/.ssh /run/outer
  mount --rbind /tmp /run/outer
  mount -t tmpfs none /tmp
  mount -t tmpfs none /dev/shm
  while read -r needed; do
    [[ $needed != /tmp/* ]] || { mkdir -p "$needed"; mount --bind "/run/outer${needed#/tmp}" "$needed"; }
  done <<< "$folders"
  umount --lazy /run/outer
  sed 's|^root:.*|root:x:0:0::/run/home:/bin/bash|' /etc/passwd > /run/passwd
  mount --bind /run/passwd /etc/passwd
  printf '%s\n' '127.0.0.1 localhost laptop' '10.77.0.10 head' '10.77.0.11 worker' > /run/hosts
  mount --bind /run/hosts /etc/hosts
  echo 'nameserver 127.0.0.1' > /run/resolv.conf
  [ ! -e /etc/resolv.conf ] || mount --bind /run/resolv.conf /etc/resolv.conf
  export HOME=/run/home
  echo '{}' > ~/ray_bootstrap_config.yaml
  profile > ~/.bashrc
}

# The environment that a user prepares for a machine with no internet.
offline_environment() {
  local venv=~/.raydg/venv site='import sysconfig; print(sysconfig.get_path("purelib"))'
  "$python" -m venv $("$python" -c 'import pip' 2>/dev/null && echo --without-pip) "$venv"
  "$python" -c "$site" > "$("$venv/bin/python" -c "$site")/packages.pth"
  for tool in pip:pip._internal.cli.main ray:ray.scripts.scripts; do
    printf '#!%s\nfrom %s import main\nraise SystemExit(main())\n' "$venv/bin/python" "${tool#*:}" \
      > "$venv/bin/${tool%:*}"
    chmod +x "$venv/bin/${tool%:*}"
  done
}

server() {
  local name=$1 address=$2 key=$3
  # The laptop plugs the other end of this cable into its bridge.
  ip link add eth0 type veth peer name "$name"
  ip link set "$name" netns /run/laptop-network
  private_disks "$name"
  ip address add "$address/24" dev eth0
  ip link set eth0 up
  ip route add $routed_address dev eth0
  offline_environment
  echo "$key" > ~/.ssh/authorized_keys
  ssh-keygen -q -t ed25519 -N '' -f /run/host_key
  /usr/sbin/sshd -D -f /dev/null -h /run/host_key -o "ListenAddress=$address" \
    -o PasswordAuthentication=no -o KbdInteractiveAuthentication=no -o StrictModes=no
}

laptop() {
  private_disks laptop
  touch /run/laptop-network
  mount --bind /proc/self/ns/net /run/laptop-network
  ip link add bridge0 type bridge
  ip address add 10.77.0.1/24 dev bridge0
  ip address add $routed_address/32 dev bridge0
  ip link set bridge0 up
  ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/raydg
  printf '%s\n' 'IdentityFile ~/.ssh/raydg' 'StrictHostKeyChecking no' 'LogLevel ERROR' > ~/.ssh/config
  for host in head:10.77.0.10 worker:10.77.0.11; do
    "${machine[@]}" --server "$python" "${host%:*}" "${host#*:}" "$(cat ~/.ssh/raydg.pub)" &
    retry ip link set "${host%:*}" master bridge0 up
    retry ssh "${host#*:}" true
  done
  . ~/.bashrc
  export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
  cd "$checkout"
  "$@"
}

retry() {
  for _ in {1..300}; do "$@" 2>/dev/null && return; sleep 0.2; done
  "$@"
}

case ${1:-} in
  --laptop) python=$2; laptop "${@:3}" ;;
  --server) python=$2; server "${@:3}" ;;
  '') sed -n '2,6s/^# \{0,1\}//p' "$self" >&2; exit 2 ;;
  *) exec env -i LANG=C.UTF-8 PATH="$(dirname "$1"):$PATH:/usr/sbin" "${machine[@]}" --laptop "$@" ;;
esac
