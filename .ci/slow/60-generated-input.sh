# shellcheck shell=bash
# Longer searches among generated settings files and generated messages to the proxy.

needs() {
  debian_packages git
}

check() {
  UNTRUSTED_CASES=200 cargo test --workspace --locked --test cli untrusted::
  PROPTEST_CASES=100000 cargo test --workspace --locked --lib message::fuzz
  PROPTEST_CASES=20000 cargo test --workspace --locked --lib -- intercept::fuzz secrets::
}
