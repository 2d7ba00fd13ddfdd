#!/usr/bin/env bash
# Writes build_tools/locks/ from pyproject.toml. Pass --upgrade to move every pin.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
uv="${UV:-${VENV_DIR:-shark.venv}/bin/uv}"

lock() {
  local name=$1
  shift
  "$uv" pip compile --quiet --universal --python-version 3.11 --no-annotate --no-header \
    --output-file "build_tools/locks/$name.txt" "$@"
}

lock shiptank pyproject.toml "$@"
for group in dev iree shark importer benchmark; do
  lock "$group" --group "$group" --constraint build_tools/locks/shiptank.txt "$@"
done
