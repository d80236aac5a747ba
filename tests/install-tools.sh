#!/usr/bin/env bash
# Installs what the end-to-end tests need into $SPOTLEVEL_TOOLS (default target/tools).
# For Debian, with micromamba, Python and npm on PATH. Debian's packages need root or sudo.
set -euo pipefail

tools=${SPOTLEVEL_TOOLS:-$(dirname "$0")/../target/tools}
mkdir -p "$tools/bin"
cd "$tools"
tools=$PWD

have() {
  local name
  for name in "$@"; do [[ -x bin/$name ]] || return 1; done
}

link() { # FOLDER NAME...
  local folder=$1 name
  shift
  for name in "$@"; do ln -sf "$folder/$name" "bin/$name"; done
}

apt_get() {
  local sudo=()
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@" >/dev/null
}

kubernetes=(etcd kube-apiserver kube-scheduler kube-controller-manager kubectl helm)
if ! have "${kubernetes[@]}"; then
  micromamba create -qy -p "$tools/k8s" -c conda-forge kubernetes-server=1.34 kubernetes-client=1.34 etcd kubernetes-helm
  link "$tools/k8s/bin" "${kubernetes[@]}"
fi

if ! have moto_server cfn-lint; then
  python3 -m venv py
  py/bin/pip -q install 'moto[server]~=5.2' cfn-lint
  link "$tools/py/bin" moto_server cfn-lint
fi

debian=(chromium qemu-aarch64 aarch64-linux-gnu-gcc openssl curl ss)
if ! have "${debian[@]}" prometheus promtool; then
  apt_get update
  apt_get install -y --no-install-recommends chromium fonts-dejavu-core qemu-user gcc-aarch64-linux-gnu \
    libc6-dev-arm64-cross openssl curl iproute2
  link /usr/bin "${debian[@]}"
  # Unpacked, because installing Prometheus would start its service.
  # promtool has a package of its own only from Debian 13.
  apt-get -qq download '?exact-name(prometheus) | ?exact-name(promtool)'
  for package in ./*.deb; do dpkg -x "$package" prometheus && rm "$package"; done
  link "$tools/prometheus/usr/bin" prometheus promtool
fi

if ! have tsc; then
  npm install --silent --prefix node @grafana/schema@12 typescript@5
  link "$tools/node/node_modules/.bin" tsc
fi

if ! have cross-cargo cross-rustc; then
  micromamba create -qy -p "$tools/cross" -c conda-forge rust=1.94.0 rust-std-aarch64-unknown-linux-gnu=1.94.0
  ln -sf "$tools/cross/bin/cargo" bin/cross-cargo
  ln -sf "$tools/cross/bin/rustc" bin/cross-rustc
fi

echo "Tools are in $tools"
