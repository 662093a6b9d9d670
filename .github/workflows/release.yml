# Builds and tests the wheels that pyproject.toml describes. A tag also gets a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    name: ${{ matrix.platform }}, ${{ matrix.pythons.name }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        platform: [cuda12, cuda13, aarch64, macos]
        # A job builds at most two wheels, as one with CUDA compiles for five architectures.
        pythons:
          - { name: with a GIL, skip: "cp3??t-*" }
          - { name: free-threaded, skip: "cp3??-*" }
        include:
          - { platform: cuda12, runner: ubuntu-24.04, cuda: "12.8" }
          - { platform: cuda13, runner: ubuntu-24.04, cuda: "13.0" }
          - { platform: aarch64, runner: ubuntu-24.04-arm }
          - { platform: macos, runner: macos-15 }
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - if: matrix.cuda
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ github.workspace }}/build/micromamba
          init-shell: none
      - run: python -m pip install cibuildwheel==4.4.0
      - run: python -m cibuildwheel --output-dir dist
        env:
          CIBW_SKIP: ${{ matrix.pythons.skip }}
          WHEEL_CUDA: ${{ matrix.cuda }}
      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ strategy.job-index }}
          path: dist/*.whl

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz

  draft:
    if: github.ref_type == 'tag'
    needs: [wheels, sdist]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --verify-tag --notes "See CHANGELOG.md."
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
