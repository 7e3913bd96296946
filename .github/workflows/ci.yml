# Checked with actionlint. It has not been run on GitHub.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      # Ubuntu gives user namespaces only to programs with an AppArmor profile, which the test binaries lack.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: rustup toolchain install stable --component clippy --component rustfmt
      - run: .ci/run

  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: rustup toolchain install stable
      - run: scripts/package
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist/
