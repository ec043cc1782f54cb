# shellcheck shell=bash
# Every system's code is linted here, whether or not it can run here.

other_systems=(x86_64-pc-windows-msvc aarch64-apple-darwin)

needs() {
  for target in "${other_systems[@]}"; do rust_target "$target" check; done
}

check() {
  clippy_for "${other_systems[@]}" x86_64-unknown-linux-gnu
}
