# Runs the tests on every change. On a tag such as v0.2.0, it then publishes the wheel, the images and the chart.
name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  # torch's CPU builds sort above PyPI's, which bring several gigabytes of CUDA libraries.
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

defaults:
  run:
    shell: bash

jobs:
  test:
    name: make ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 50
    strategy:
      fail-fast: false
      matrix:
        target: [test, docs, integration, learning, test-lowest]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # Some tests run the last release's commit.
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      # As root, because some tests make network namespaces or mount a small disk.
      - run: sudo --preserve-env env "PATH=$PATH" HOME=/root make "$TARGET"
        env:
          TARGET: ${{ matrix.target }}

  # On kind, because the cluster of e2e/run needs Debian and cgroup v1. The two tests that cut off a node run only there.
  e2e:
    runs-on: ubuntu-24.04
    timeout-minutes: 50
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - uses: helm/kind-action@v1
        with:
          cluster_name: rollcast
          config: .github/kind.yaml
      - run: make .venv/.dev
      - name: Build the images and load them into the cluster
        run: |
          scripts/images --for-e2e
          docker images --filter 'reference=localhost/rollcast-*' --format '{{.Repository}}:{{.Tag}}' |
            xargs kind load docker-image --name rollcast
      - run: make e2e CLUSTER=kubeconfig ONLY='-m "not repeat"'

  publish:
    if: github.ref_type == 'tag'
    needs: [test, e2e]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write  # The release and its files.
      packages: write  # The images and the chart.
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - name: Check that the tag is the version
        run: |
          version=$(python -c 'import tomllib; print(tomllib.load(open("pyproject.toml", "rb"))["project"]["version"])')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but pyproject.toml has version $version."
            exit 1
          fi
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_ENV"
      - name: Build the wheel and the chart
        env:
          PIP_EXTRA_INDEX_URL: ""  # What builds a release comes from PyPI alone.
        run: |
          python -m pip install build
          scripts/package
      - name: Push the images, and then the chart that names them
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          PUSH=1 scripts/images
          helm push dist/chart/*.tgz "oci://$REGISTRY/charts"
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release create "$GITHUB_REF_NAME" dist/python/* dist/chart/* --verify-tag \
            --notes "See the [changelog]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md)."
      - uses: actions/upload-artifact@v4
        with:
          name: python
          path: dist/python

  # It needs this workflow as a trusted publisher on PyPI, and the repository variable PUBLISH_TO_PYPI set to true.
  pypi:
    if: vars.PUBLISH_TO_PYPI == 'true'
    needs: publish
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: python
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
