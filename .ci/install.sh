# shellcheck shell=bash
# What a step may call. Each function that installs does nothing if its work is done.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/hedgerow-ci
export PATH=$PATH:$tools/bin

# debian_packages PACKAGE...
debian_packages() {
  local package missing=()
  for package; do
    dpkg-query -Wf '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# conda_program PROGRAM [PACKAGE]: puts a program from conda-forge on PATH.
conda_program() {
  command -v "$1" >/dev/null && return
  micromamba create -q -y -p "$tools/$1" -c conda-forge "${2:-$1}" >/dev/null
  mkdir -p "$tools/bin"
  ln -sf "$tools/$1/bin/$1" "$tools/bin/"
}

# conda-forge's launcher looks for the program beside itself, and so fails through a link.
powershell() {
  conda_program pwsh powershell
  [ ! -d "$tools/pwsh" ] || ln -sf "$tools/pwsh/powershell/pwsh" "$tools/bin/"
}

# rust_target TARGET check|build: a standard library good for type checks, or for linking too.
rust_target() {
  local library
  library=$(rustc --print target-libdir --target "$1")
  compgen -G "$library/libstd-*.rlib" >/dev/null && return
  [ "$2" = check ] && compgen -G "$library/libstd-*.rmeta" >/dev/null && return
  mkdir -p "$tools"
  if [ ! -e "$tools/rustup-cannot-download" ]; then
    RUSTUP_MAX_RETRIES=0 timeout 45 rustup target add "$1" && return
    touch "$tools/rustup-cannot-download"
  fi
  compile_standard_library "$1" "$2" "$library"
}

compile_standard_library() (
  target=$1 verb=$2 library=$3 kind=rmeta
  [ "$verb" = check ] || kind=rlib
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work" || exit

  rustlib=$(rustc --print sysroot)/lib/rustlib
  if [ ! -d "$rustlib/src/rust/library" ]; then
    micromamba create -q -y --no-deps -p "$work/source" -c conda-forge \
      "rust-src=$(rustc --version | cut -d' ' -f2)" >/dev/null
    cp -rL source/lib/rustlib/src "$rustlib/"
  fi

  # Rust's own build compiles this one crate to abort.
  cat >wrapper <<'SH'
#!/bin/sh
[ "$CARGO_CRATE_NAME" != panic_abort ] || set -- "$@" -Cpanic=abort
exec "$@"
SH
  chmod +x wrapper
  cargo new -q --lib --vcs none shell
  # Unstable, so that the library's own dependencies cannot be mistaken for the project's.
  RUSTC_BOOTSTRAP=1 RUSTC_WRAPPER=$work/wrapper RUSTFLAGS='-Zforce-unstable-if-unmarked -Cembed-bitcode=yes' \
    cargo "$verb" -q --release --manifest-path shell/Cargo.toml --target-dir out --target "$target" \
    -Zbuild-std=std,panic_unwind,panic_abort,test
  rm "out/$target/release/deps/"libshell-*
  rm -rf "$library"
  mkdir -p "$library"
  cp "out/$target/release/deps/"*."$kind" "$library/"
)

# clippy_for TARGET...: lints all code, tests too, once `rust_target` has been called for each.
clippy_for() {
  # ring compiles C, which a type check has no need of. An empty override skips its build script.
  local target links options=()
  links=$(cargo metadata --locked --format-version 1 | grep -o '"links":"ring_core[^"]*' | cut -d'"' -f4)
  for target; do options+=(--target "$target" --config "target.$target.$links.rustc-link-lib=[]"); done
  cargo clippy "${options[@]}" --workspace --locked --all-targets -- -D warnings
}

# wine_target: after this, `cargo test --target x86_64-pc-windows-gnu` runs under Wine.
export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine WINEDEBUG=-all WINEPREFIX=${WINEPREFIX:-$tools/wine}
wine_target() {
  debian_packages gcc-mingw-w64-x86-64-win32 wine wine64
  rust_target x86_64-pc-windows-gnu build
  local dll=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
  [ -f "$dll" ] && return
  mkdir -p "$WINEPREFIX"
  wine wineboot --init >/dev/null 2>&1
  wineserver --wait
  # Rust's standard library imports ProcessPrng, which Wine 8 lacks.
  [ -f "$dll" ] || x86_64-w64-mingw32-gcc -shared -O2 -x c -o "$dll" - <<'C'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE bytes, SIZE_T count) { return RtlGenRandom(bytes, count); }
C
}
