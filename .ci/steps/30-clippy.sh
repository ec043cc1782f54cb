# shellcheck shell=bash
# Every system's code is linted here, whether or not it can run here.

other_systems=(x86_64-pc-windows-msvc aarch64-apple-darwin)

needs() {
  for target in "${other_systems[@]}" aarch64-unknown-linux-gnu; do rust_target "$target" check; done
}

check() {
  # ring compiles C, which a type check has no need of. An empty override skips its build script.
  local target links without_c=()
  links=$(cargo metadata --locked --format-version 1 | grep -o '"links":"ring_core[^"]*' | cut -d'"' -f4)
  for target in "${other_systems[@]}" aarch64-unknown-linux-gnu; do
    without_c+=(--config "target.$target.$links.rustc-link-lib=[]")
  done
  cargo clippy "${without_c[@]}" --workspace --locked --all-targets "${other_systems[@]/#/--target=}" \
    --target x86_64-unknown-linux-gnu -- -D warnings
  cargo clippy "${without_c[@]}" --package hedgerow-linux --locked \
    --target aarch64-unknown-linux-gnu -- -D warnings
}
