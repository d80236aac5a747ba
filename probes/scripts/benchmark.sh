#!/bin/sh
# The user data of a benchmark probe. It fetches spotlevel, checks it, runs its benchmark, prints the
# result on the console and powers the machine off. The daemon sets the first three variables.
set -eu
url=${SPOTLEVEL_URL:?}
sha256=${SPOTLEVEL_SHA256:?}
nonce=${SPOTLEVEL_NONCE:?}
console=${SPOTLEVEL_CONSOLE:-/dev/console}

# Powering off ends the instance, so the bill stops even if this script hangs and the daemon is gone.
trap poweroff EXIT
shutdown -P +9 || true

digest() {
  sha256sum | cut -d ' ' -f 1
}

# Other messages can cut into a line, so it is repeated. The daemon ends the instance once it has read one.
finish() {
  line="spotlevel-benchmark $nonce $1 $(printf '%s %s' "$nonce" "$1" | digest)"
  for _ in 1 2 3 4 5 6; do
    printf '\n%s\n' "$line" >>"$console"
    sleep 15
  done
  exit
}

binary=$(mktemp)
curl --fail --silent --show-error --location --globoff --proto '=http,https' \
  --connect-timeout 10 --max-time 90 --retry 3 --retry-max-time 90 --output "$binary" --url "$url" ||
  finish download-failed
[ "$(digest <"$binary")" = "$sha256" ] || finish checksum-failed
chmod +x "$binary"

# Lets the services that started with the machine settle.
sleep 15
summary=$("$binary" bench --summary) || finish run-failed
finish "$summary"
