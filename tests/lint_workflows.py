"""Checks the GitHub Actions workflows with actionlint."""

import subprocess
import sys

from tests.rig import toolchain

if __name__ == "__main__":
    actionlint = toolchain.conda_bin("actionlint-1.7.12", "actionlint==1.7.12") / "actionlint"
    sys.exit(subprocess.call([actionlint, *sorted(toolchain.CHECKOUT.glob(".github/workflows/*.yml"))]))
