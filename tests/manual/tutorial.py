"""Runs the commands of docs/tutorial.md as a reader would, and checks what they print.

    python3 tests/manual/tutorial.py target/debug/jetgov

Each `sh` block is run, all in one shell. The block after it, if it has no language, is its output.
Figures differ from run to run, so only the words of that output's first line must come.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
MARK = "=== end of a block"


def words(text):
    return " ".join(re.findall(r"[A-Za-z]{2,}", text))


def main(binary):
    blocks = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", (REPOSITORY / "docs/tutorial.md").read_text())
    steps = [
        (text, after[1].splitlines()[0] if not after[0] else "")
        for (language, text), after in zip(blocks, [*blocks[1:], ("end", "")])
        if language == "sh"
    ]
    script = "".join(f"{commands}echo '{MARK}'\n" for commands, _ in steps)
    variables = {**os.environ, "PATH": f"{Path(binary).resolve().parent}:{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(REPOSITORY / "examples", Path(folder, "examples"))
        shell = ["bash", "-eo", "pipefail", "-c", f"exec 2>&1\n{script}"]
        done = subprocess.run(shell, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True)
    print(done.stdout)
    assert done.returncode == 0 and steps, "a command of the tutorial has failed"
    for (commands, shown), printed in zip(steps, done.stdout.split(MARK)):
        assert words(shown) in words(printed), f"{commands} did not print: {shown}"


if __name__ == "__main__":
    main(sys.argv[1])
