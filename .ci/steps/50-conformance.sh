# shellcheck shell=bash
# The conformance suite in each Linux setup with a current kernel. The tests step has run all of it on `namespaces`.

needs() {
  debian_packages gcc gdb git perl strace
}

check() {
  scripts/conformance --sample
}
