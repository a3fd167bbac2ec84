# Runs the README's two commands on the machines that esq's own CI lacks. It has not been run yet.
name: hosts

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  readme:
    name: ${{ matrix.runner }} with ${{ matrix.accel }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-22.04, accel: tcg }
          - { runner: ubuntu-24.04, accel: kvm }
          - { runner: ubuntu-24.04-arm, accel: auto }
          - { runner: macos-15, accel: auto }
    env:
      ESQ_ACCEL: ${{ matrix.accel }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Let the runner's user open /dev/kvm
        if: matrix.accel == 'kvm'
        run: |
          echo "KERNEL==\"kvm\", OWNER=\"$USER\"" | sudo tee /etc/udev/rules.d/99-esq.rules
          sudo udevadm control --reload-rules
          sudo udevadm trigger --settle --name-match=kvm
      - run: ./setup.sh
      # Linux's tests always emulate the CPU, so only this step tries each main job under KVM.
      - run: ./esq doctor --self-test
        if: runner.os == 'Linux'
      - run: ./setup.sh test
