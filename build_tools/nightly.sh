#!/usr/bin/env bash
# Sets shiptank up and runs a nightly of the starter project, in out/starter (or $STARTER_DIR).
# Arguments go to `shiptank nightly`.
set -euo pipefail
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
starter="${STARTER_DIR:-$root/out/starter}"

# The nightly installs each backend in an environment of its own, so this one needs none.
[ -n "${USE_IREE:-}" ] || export NO_BACKEND="${NO_BACKEND-1}"
# shellcheck source=setup_venv.sh
. "$root/setup_venv.sh"

[ -f "$starter/shiptank.toml" ] || shiptank init --starter "$starter"
exec shiptank -C "$starter" nightly "$@"
