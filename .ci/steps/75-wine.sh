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
  # Only its syntax: the workflow that uses it also runs its linter.
  pwsh -NoProfile -Command '[void][scriptblock]::Create((Get-Content -Raw .ci/windows.ps1))'
  tests/wine/run
  packaging/try-windows
}
