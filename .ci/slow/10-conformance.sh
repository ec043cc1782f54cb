# shellcheck shell=bash
# Every scenario in every Linux setup, old Landlock ABIs included, and the stress and the
# generated file calls at full size.

needs() {
  debian_packages git perl strace
}

check() {
  scripts/conformance
  for backend in namespaces landlock; do
    "$(tests/build)/conformance" --full-size --backend "$backend" stress: races: differential:
  done
  HEDGEROW_TEST_RUNS=10000 cargo test --workspace --locked --test library many_threads
}
