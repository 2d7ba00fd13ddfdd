#!/usr/bin/env bash
# Installs the servers and tools that the tests start, into out/servers. Quick when they are there.
# Without npm or micromamba it says so, and the tests that need them are skipped; in CI it fails.
set -euo pipefail
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
servers="$root/out/servers"

from_npm=(azurite@3.35.0 @octokit/openapi@24.0.0)
from_conda_forge=(gitea=1.25.5 actionlint=1.7.12)

npm_install() {
  mkdir -p "$servers/npm"
  npm install --prefix "$servers/npm" --ignore-scripts --no-audit --no-fund --loglevel=error "$@"
}

micromamba_install() {
  rm -rf "$servers/conda"
  micromamba create --yes --quiet --prefix "$servers/conda" --override-channels -c conda-forge "$@"
}

provide() {
  local tool=$1 how=$2 stamp="$servers/.installed-$1"
  shift 2
  [ "$(cat "$stamp" 2>/dev/null)" != "$*" ] || return 0
  if ! command -v "$tool" >/dev/null; then
    echo "!!! $tool is missing, so the tests that need $* cannot run. $how" >&2
    [ -z "${CI:-}" ]
    return
  fi
  echo "Installing $*" >&2
  "${tool}_install" "$@"
  echo "$*" >"$stamp"
}

provide npm "Install Node.js 20 or later." "${from_npm[@]}"
provide micromamba "See https://mamba.readthedocs.io for how to install it." "${from_conda_forge[@]}"
