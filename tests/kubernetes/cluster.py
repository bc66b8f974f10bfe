"""A cluster of one node: the control plane on this machine's loopback, and the node under QEMU."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import time

# The guest can reach nothing but this address, which QEMU passes on to the API server.
SERVER_IN_GUEST = "10.0.2.100"
# The API server reaches the kubelet by the node's name.
NODE = "localhost"


def eventually(what, look, seconds=150):
    """Gives the first true value of `look`. Everything in the guest is slow, as it is emulated."""
    deadline, failure = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if value := look():
                return value
        except (OSError, LookupError, ValueError, subprocess.SubprocessError) as error:
            failure = getattr(error, "stderr", error)
        time.sleep(0.5)
    raise AssertionError(f"never happened: {what} ({failure})")


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


class Cluster(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.token = secrets.token_hex()
        self.etcd, self.peer, self.api, self.kubelet, self.shell, self.relay, self.web = free_ports(
            7
        )
        self.config = folder / "kubeconfig"
        self.config.write_text(self.kubeconfig(f"127.0.0.1:{self.api}"))

    def kubeconfig(self, address):
        server = {"server": f"https://{address}", "insecure-skip-tls-verify": True}
        return json.dumps(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "test", "cluster": server}],
                "users": [{"name": "test", "user": {"token": self.token}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                "current-context": "test",
            }
        )

    def spawn(self, program, *words):
        log = self.enter_context((self.folder / f"{program}.log").open("w"))
        # A proxy of this machine's must not be asked for the cluster's own addresses.
        variables = {"PATH": os.environ["PATH"]}
        process = subprocess.Popen(
            [program, *words],
            cwd=self.folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        self.callback(process.wait)
        self.callback(process.kill)

    def start(self, kernel, initramfs):
        self.start_guest(kernel, initramfs)
        self.start_control_plane()
        self.join()

    def start_guest(self, kernel, initramfs):
        network = [
            "user,model=e1000,restrict=on",
            f"hostfwd=tcp:127.0.0.1:{self.shell}-:23",
            f"hostfwd=tcp:127.0.0.1:{self.relay}-:9100",
            f"hostfwd=tcp:127.0.0.1:{self.kubelet}-:{self.kubelet}",
            f"guestfwd=tcp:{SERVER_IN_GUEST}:443-cmd:busybox nc 127.0.0.1 {self.api}",
        ]
        # It has one core, since its kernel can lock up on two emulated ones.
        self.spawn(
            "qemu-system-x86_64",
            *("-accel", "tcg", "-m", "3072", "-nodefaults", "-no-reboot"),
            *("-display", "none", "-serial", "stdio", "-nic", ",".join(network)),
            *("-kernel", kernel, "-initrd", initramfs),
            *("-append", "console=ttyS0 quiet panic=-1 mitigations=off"),
        )

    def start_control_plane(self):
        (self.folder / "tokens").write_text(f"{self.token},test,test,system:masters\n")
        subprocess.run(["openssl", "genrsa", "-out", self.folder / "key"], check=True)
        store, peer = (f"http://127.0.0.1:{port}" for port in (self.etcd, self.peer))
        self.spawn(
            "etcd",
            f"--listen-client-urls={store}",
            f"--advertise-client-urls={store}",
            f"--listen-peer-urls={peer}",
        )
        self.spawn(
            "kube-apiserver",
            f"--etcd-servers={store}",
            "--bind-address=127.0.0.1",
            f"--advertise-address={SERVER_IN_GUEST}",
            f"--secure-port={self.api}",
            "--cert-dir=certificates",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--service-account-issuer=test",
            "--service-account-key-file=key",
            "--service-account-signing-key-file=key",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--kubelet-preferred-address-types=Hostname",
        )
        eventually("the API server is ready", lambda: self.kubectl("get", "--raw=/readyz"))
        alone = [f"--kubeconfig={self.config}", "--leader-elect=false", "--secure-port=0"]
        self.spawn("kube-scheduler", *alone)
        # A slow guest must not be taken for a dead one.
        self.spawn("kube-controller-manager", *alone, "--node-monitor-grace-period=10m")

    def join(self):
        eventually("containerd answers", lambda: self.on_node("ctr version"))
        self.on_node(f"""
            for image in /images/*; do ctr --namespace k8s.io images import $image; done
            echo '{self.kubeconfig(SERVER_IN_GUEST)}' >/etc/kubeconfig
            setsid kubelet --config /etc/kubelet.yaml --kubeconfig /etc/kubeconfig \
                --port {self.kubelet} </dev/null >/var/log/kubelet 2>&1 &
        """)
        ready = ("wait", "--for=condition=Ready", f"node/{NODE}", "--timeout=10s")
        eventually("the node is ready", lambda: self.kubectl(*ready))

    def on_node(self, script):
        """Runs a shell script there, and gives its output."""
        with socket.create_connection(("127.0.0.1", self.shell), timeout=120) as connection:
            connection.sendall(f"(set -e; {script}\n) 2>&1 </dev/null; echo $?; exit\n".encode())
            output = connection.makefile(errors="replace").read()
        if not output.endswith("0\n"):
            raise OSError(f"{script} failed: {output}")
        return output[:-2].strip()

    def kubectl(self, *words, given=None):
        command = ["kubectl", f"--kubeconfig={self.config}", f"--cache-dir={self.folder}", *words]
        done = subprocess.run(command, input=given, capture_output=True, text=True, timeout=300)
        if done.returncode:
            raise OSError(f"kubectl {words} failed: {done.stderr}")
        return done.stdout

    def pods(self, selector):
        listed = self.kubectl("get", "pods", "-A", f"--selector={selector}", "--output=json")
        return json.loads(listed)["items"]

    def account(self):
        """What a failed check's reader wants to know."""
        lines = [path.read_text(errors="replace")[-1500:] for path in self.folder.glob("qemu*.log")]
        with contextlib.suppress(OSError):
            lines.append(self.kubectl("get", "pods,events", "-A")[-5000:])
        with contextlib.suppress(OSError):
            lines.append(self.on_node("tail /var/log/kubelet /var/log/pods/*/*/*.log || :"))
        return "\n".join(lines)
