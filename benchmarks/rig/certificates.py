import subprocess
from pathlib import Path

from benchmarks.rig.processes import LOOPBACK


def authority(folder: Path, *holders: str) -> None:
    """Write ca.pem, and NAME.pem and NAME.key for each holder, good for loopback."""
    folder.mkdir(parents=True, exist_ok=True)
    signed = [
        "-CA",
        "ca.pem",
        "-CAkey",
        "ca.key",
        "-addext",
        f"subjectAltName=IP:{LOOPBACK}",
        "-addext",
        "basicConstraints=CA:FALSE",
    ]
    for name in ("ca", *holders):
        request = [
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-days",
            "2",
            "-subj",
            f"/CN={name}",
            "-keyout",
            f"{name}.key",
            "-out",
            f"{name}.pem",
        ]
        extra = ["-addext", "keyUsage=keyCertSign"] if name == "ca" else signed
        subprocess.run(["openssl", "req", *request, *extra], cwd=folder, check=True, capture_output=True)
