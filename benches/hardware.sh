#!/usr/bin/env bash
# Checks `spotlevel bench` against itself, a busy loop, `openssl speed` and sysbench. Run it on a quiet machine.
# Usage: benches/hardware.sh [--quick]. Needs a release build (or $SPOTLEVEL), jq, openssl and sysbench.
set -euo pipefail
spotlevel=${SPOTLEVEL:-$(dirname "$0")/../target/release/spotlevel}

bench() {
  "$spotlevel" bench -o json "$@" 2>/dev/null
}

runs=$(for _ in 1 2 3 4 5; do bench "$@"; done)
jq -rs '(.[] | "score \(.score * 1000 | round / 1000), noisy: \(.noisy)"),
  "highest over lowest: \(map(.score) | (max / min - 1) * 1000 | round / 10)%"' <<<"$runs"

compare() { # KERNEL TOOL RATE
  jq -rs --arg kernel "$1" --arg tool "$2" --argjson theirs "$3" '
    def short: . * 100 | round / 100;
    [.[].kernels[] | select(.name == $kernel)] | sort_by(.singleThread)[2]
    | "\($kernel) on one thread: \(.singleThread | short) \(.unit), \($tool): \($theirs | short), ratio \(.singleThread / $theirs | short)"
  ' <<<"$runs"
}

compare hashing 'openssl speed' "$(openssl speed -elapsed -mr -seconds 2 -bytes 131072 -evp sha256 2>/dev/null |
  awk -F: '/^\+F:/ { print $4 / 1e6 }')"
compare memory-bandwidth sysbench "$(sysbench memory --memory-oper=read --memory-block-size=128M --time=2 run |
  awk -F'[( ]+' '/transferred/ { print $4 * 1048576 / 1e9 }')"

while :; do :; done &
trap 'kill $!' EXIT
bench "$@" | jq -r '"beside one busy loop: score \(.score * 1000 | round / 1000), noisy: \(.noisy)", .warnings[]'
