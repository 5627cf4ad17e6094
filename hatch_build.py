"""Puts compiled kernels into each wheel, so that the first fit after an install need not compile.

`pip install` builds a wheel too. STEADYFOREST_KERNELS is the number of processor levels to compile
for, from this machine's own down: 1 by default, 2 for a wheel to pass on, and 0 for a quick build.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LEVELS = int(os.environ.get("STEADYFOREST_KERNELS", "1"))


class Kernels(BuildHookInterface):
    folder: str | None = None

    def dependencies(self) -> list[str]:
        return list(self.metadata.core.dependencies) if LEVELS else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable" or not LEVELS:
            return
        self.folder = tempfile.mkdtemp()
        command = [sys.executable, "-B", "-m", "steadyforest", "compile", "--ship", self.folder]
        command += ["--levels", str(LEVELS)]
        if subprocess.run(command, cwd=Path(self.root, "src"), check=False).returncode:
            self.app.display_warning("The kernels will be compiled on first use.")
        else:
            build_data["force_include"][self.folder] = "steadyforest/kernels/compiled"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self.folder:
            shutil.rmtree(self.folder)
