# shellcheck shell=bash
# The model of Windows, with more generated cases and a failure at every single call.

check() {
  HEDGEROW_TEST_CASES=5 cargo test --workspace --locked --lib model::
}
