# shellcheck shell=bash
# The conformance suite in every Linux setup. The tests step has run all of it on `namespaces`.

needs() {
  debian_packages git perl strace
}

check() {
  cargo build --workspace --locked
  scripts/conformance --sample
}
