#!/usr/bin/env bash
# Runs the native test program under compute-sanitizer, with each kernel launched about once.
# Usage: [SANITIZERS=racecheck] [SHARDS=8] tools/sanitize_gpu.sh PROGRAM [option or word ...]
set -uo pipefail
program=$1
shift
shards=${SHARDS:-8}
failed=0

for tool in ${SANITIZERS:-memcheck racecheck initcheck}; do
  start=$SECONDS options=(--once) processes=()
  [ "$tool" = initcheck ] && options+=(--no-junk)
  for ((shard = 0; shard < shards; shard++)); do
    compute-sanitizer --error-exitcode 1 --tool "$tool" \
      "$program" "${options[@]}" --shard "$shard/$shards" "$@" &
    processes+=($!)
  done
  bad=0
  for process in "${processes[@]}"; do wait "$process" || bad=$((bad + 1)); done
  echo "$tool: $bad of $shards shards failed, in $((SECONDS - start)) s"
  [ $bad = 0 ] || failed=1
done
exit $failed
