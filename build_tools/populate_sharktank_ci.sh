#!/usr/bin/env bash
# Sets shiptank up, and writes a project's cases in SHARK's layout to ./gen_shark_tank.
# The project is the one in the current folder; else the starter, in out/starter (or $STARTER_DIR).
# Arguments go to `shiptank tank populate`: another folder or a store, --force, --backend, -t.
set -euo pipefail
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"

# Importing happens in the backend's own environment, so this one needs none.
[ -n "${USE_IREE:-}" ] || export NO_BACKEND="${NO_BACKEND-1}"
# shellcheck source=setup_venv.sh
. "$root/setup_venv.sh"

in_project() {
  [ -f shiptank.toml ] || grep -qs '^\[tool\.shiptank' pyproject.toml
}

# This checkout's own settings release shiptank, and have no tank.
if in_project && ! [ . -ef "$root" ]; then
  exec shiptank tank populate "$@"
fi
starter="${STARTER_DIR:-$root/out/starter}"
[ -f "$starter/shiptank.toml" ] || shiptank init --starter "$starter"
case "${1:--}" in
  -*) set -- "$PWD/gen_shark_tank" "$@" ;;
  /* | *://*) ;;
  *) set -- "$PWD/$1" "${@:2}" ;;
esac
exec shiptank -C "$starter" tank populate "$@"
