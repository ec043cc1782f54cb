# shellcheck shell=bash
# Every scenario in every Linux setup, old Landlock ABIs included, and the stress at full size.

needs() {
  debian_packages git perl strace
}

check() {
  scripts/conformance
  for backend in namespaces landlock; do
    "$(tests/build)/conformance" --full-size --backend "$backend" stress: races:
  done
  HEDGEROW_TEST_RUNS=10000 cargo test --workspace --locked --test library many_threads
}
