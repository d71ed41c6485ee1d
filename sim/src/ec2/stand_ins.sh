#!/usr/bin/env bash
# Plays, by the name it is called under, the programs that a boot script finds on a real instance.
# A volume is a directory, with its file system in `fs`. A container is a process on the instance's address.
set -euo pipefail

container=$SCRATCH_ROOT/container
last=${*: -1}

# Copies the configuration file that the command names, with the container's paths and addresses made this instance's.
# The other files stay where they are, so that the broker sees changes to them, as it does through a mount.
run_container() {
  local edits=(-e "s|0\.0\.0\.0|$SCRATCH_ADDRESS|g" -e "/^listener\|ip_addr/s|127\.0\.0\.1|$SCRATCH_ADDRESS|")
  local source target command=() word
  rm -rf "$container" && mkdir -p "$container"
  while [[ $1 == -* ]]; do
    case $1 in
    --mount=*)
      source=${1#*source=} && source=${source%%,*} && target=${1##*target=}
      [[ -e $source ]]
      edits+=(-e "s|$target|$source|g")
      ;;
    --detach | --*=*) ;;
    *) shift ;;
    esac
    shift
  done
  shift # the image
  for word in "$@"; do
    word=$(sed "${edits[@]}" <<<"$word")
    if [[ $word == *.conf ]]; then
      sed "${edits[@]}" "$word" >"$container/${word##*/}" && word=$container/${word##*/}
    fi
    command+=("$word")
  done
  (
    # The end of a container's first process ends all the others.
    setsid "${command[@]}" >"$container/log" 2>&1 &
    echo $! >"$container/pid"
    wait $! || true
    kill -KILL -- "-$!" || true
    rm -f "$container/pid"
  ) &
}

case $(basename "$0")\ ${1:-} in
"docker run") shift && run_container "$@" ;;
"docker logs") tail -n 15 "$container/log" ;;
"docker stop")
  kill "$(cat "$container/pid")"
  for _ in {1..200}; do [[ -e $container/pid ]] && sleep 0.05; done || true
  [[ ! -e $container/pid ]] || kill -KILL "$(cat "$container/pid")"
  ;;
systemd-run*)
  while [[ $1 == --* ]]; do shift; done
  # The other services would restart containers, resize disks and open ports.
  [[ $last != follow ]] || while ! "$@"; do sleep 1; done &
  ;;
mosquitto*)
  # Started as root, Mosquitto would become a user that cannot read these files.
  echo "user $(id -un)" >>"$last"
  exec "$(type -ap mosquitto | sed -n 2p)" "$@"
  ;;
blkid*) [[ -d $last/fs ]] || exit 2 ;;
mkfs.ext4*) rm -rf "${last:?}/fs" && mkdir "$last/fs" ;;
mountpoint*) [[ -L $last ]] ;;
mount*) [[ -d $1/fs ]] && rmdir "$2" && ln -s "$(realpath "$1/fs")" "$2" ;;
esac
