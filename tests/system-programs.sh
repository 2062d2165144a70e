#!/bin/sh
# Installs the real peers, validators and viewers that the tests use, or names the command that does.
set -eu
packages="dcmtk dicom3tools libpixelmed-java default-jre-headless orthanc orthanc-dicomweb redis-server postgresql openssl git chromium prometheus"
ohif_version=3.12.10
ohif_sha512=d24b85eba32af5cf5d303fbe6d4b138ccac9a57270699873f41e2e4b6e380dac008d2913c0860553dde9c4fb915108b16918bb4001e517715ed6ab9d06566b98
root=$(cd "$(dirname "$0")/.." && pwd)
ohif="$root/build/ohif"
medplum="$root/build/medplum"

if ! command -v dpkg-query >/dev/null; then
    echo "The tests use these Debian packages, at Debian's paths: $packages" >&2
    exit 1
fi
missing=""
for package in $packages; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q "ok installed" || missing="$missing $package"
done
command -v npm >/dev/null || missing="$missing npm"
if [ -n "$missing" ]; then
    if [ "$(id -u)" != 0 ]; then
        echo "The tests need more programs. Run: sudo apt-get install$missing" >&2
        exit 1
    fi
    apt-get update -qq
    # shellcheck disable=SC2086
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >/dev/null
fi

# OHIF's package holds the built viewer, so it is only unpacked: none of its dependencies or scripts is needed.
if [ ! -e "$ohif/installed-$ohif_version" ]; then
    rm -rf "$ohif"
    mkdir -p "$ohif"
    cd "$ohif"
    archive=$(npm pack --silent "@ohif/app@$ohif_version")
    echo "$ohif_sha512  $archive" | sha512sum --check --quiet
    tar -xzf "$archive" --strip-components=1
    rm "$archive"
    touch "installed-$ohif_version"
fi

# Medplum validates the FHIR messages. Its lock file is copied last, as the mark of a finished installation.
if ! cmp -s "$root/tests/system/medplum/package-lock.json" "$medplum/installed"; then
    mkdir -p "$medplum"
    cp "$root"/tests/system/medplum/package*.json "$medplum"
    npm ci --silent --ignore-scripts --prefix "$medplum"
    cp "$medplum/package-lock.json" "$medplum/installed"
fi
