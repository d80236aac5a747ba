#!/usr/bin/env bash
# Run from the repository's root.
# Builds dist/spotlevel-linux-ARCH for each architecture given (default: arm64 and amd64), and dist/SHA256SUMS.
# Needs Linux, binutils, and for the other architecture its Rust target and Debian's cross compiler:
#   rustup target add aarch64-unknown-linux-gnu && apt-get install gcc-aarch64-linux-gnu libc6-dev-arm64-cross
set -euo pipefail

# Benchmark probes run these binaries on Amazon Linux 2023.
newest_glibc=2.34
declare -A cpus=([arm64]=aarch64 [amd64]=x86_64)

fail() {
  echo "error: $1" >&2
  exit 1
}

build() { # ARCH
  local cpu=${cpus[$1]}
  local target=$cpu-unknown-linux-gnu linker=$cpu-linux-gnu-gcc
  if [[ $cpu != "$(uname -m)" ]]; then
    command -v "$linker" >/dev/null || fail "$linker is missing; install gcc-${cpu/_/-}-linux-gnu"
    export "CARGO_TARGET_${cpu^^}_UNKNOWN_LINUX_GNU_LINKER=$linker"
  fi
  "${CARGO:-cargo}" build --release --locked --target "$target" --target-dir target

  local binary=target/$target/release/spotlevel glibc
  glibc=$(readelf --version-info "$binary" | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -1)
  printf '%s\n' "$glibc" "$newest_glibc" | sort -VC ||
    fail "the $1 binary needs glibc $glibc, newer than Amazon Linux 2023's $newest_glibc; build on Debian 12"
  install -D "$binary" "dist/spotlevel-linux-$1"
}

(($#)) || set -- arm64 amd64
[[ -f Cargo.toml ]] || fail "there is no Cargo.toml here; run this from the repository's root"
for arch in "$@"; do [[ ${cpus[$arch]-} ]] || fail "unknown architecture $arch; use arm64 or amd64"; done
rm -f dist/spotlevel-linux-* dist/SHA256SUMS
for arch in "$@"; do build "$arch"; done
cd dist
sha256sum spotlevel-linux-* | tee SHA256SUMS
