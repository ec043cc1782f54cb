# shellcheck shell=bash
# Longer searches among generated settings files, messages to the proxy and runs to undo.

needs() {
  debian_packages git python3 strace
}

check() {
  UNTRUSTED_CASES=200 cargo test --workspace --locked --test cli untrusted::
  HEDGEROW_TEST_SEEDS=200 cargo test --workspace --locked --test cli history_properties::
  PROPTEST_CASES=100000 cargo test --workspace --locked --lib message::fuzz
  PROPTEST_CASES=20000 cargo test --workspace --locked --lib -- intercept::fuzz secrets::
}
