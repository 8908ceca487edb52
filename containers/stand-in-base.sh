#!/bin/bash
# Makes a base image from Debian's packages, for a machine that reaches no image registry. Never publish it.
#   usage: stand-in-base.sh NAME
#   APT_SOURCES     an apt sources file or mirror (default: mmdebstrap's)
#   CA_BUNDLE       certificates that pip must trust (default: Debian's)
#   PACKAGE_INDEX   pip's index (default: pip's)
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
{
    echo "[global]"
    echo "find-links = /wheels"
    if [[ -n ${CA_BUNDLE:-} ]]; then echo "cert = /etc/pip-ca.crt"; fi
    if [[ -n ${PACKAGE_INDEX:-} ]]; then echo "index-url = $PACKAGE_INDEX"; fi
} >"$scratch/pip.conf"

# shellcheck disable=SC2016  # mmdebstrap expands $1.
mmdebstrap --quiet --variant=apt --include=python3,python3-venv,ca-certificates \
    --customize-hook='mkdir "$1/wheels"' \
    --customize-hook="upload $scratch/pip.conf /etc/pip.conf" \
    ${CA_BUNDLE:+--customize-hook="upload $CA_BUNDLE /etc/pip-ca.crt"} \
    bookworm "$scratch/base.tar" ${APT_SOURCES:+"$APT_SOURCES"}
podman import --quiet --change 'ENV PATH=/usr/local/bin:/usr/bin:/bin' "$scratch/base.tar" "$1"
