"""Puts compiled kernels into each wheel, so that the first fit after an install need not compile.

`pip install` builds a wheel too. Set STEADYFOREST_NO_KERNELS=1 for a quick build without them.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

WANTED = not os.environ.get("STEADYFOREST_NO_KERNELS")


class Kernels(BuildHookInterface):
    folder: str | None = None

    def dependencies(self) -> list[str]:
        return list(self.metadata.core.dependencies) if WANTED else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable" or not WANTED:
            return
        self.folder = tempfile.mkdtemp()
        paths = [str(Path(self.root, "src")), *filter(None, [os.environ.get("PYTHONPATH")])]
        command = [sys.executable, "-B", "-m", "steadyforest", "compile", "--ship", self.folder]
        settings = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        if subprocess.run(command, env=settings, check=False).returncode:
            self.app.display_warning("The kernels will be compiled on first use.")
        else:
            build_data["force_include"][self.folder] = "steadyforest/kernels/compiled"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self.folder:
            shutil.rmtree(self.folder)
