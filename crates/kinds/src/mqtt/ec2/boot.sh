#!/bin/bash
# Runs at every boot of a broker's instance. The first boot fetches the secrets and proves the
# broker with real clients; what it finds goes to the console, where the controller reads it.
set -Eeuo pipefail

root=${SCRATCH_ROOT:-} # set only in tests
home=$root/opt/brokerkeeper
volume_mount=$root/mnt/brokerkeeper
installed=$root/var/lib/cloud/scripts/per-boot/brokerkeeper
stage="starting"

agent() { python3 "$home/agent.py" "$home" "$@"; }
report() { printf '\nbrokerkeeper-status: %s\n' "$*" >>"$root/dev/console"; }

explain() {
  set +e
  # The broker's own words may quote a secret, and must not pass for a report.
  { tail -n 8 "$home/boot.log" && timeout 20 docker logs --tail 15 broker; } 2>&1 | agent redact | sed 's/^/| /' >>"$root/dev/console"
  report "$1: $({ cat "$home/reason" 2>/dev/null || echo "see the console"; } | xargs -d '\n')"
}

fail() {
  trap - EXIT
  explain "failed while $stage"
  exit 1
}

# A stopped instance shows in the listing that the controller reads anyway. It then reads the console.
watch() {
  while agent wait-for-silence; do
    timeout 120 docker restart broker || true
    agent wait-for-answer || { explain dead && systemctl poweroff && exit; }
  done
}

launched() { python3 -c 'import json, sys; print(json.load(sys.stdin)[sys.argv[1]])' "$1" <"$home/launch.json"; }

# The agent is too large for user data. Its hash is not, so whoever may write the secret cannot change it.
fetch_agent() {
  AWS_MAX_ATTEMPTS=8 aws --region "$(launched region)" --output text --query SecretString \
    secretsmanager get-secret-value --secret-id="$(launched agentIn)" 2>"$home/reason" >"$home/agent.packed"
  echo "the secret holds another agent" >"$home/reason"
  base64 --decode "$home/agent.packed" | gunzip >"$home/agent.sh"
  sha256sum --check <<<"$(launched agentSha256)  $home/agent.sh"
  rm "$home/reason"
  (cd "$home" && bash agent.sh)
}

service=(systemd-run --quiet --property=Restart=on-failure --property=RestartSec=5)

start_reloads() {
  [[ -z $(agent get credentialsIn) ]] || "${service[@]}" python3 "$home/agent.py" "$home" follow
}

start_services() {
  "${service[@]}" "$installed" watch
  [[ -z $(agent get metrics) ]] || "${service[@]}" python3 "$home/agent.py" "$home" serve-metrics
}

retry() { "$@" || { sleep 5 && "$@"; } || { sleep 30 && "$@"; }; }

start_broker() {
  local data=$1 arguments
  mkdir -p "$data"
  chown -R "$uid:$uid" "$data" "$home/config"
  docker stop broker >/dev/null 2>&1 || true
  docker rm broker >/dev/null 2>&1 || true
  mapfile -t arguments < <(agent docker-arguments "$data")
  docker run --detach --name broker --restart always --network host --user "$uid:$uid" \
    --log-driver local --ulimit "nofile=${SCRATCH_OPEN_FILES:-1048576}" "${arguments[@]}"
}

mount_volume() {
  local device=$root/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_${volume/-/} probe=0
  until [[ -e $device ]]; do sleep 1; done
  # Only 2 means that blkid read the device and found nothing on it.
  blkid --probe "$device" >/dev/null || probe=$?
  if [[ $probe == 2 && $(agent get mayFormat) == True && ! -e $home/checked ]]; then
    mkfs.ext4 -q "$device"
  fi
  mkdir -p "$volume_mount"
  mountpoint -q "$volume_mount" || mount "$device" "$volume_mount"
  # The volume may grow at any time.
  systemd-run --quiet --on-active=1 --on-unit-active=60 resize2fs "$device"
}

umask 077
mkdir -p "$home"
rm -f "$home/reason"
exec >>"$home/boot.log" 2>&1
if [[ ${1:-} == watch ]]; then
  watch
  exit 1
fi
cat >"$home/launch.json" <<'END_OF_LAUNCH'
@LAUNCH@
END_OF_LAUNCH
trap fail EXIT

if [[ -e $home/checked ]]; then
  start_services
else
  stage="fetching its agent"
  fetch_agent
  stage="installing Docker"
  command -v docker || retry dnf install --assumeyes --quiet docker
  systemctl enable --now docker
  stage="fetching its bundle and secrets"
  agent unpack trial
  stage="checking its certificates"
  agent check-dates
  stage="pulling the image"
  retry docker pull --quiet "$(agent get image)"
fi
uid=$(agent get uid)
volume=$(agent get volume)
address=$(agent get privateAddress)
stage="starting the broker"
echo 0 >"$root/proc/sys/net/ipv4/ip_unprivileged_port_start"
# The system notices a new secondary address only after a minute or so.
[[ -z $address ]] || ip address replace "$address/32" dev lo

if [[ ! -e $home/checked || -z $volume ]]; then
  start_broker "$home/data"
fi
if [[ -n $volume ]]; then
  if [[ ! -e $home/checked ]]; then
    # Proven without the volume first, so that a bad revision never stops the old broker.
    stage="checking the broker"
    if [[ $(agent get isRepair) == True ]]; then agent prove member; else agent prove; fi
    report ready
  fi
  stage="starting the broker on its volume"
  mount_volume
  [[ ! -e $home/bridges-held ]] || agent render
  start_broker "$volume_mount/$(agent get engine)"
fi
if [[ ! -e $home/checked ]]; then
  stage="checking the broker"
  if [[ -n $volume || $(agent get isRepair) == True ]]; then agent prove member; else agent prove; fi
  printf '\nbrokerkeeper-dates: %s\n' "$(agent print-dates)" >>"$root/dev/console"
  install -D -m 700 "$0" "$installed"
  touch "$home/checked"
  start_services
else
  # Another revision may have had the volume.
  agent align
fi
start_reloads
trap - EXIT
report healthy
if [[ -e $home/bridges-held ]]; then
  agent wait-for-address
  agent render
  start_broker "$home/data"
fi
