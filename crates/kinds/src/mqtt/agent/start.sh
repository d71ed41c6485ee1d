#!/bin/sh
# Starts the broker, and beside it a loop that runs the agent's requests inside the broker's container.
directory=${0%/*}

serve() {
  cd "$directory" || exit
  while :; do
    if read -r request <.requests; then
      eval "$request" >.reply 2>&1 </dev/null
      : >.done
    else
      sleep 1
    fi
  done
}

: >"$directory/.started"
if [ ! -p "$directory/.memory" ]; then
  broker=$$
  serve "$@" &
  exec "$@"
fi

# Mosquitto tells nobody which certificates its clients hold, so the agent finds revoked ones in its memory.
# Most kernels let only a process's parent open that, which is why this shell stays.
copy_memory() {
  while read -r range access _ _ inode _; do
    [ "$access $inode" = "rw-p 0" ] || continue
    command exec 3<"/proc/$broker/mem" || break
    first=$((0x${range%-*} / 4096))
    timeout 30 dd bs=4096 skip="$first" count=$((0x${range#*-} / 4096 - first)) conv=noerror <&3
    [ $? -lt 124 ] || break
  done <"/proc/$broker/maps" 1<>"$directory/.memory" 2>/dev/null
  : >"$directory/.copied"
}

"$@" &
broker=$!
serve "$@" &
trap 'kill -TERM "$broker"' TERM INT
trap 'kill -HUP "$broker"' HUP
trap 'kill -USR1 "$broker"' USR1
trap copy_memory USR2
while kill -0 "$broker" 2>/dev/null; do wait "$broker"; done
wait "$broker"
