"""Rewrite constraints.txt with the versions that pip would choose today. `make constraints` runs this."""

import json
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
HEADING = "# The versions that the project is tested with. `make constraints` writes this file.\n"


def main(requirements: list[str]) -> None:
    resolve = [sys.executable, "-m", "pip", "install", "--dry-run", "--ignore-installed", "--quiet", "--report", "-"]
    report = json.loads(subprocess.check_output([*resolve, *requirements, ".[dev]"], cwd=ROOT))
    lines = []
    for package in report["install"]:
        name = re.sub(r"[-_.]+", "-", package["metadata"]["name"]).lower()
        # Without a suffix such as "+cpu", the line admits every build of that release.
        version = package["metadata"]["version"].partition("+")[0]
        if name != "mammonode":
            lines.append(f"{name}=={version}\n")
    (ROOT / "constraints.txt").write_text(HEADING + "".join(sorted(lines)))


if __name__ == "__main__":
    main(sys.argv[1:])
