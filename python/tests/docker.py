"""A stand-in for `docker run`, whose only image is this machine.

The job gets a mount and a PID namespace, an empty /run and none of jetgov's variables. As under a
daemon, it is no descendant of this process. ./container names a process that
lives as long as the container.
"""

import argparse
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path


def parse_arguments():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("-v", "--volume", action="append", default=[])
    parser.add_argument("-e", "--env", action="append", default=[])
    parser.add_argument("--init", action="store_true")
    parser.add_argument("--user")
    parser.add_argument("--group-add")
    parser.add_argument("image")
    parser.add_argument("job", nargs=argparse.REMAINDER)
    assert sys.argv[1] == "run"
    return parser.parse_args(sys.argv[2:])


def script(options):
    lines = [["mount", "-t", "tmpfs", "-o", "mode=755", "none", "/run"]]
    for volume in options.volume:
        source, target, *mode = volume.split(":")
        assert target.startswith("/run/")
        lines += [["mkdir", target], ["mount", "-o", ",".join(["bind", *mode]), source, target]]
    job = ["env", "-u", "JETGOV_SOCKET", "-u", "PYTHONPATH", *options.env, *options.job]
    if options.user:
        groups = f"--groups={options.group_add}" if options.group_add else "--clear-groups"
        job = ["setpriv", f"--reuid={options.user}", f"--regid={options.user}", groups, *job]
    lines += [job, ["exit"]] if options.init else [["exec", *job]]
    return "\n".join(map(shlex.join, lines))


def main():
    unshare = ["unshare", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    command = [*unshare, "sh", "-ec", script(parse_arguments())]
    reader, writer = os.pipe()
    if os.fork() == 0:
        if os.fork() == 0:
            container = subprocess.Popen(command)
            Path("container").write_text(str(container.pid))
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            os.write(writer, bytes([container.wait() % 256]))
        os._exit(0)
    os.close(writer)
    sys.exit(os.read(reader, 1)[0])


main()
