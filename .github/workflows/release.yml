name: Executables

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # An older Linux, because the executable needs a glibc as new as its builder's.
          - { runner: ubuntu-22.04, name: koboldish-linux-x64, suffix: "" }
          - { runner: windows-2022, name: koboldish-windows-x64, suffix: .exe }
          - { runner: macos-14, name: koboldish-macos-arm64, suffix: "" }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Build
        run: python -m buildtools executable
      - name: Smoke-test
        run: python -m buildtools smoke
      - name: Name the file after its platform
        run: mv "dist/koboldish${{ matrix.suffix }}" "dist/${{ matrix.name }}${{ matrix.suffix }}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: dist/${{ matrix.name }}${{ matrix.suffix }}
          if-no-files-found: error

  attach:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
      TAG: ${{ github.ref_name }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Attach the executables to the tag's release
        run: |
          gh release view "$TAG" >/dev/null 2>&1 || gh release create "$TAG" --draft --generate-notes
          gh release upload "$TAG" dist/* --clobber
