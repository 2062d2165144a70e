#!/bin/sh
# Installs the real peers and validators that the tests use, or names the command that does.
set -eu
packages="dcmtk dicom3tools libpixelmed-java default-jre-headless orthanc orthanc-dicomweb redis-server postgresql openssl git chromium prometheus"

if ! command -v dpkg-query >/dev/null; then
    echo "The tests use these Debian packages, at Debian's paths: $packages" >&2
    exit 1
fi
missing=""
for package in $packages; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q "ok installed" || missing="$missing $package"
done
[ -n "$missing" ] || exit 0
if [ "$(id -u)" != 0 ]; then
    echo "The tests need more programs. Run: sudo apt-get install$missing" >&2
    exit 1
fi
apt-get update -qq
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >/dev/null
