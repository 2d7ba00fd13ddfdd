#!/usr/bin/env bash
# Makes a virtual environment with shiptank in it, from the versions in build_tools/locks/.
# Run it, or source it to have the environment activated too.
#
#   PYTHON      the interpreter, 3.11 or later (default python3)
#   VENV_DIR    where the environment goes (default shark.venv, in the checkout)
# Any non-empty value turns these on:
#   USE_IREE    install IREE's compiler and runtime instead of the SHARK backend (shortfin)
#   NO_BACKEND  install neither; shiptank makes its own environments for the wheels it tests
#   IMPORTER    make sure of iree-import-onnx, even with NO_BACKEND
#   BENCHMARK   add a profiler, pyinstrument
#   DEV         add the linters and test tools

_shiptank_root="$(cd "$(dirname "${BASH_SOURCE[0]:-$0}")" && pwd)"
_shiptank_venv="${VENV_DIR:-$_shiptank_root/shark.venv}"

_shiptank_setup() (
  root=$1 venv=$2 python="${PYTHON:-python3}"
  groups=(shiptank)
  if [ -z "${NO_BACKEND:-}" ]; then
    if [ -n "${USE_IREE:-}" ]; then groups+=(iree); else groups+=(shark); fi
  elif [ -n "${IMPORTER:-}" ]; then
    groups+=(importer) # Either backend brings an importer of its own.
  fi
  [ -z "${BENCHMARK:-}" ] || groups+=(benchmark)
  [ -z "${DEV:-}" ] || groups+=(dev)

  if ! wanted=$("$python" -c 'import sys; assert sys.version_info >= (3, 11); print(sys.version)' 2>/dev/null); then
    echo "error: $python is not Python 3.11 or later. Set PYTHON to one that is." >&2
    exit 2
  fi
  if [ -n "$(ls -A "$venv" 2>/dev/null)" ] && [ ! -f "$venv/pyvenv.cfg" ]; then
    echo "error: $venv holds other files than a virtual environment. Set VENV_DIR elsewhere." >&2
    exit 2
  fi
  if [ "$("$venv/bin/python" -c 'import sys; print(sys.version)' 2>/dev/null)" != "$wanted" ]; then
    echo "Creating $venv" >&2
    "$python" -m venv --clear "$venv" || exit 3
    echo '*' >"$venv/.gitignore"
  fi

  # uv reads none of pip's settings, so it is started through the module that passes them on.
  start='import sys; sys.path.insert(0, sys.argv.pop(1)); from tank.environments.pip_settings import main; main()'
  uv() { "$venv/bin/python" -I -c "$start" "$root" "$venv/bin/uv" "$@"; }
  for group in "${groups[@]}"; do
    lock="$root/build_tools/locks/$group.txt"
    stamp="$venv/.installed-$group"
    state=$({ echo "$root"; cat "$lock" "$root/pyproject.toml"; } | cksum)
    [ "$(cat "$stamp" 2>/dev/null)" != "$state" ] || continue
    echo "Installing the $group packages" >&2
    case $group in
      shiptank) "$venv/bin/python" -m pip install --quiet --constraint "$lock" uv beautifulsoup4 || exit 3 ;;
      # These share the compiler's package, so installing one undoes the others.
      iree | shark | importer) rm -f "$venv"/.installed-{iree,shark,importer} ;;
    esac
    # Where PYTHONDONTWRITEBYTECODE is set, as in many images, every command would compile them anew.
    uv pip install --quiet --python "$venv/bin/python" --no-deps --compile-bytecode \
      --requirements "$lock" || exit 3
    if [ "$group" = shiptank ]; then
      uv pip install --quiet --python "$venv/bin/python" --no-deps --editable "$root" || exit 3
      "$venv/bin/python" -m compileall -q -x init/starter "$root"/{shiptank,release,tank} || true
    fi
    echo "$state" >"$stamp"
  done
)

if (return 0 2>/dev/null); then
  # shellcheck disable=SC1091
  _shiptank_setup "$_shiptank_root" "$_shiptank_venv" && . "$_shiptank_venv/bin/activate"
else
  _shiptank_setup "$_shiptank_root" "$_shiptank_venv"
fi
