# Sourced by the other scripts: installs what is missing and builds what is stale.
# It writes to standard error only, and says nothing when there is nothing to do.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
deps=$root/.deps
build=$root/build

say() { echo "sluice: $*" >&2; }
fail() { say "$@"; exit 1; }

[[ $(uname -s) == Linux ]] || fail "Sluice runs on Linux only: it relies on memfd, signalfd and prctl."

# Launches that start together take turns. Call end_setup before running anything that lasts.
mkdir -p "$deps"
exec 9>"$deps/lock"
flock 9
end_setup() { exec 9>&-; }

# once NAME FILE COMMAND...: runs COMMAND unless it has succeeded for FILE's present content.
once() {
  local stamp=$deps/$1.done wanted
  wanted=$root$(cat "$2")
  [[ -f $stamp && $(<"$stamp") == "$wanted" ]] && return
  rm -f "$stamp"
  "${@:3}" >&2
  echo "$wanted" >"$stamp"
}

install_packages() {
  local package missing=() as_root=()
  if ! command -v apt-get >/dev/null; then
    say "there is no apt here. The build needs your system's equivalents of:" $(<"$1")
    return
  fi
  for package in $(<"$1"); do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    as_root=(sudo)
    sudo -v 2>/dev/null || fail "ask an administrator to run: apt-get install ${missing[*]}"
  fi
  say "installing with apt: ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

pip_install() { "$deps/uv/bin/uv" pip install --quiet --no-config "$@"; }

new_environment() {
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "python3 must be 3.11 or newer; it is $(python3 --version)"
  python3 -m venv --clear "$@"
}

install_uv() {
  new_environment "$deps/uv"
  "$deps/uv/bin/python" -m pip install --quiet --disable-pip-version-check -r "$root/requirements/uv.txt"
}

install_environment() {
  say "installing requirements/$1.txt into .deps/$1"
  new_environment --without-pip "$deps/$1"
  pip_install --python "$deps/$1" --compile-bytecode -r "$root/requirements/$1.txt"
}

install_libtorch() {
  say "installing LibTorch (1.2 GB) into .deps/libtorch"
  rm -rf "$deps/libtorch" "$deps/cuda.done"
  add_to_libtorch libtorch
}

add_to_libtorch() {
  pip_install --python "$deps/uv" --target "$deps/libtorch" --no-deps -r "$root/requirements/$1.txt"
}

install_cuda_libraries() {
  say "installing the CUDA libraries (2.4 GB) into .deps/libtorch"
  add_to_libtorch cuda
}

# ON or OFF. SLUICE_CUDA decides if it is set. Otherwise a build gets CUDA if it had it before, or
# if this machine has both the toolkit and a driver.
choose_cuda() {
  case ${SLUICE_CUDA:-} in
    1 | ON | on) echo ON ;;
    0 | OFF | off) echo OFF ;;
    "") has_nvcc && [[ -f $deps/cuda.done || -e /dev/nvidiactl || -e /dev/dxg ]] && echo ON || echo OFF ;;
    *) fail "SLUICE_CUDA is 1 or 0, not '$SLUICE_CUDA'" ;;
  esac
}

has_nvcc() { command -v nvcc >/dev/null || [[ -x /usr/local/cuda/bin/nvcc ]]; }

need_packages() { once "$1" "$root/requirements/$1.txt" install_packages "$root/requirements/$1.txt"; }

# Unpacked and not installed, since its package would start a server.
install_promtool() {
  (cd "$deps" && apt-get download -qq prometheus && dpkg-deb --fsys-tarfile prometheus_*.deb |
    tar -x --strip-components=3 ./usr/bin/promtool && rm prometheus_*.deb)
}

need_test_tools() {
  need_packages system-test
  once promtool /dev/null install_promtool
}

need_dev_environment() {
  once dev <(cat "$root"/requirements/{dev,worker}.txt) install_environment dev
}

need_build_files() {
  need_packages system
  once uv "$root/requirements/uv.txt" install_uv
  once worker "$root/requirements/worker.txt" install_environment worker
  once libtorch "$root/requirements/libtorch.txt" install_libtorch
  cuda=$(choose_cuda)
  if [[ $cuda == ON ]]; then
    has_nvcc || fail "a CUDA build needs the CUDA Toolkit 13, with nvcc on the PATH"
    once cuda "$root/requirements/cuda.txt" install_cuda_libraries
  fi
  [[ -f $build/build.ninja ]] && grep -qx "SLUICE_CUDA:STRING=$cuda" "$build/CMakeCache.txt" ||
    configure "$build" >&2
}

# configure FOLDER [OPTION ...], after need_build_files has chosen `cuda`.
configure() {
  cmake -S "$root" -B "$1" -G Ninja --log-level=WARNING \
    -DSLUICE_TORCH_DIR="$deps/libtorch/torch" -DSLUICE_CUDA="$cuda" \
    -DCMAKE_{CXX,CUDA}_COMPILER_LAUNCHER:FILEPATH="$(command -v ccache)" --no-warn-unused-cli "${@:2}"
}

need_target() {
  need_build_files
  # A dry run of build.ninja itself would always stop at CMake's check for new source files.
  ninja -C "$build" build.ninja >/dev/null &&
    [[ $(ninja -C "$build" -f /dev/stdin -n "$1" <<<"include build.ninja" 2>&1) == *"no work to do"* ]] &&
    return
  say "building; the first time takes some minutes"
  CCACHE_BASEDIR=$root ninja -C "$build" -j "$(nproc)" "$1" >&2
}
