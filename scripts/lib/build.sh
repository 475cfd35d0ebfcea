# shellcheck shell=bash
# Sourced by the scripts, which share one build folder.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
build_dir=$root/build

# configure [OPTION=VALUE]...
# Options keep their last value, so going from one script to another rebuilds nothing. The tests are off until a
# script asks for them, because they need more packages.
# shellcheck disable=SC2120  # the options are optional
configure() {
  local option flags=()
  [[ -f $build_dir/build.ninja ]] || flags=(-G Ninja -DSLUICE_TESTS=OFF)
  for option in "$@"; do
    if ((${#flags[@]})) || ! grep -qx "${option%%=*}:[A-Z]*=${option#*=}" "$build_dir/CMakeCache.txt"; then
      flags+=("-D$option")
    fi
  done
  if ((${#flags[@]})); then cmake -S "$root" -B "$build_dir" "${flags[@]}" >&2; fi
}

# build TARGET...
# Progress goes to standard error, which leaves standard output to the program that runs next.
build() {
  # Without these settings ccache skips every file that uses a precompiled header.
  CCACHE_SLOPPINESS=${CCACHE_SLOPPINESS:-pch_defines,time_macros} \
    cmake --build "$build_dir" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@" >&2
}
