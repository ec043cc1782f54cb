#!/usr/bin/env bash
# Limits in a delegated cgroup. It rearranges the machine's cgroups, so it is only for the guest of
# `scripts/debian-kernel --script tests/kernel/cgroup.sh`.
set -eu
[ "${IS_GUEST-}" = 1 ] || { echo "run this through scripts/debian-kernel" >&2 && exit 2; }

# As systemd has it: a tree that is the user's, a terminal's scope in it, and an ssh session outside.
top=/sys/fs/cgroup own=/sys/fs/cgroup/user
mkdir -p /sys /home/ws
mount -t sysfs sys /sys
mount -t cgroup2 -o nsdelegate cgroup $top
mkdir -p $own/{terminal,capped} $top/session
echo '+memory +pids' | tee {$top,$own}/cgroup.subtree_control >/dev/null
echo 300 >$own/terminal/pids.max
echo 50M >$own/capped/memory.max
chown -R 1000:1000 $own /home
cd /home/ws

# within CGROUP OPTION...: runs Hedgerow there as the user, and prints its status and report.
within() (
  echo $BASHPID >"$1/cgroup.procs"
  status=0
  HOME=/home /usr/bin/setpriv --reuid 1000 --regid 1000 --clear-groups \
    hedgerow run --report report "${@:2}" 2>&1 || status=$?
  echo "status $status $(tr -d ' \n"' <report)"
)

# expect TEXT PATTERN...
expect() {
  for pattern in "${@:2}"; do
    grep -qe "$pattern" <<<"$1" || { echo "no '$pattern' in: $1" && exit 1; }
  done
  echo "ok: ${*:2}"
}

hold=(dd if=/dev/zero of=/dev/null bs=100M count=1)
# shellcheck disable=SC2016
start=(sh -c 'for i in $(seq 30); do sleep 60 & done; wait')
for backend in namespaces landlock; do
  run=("$own/terminal" --backend "$backend")
  expect "$(within "${run[@]}" --memory 50M -- "${hold[@]}")" \
    'status 137' 'run with --memory 100M' 'at_most:52428800,level:enforced'
  expect "$(within "${run[@]}" --processes 10 -- "${start[@]}")" \
    'run with --processes 20' 'exceeded:processes' 'at_most:10,level:enforced'
done
# The command cannot lift its limit, and keeps the cap on processes of the scope that it left.
# shellcheck disable=SC2016
expect "$(within $own/terminal --strict --memory 150M -- sh -c '
  cd /sys/fs/cgroup/$(cut -d/ -f2- /proc/self/cgroup); echo max >memory.max
  echo $(cat memory.max pids.max); "$@"' - "${hold[@]}")" 'status 0' '^157286400 29[0-9]'
# Files in memory count too.
expect "$(within $own/terminal --memory 50M -- dd if=/dev/zero of=/dev/shm/f bs=1M count=100)" \
  'exceeded:memory'
for elsewhere in $top/session $own/capped; do
  expect "$(within "$elsewhere" --memory 1G -- cat /proc/self/cgroup)" "0::${elsewhere#"$top"}$" \
    'level:partial'
done
# With no limit of its own, a command is ended before it exhausts the cgroup around it.
# shellcheck disable=SC2016
expect "$(within $own/capped -- sh -c '
  for i in $(seq 200); do dd if=/dev/zero bs=1M count=1 2>/dev/null | sleep 600 & sleep .1; done')" \
  "the last of the machine's memory"

sleep 2
expect "left: $(find $own -name 'hedgerow-*' | wc -l)" 'left: 0'
