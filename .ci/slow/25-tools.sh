# shellcheck shell=bash
# A real project with every tool, worked on in turn bare and confined.

# shellcheck source=.ci/projects.sh
. .ci/projects.sh

needs() {
  project_needs bun bundler ccache chromium corepack deno fnm gh go gradle maven mise nuget pip \
    playwright pnpm poetry pre_commit uv yarn yarn_classic
}

check() {
  PATH=$project_programs:$PATH tests/tools/run -v
}
