# shellcheck shell=bash
# All that is built for Windows: its tests under Wine, and its packages.

needs() {
  wine_target
  debian_packages cppcheck iproute2 unzip
  command -v npm >/dev/null || debian_packages npm
  powershell
}

check() {
  cppcheck --quiet --error-exitcode=1 --enable=warning,portability --platform=win64 \
    tests/wine/doubles
  # Only their syntax: the workflow that uses them also runs their linter.
  for script in .ci/*.ps1; do
    pwsh -NoProfile -Command "[void][scriptblock]::Create((Get-Content -Raw $script))"
  done
  tests/wine/run
  packaging/try-windows
}
