# shellcheck shell=bash
# The container back end's specifications, as Microsoft's own bindings read them.

check() {
  tests/container/run
}
