# Builds the arm64 .deb, the tarball and the image for a tag such as v0.2.0, with the step of .ci/run that
# also tests them. It leaves a draft, for a maintainer to publish.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  arm64:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Check that the tag is the version
        run: grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      # The step installs Debian packages, so it needs root, with the runner's own Rust and micromamba.
      - name: Build and test the packages
        run: sudo env "PATH=$PATH" "HOME=$HOME" .ci/run arm64
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum -- *) >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes-file CHANGELOG.md dist/* SHA256SUMS
