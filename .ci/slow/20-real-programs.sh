# shellcheck shell=bash
# CPython's own tests, bare against confined, and Hedgerow building itself inside Hedgerow.

needs() {
  debian_packages iproute2 libpython3.11-testsuite
}

check() {
  scripts/cpython.py "$(tests/build)/hedgerow"
  scripts/build-confined "$(tests/build)/hedgerow"
}
