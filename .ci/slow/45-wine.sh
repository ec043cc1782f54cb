# shellcheck shell=bash
# Every test under Wine, with those that the usual step leaves out for their length.

needs() {
  wine_target
  debian_packages iproute2
}

check() {
  tests/wine/run
}
