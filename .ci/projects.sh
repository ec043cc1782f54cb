# shellcheck shell=bash
# Installs what the tests in tests/tools need. It uses the functions of install.sh.

# Before the system's programs, since Debian's Gradle and Yarn are other generations.
project_programs=${tools:?}/projects

# project_program NAME FILE
project_program() {
  mkdir -p "$project_programs"
  ln -sf "$2" "$project_programs/$1"
}

# npm_program NAME PACKAGE [PROGRAM]
npm_program() {
  [ -e "$project_programs/$1" ] && return
  command -v npm >/dev/null || debian_packages npm
  npm install --silent --prefix "$tools/npm-$1" "$2"
  project_program "$1" "$tools/npm-$1/node_modules/.bin/${3:-$1}"
}

# conda_file NAME FILE OPTION_OR_PACKAGE...
conda_file() {
  [ -e "$tools/$1/$2" ] || micromamba create -q -y -p "$tools/$1" -c conda-forge "${@:3}" >/dev/null
  project_program "$1" "$tools/$1/$2"
}

# project_needs NAME...: the names are those of the tests.
project_needs() {
  debian_packages git iproute2 procps
  command -v npm >/dev/null || debian_packages npm
  local name
  for name; do
    case $name in
      bun) npm_program bun bun ;;
      bundler) debian_packages ruby-bundler ;;
      ccache) debian_packages ccache ;;
      chromium) debian_packages chromium ;;
      corepack) conda_program corepack nodejs=22 ;;
      deno | fnm | gh | mise | pnpm | poetry | uv) conda_program "$name" ;;
      go) conda_program go go-nocgo ;;
      gradle | maven)
        debian_packages default-jdk-headless maven libmaven-install-plugin-java
        conda_file gradle bin/gradle --no-deps gradle
        ;;
      nuget) conda_file dotnet lib/dotnet/dotnet dotnet-sdk ;;
      pip) command -v pip >/dev/null || debian_packages python3-pip ;;
      playwright) npm_program playwright-core playwright-core ;;
      pre_commit) debian_packages pre-commit ;;
      yarn) npm_program yarn-berry @yarnpkg/cli-dist@4 yarn ;;
      yarn_classic) npm_program yarn-classic yarn@1 yarn ;;
    esac
  done
}
