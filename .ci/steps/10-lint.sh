# shellcheck shell=bash
# Formatting, the dependencies' licences and duplicates, and the linters of what is not Rust.

needs() {
  debian_packages cppcheck shellcheck
  for program in actionlint cargo-deny ruff mypy; do conda_program "$program"; done
}

check() {
  cargo fmt --all --check
  cargo deny --locked check --hide-inclusion-graph licenses bans sources
  git grep -lzE '^(#!.*\b(ba)?sh|# shellcheck shell=.*)$' -- ':!*.rs' ':!*.md' ':!*.yml' | xargs -0 shellcheck -x
  actionlint
  cppcheck --quiet --error-exitcode=1 --enable=warning,portability bench/watcher.c
  git ls-files -z '*.py' | xargs -0 ruff check --no-cache
  git ls-files -z '*.py' | xargs -0 ruff format --no-cache --check
  git ls-files -z '*.py' ':!tests/*' ':!*/tests/*' | xargs -0 mypy --strict --cache-dir /dev/null
}
