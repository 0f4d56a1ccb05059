# A tag vVERSION makes a release with the archive, the wheel and the Debian package. Run by hand, it only builds them.
name: Release
on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build
        run: make dist wheel deb
      - name: Test
        run: |
          apt-get install -y --no-install-recommends python3-pytest
          /usr/bin/python3 -m pytest -q tests/packaging/test_dist.py
      - name: Gather
        run: |
          mkdir release
          cp build/*.tar.gz build/*.whl build/*.deb release
          cd release
          sha256sum -- * > ../SHA256SUMS
          mv ../SHA256SUMS .
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: release

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: release
      - name: Check that the tag is the version
        run: ls "tally-${GITHUB_REF_NAME#v}-linux-x86_64.tar.gz"
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes 'CHANGELOG.md lists the changes.' ./*
