# shellcheck shell=bash
# The released targets that differ from those of the usual step only in their processor.

other_processors=(aarch64-unknown-linux-gnu aarch64-pc-windows-msvc)

needs() {
  for target in "${other_processors[@]}"; do rust_target "$target" check; done
}

check() {
  clippy_for "${other_processors[@]}"
}
