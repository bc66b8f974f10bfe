"""Checks deploy/kubernetes on a cluster. .ci/kubernetes makes the guest and runs this.

The checks follow one node through its life, so each starts from what the one before it left.
"""

import contextlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

from cluster import NODE, Cluster, eventually

REPOSITORY = Path(__file__).resolve().parents[2]
MANIFESTS = REPOSITORY / "deploy/kubernetes"
GPU = "/sys/class/devfreq/17000000.gpu"
FOUND = (306, 1300)
SERVICE = "app.kubernetes.io/name=jetgov"
SERVICE_PROCESS = "$(dirname $(grep -slx jetgovd /proc/[0-9]*/comm))"
TRAINING = "job-name=fine-tune"
# The manifests are applied as they are, but for the images that a registry would give.
STAND_INS = [
    {"name": "prom/node-exporter", "newName": "localhost/exporter", "newTag": "1"},
    {"name": "my-training-image", "newName": "localhost/python"},
    {"name": "my-server-image", "newName": "localhost/python"},
]
# NVIDIA's runtime would mount the real library.
CARDS = """
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: jetgov, namespace: jetgov-nvml}
spec:
  template:
    spec:
      containers:
        - name: jetgovd
          env: [{name: STAND_IN, value: /cards}]
          volumeMounts:
            - {name: cards, mountPath: /cards}
            - {name: library, mountPath: /usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1}
      volumes:
        - {name: cards, hostPath: {path: /cards}}
        - {name: library, hostPath: {path: /tests/libnvidia-ml.so.1}}
"""


class Fleet(Cluster):
    """What an operator does to the cluster, and what the checks ask of it."""

    def manifests(self, resource, config=None, patches=()):
        """Gives a folder for `kubectl -k`. With a config, the overlay has the shipped tree too."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        shutil.copytree(MANIFESTS, folder / "deploy")
        overlay = folder / "deploy" / resource
        if config is not None:
            (overlay / "config.toml").write_text(config)
            shutil.copy(REPOSITORY / "models/orin-finetune.json", overlay / "fleet.json")
            listing = overlay / "kustomization.yaml"
            listing.write_text(listing.read_text().replace("# - fleet.json", "- fleet.json"))
        # The guest is no arm64.
        patch = folder / "deploy/jetson/daemonset.yaml"
        patch.write_text(patch.read_text().replace("arch: arm64", "arch: amd64"))
        top = {"resources": [f"deploy/{resource}"], "images": STAND_INS, "patches": patches}
        (folder / "kustomization.yaml").write_text(json.dumps(top))
        return folder

    def apply(self, resource, config=None, patches=()):
        self.kubectl("apply", "-k", self.manifests(resource, config, patches))

    def ready_pod(self, selector):
        def look():
            pods = [it for it in self.pods(selector) if "deletionTimestamp" not in it["metadata"]]
            conditions = {it["type"]: it["status"] for it in pods[0]["status"]["conditions"]}
            return conditions["Ready"] == "True" and pods[0]

        return eventually(f"{selector} is ready", look)

    def life(self, selector):
        """This changes when the pod is replaced, or one of its containers is restarted."""
        pod = self.ready_pod(selector)
        return pod["metadata"]["uid"], [
            it["restartCount"] for it in pod["status"]["containerStatuses"]
        ]

    def await_log(self, words):
        logs = ("logs", "--namespace=jetgov", f"--selector={SERVICE}", "--tail=-1")
        eventually(f"the log says {words}", lambda: words in self.kubectl(*logs))

    def status(self):
        pod = self.ready_pod(SERVICE)["metadata"]["name"]
        command = ("jetgov", "status", "--json")
        return json.loads(self.kubectl("exec", "--namespace=jetgov", pod, "--", *command))

    def await_metric(self, line):
        address = self.ready_pod(SERVICE)["status"]["podIP"]
        scrape = f"wget -q -O - http://{address}:9100/metrics"
        eventually(f"the metrics have {line}", lambda: line in self.on_node(scrape).splitlines())

    def start_prometheus(self):
        """With the shipped config, but for a relay to the pod, whose network is in the guest."""
        address = self.ready_pod(SERVICE)["status"]["podIP"]
        self.on_node(f"setsid nc -ll -p 9100 -e nc {address} 9100 >/dev/null 2>&1 &")
        config = (MANIFESTS / "monitoring/prometheus.yml").read_text()
        config = config.replace("role: pod", f"role: pod\n        kubeconfig_file: {self.config}")
        config += f"      - {{target_label: __address__, replacement: '127.0.0.1:{self.relay}'}}\n"
        (self.folder / "prometheus.yml").write_text("global: {scrape_interval: 3s}\n" + config)
        shutil.copy(MANIFESTS / "monitoring/alerts.yml", self.folder)
        self.spawn("prometheus", f"--web.listen-address=127.0.0.1:{self.web}")

    def query(self, expression):
        with contextlib.closing(HTTPConnection("127.0.0.1", self.web)) as connection:
            connection.request("GET", f"/api/v1/query?query={quote(expression)}")
            return json.load(connection.getresponse())["data"]["result"]

    def limits(self):
        """In whole MHz."""
        clocks = self.on_node(f"cat {GPU}/min_freq {GPU}/max_freq").split()
        return tuple(int(hz) // 10**6 for hz in clocks)

    def await_limits(self, expected):
        eventually(f"the limits are {expected}", lambda: self.limits() == expected)

    def await_cards(self, expected):
        """Each card's lock, power limit and persistence mode."""
        read = "for file in /cards/[01]/*; do echo $file $(cat $file); done"

        def look():
            found = dict(line.split()[:2] for line in self.on_node(read).splitlines())
            files = ("lock", "limit_mw", "persistence")
            return all([int(found[f"/cards/{n}/{it}"]) for it in files] == expected for n in (0, 1))

        eventually(f"each card has {expected}", look)


def check_each_alert_fires_for_its_fault(_fleet):
    tests = Path(__file__).with_name("alerts.yml")
    subprocess.run(["promtool", "test", "rules", tests], check=True, stdout=subprocess.DEVNULL)


def check_a_node_without_a_gpu_is_ready_and_says_so(fleet):
    fleet.apply("jetson")
    assert fleet.life(SERVICE)[1] == [0, 0]
    fleet.await_log("waiting for the GPU")
    fleet.await_metric("jetgov_up 1")


def check_the_service_has_no_capability_and_runs_under_apparmor(fleet):
    process = fleet.on_node(f"cd {SERVICE_PROCESS}; cat status attr/current")
    for words in ["CapEff:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2", "(enforce)"]:
        assert words in process, process


def check_a_job_in_another_container_is_governed(fleet):
    fleet.on_node("""
        cat /tests/nvpmodel.conf >/etc/nvpmodel.conf
        echo pmode:0000 >/var/lib/nvpmodel/status
        insmod /tests/fake_orin.ko
        setsid sleep inf 3</dev/fake-gpu >/dev/null 2>&1 &
    """)
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "nvidia"}
    fleet.kubectl("apply", "-f-", given=json.dumps({**runtime, "metadata": {"name": "nvidia"}}))
    fleet.apply("jetson", 'fixed = "612MHz"')
    fleet.apply("examples/training.yaml")
    fleet.await_limits((612, 612))
    status = fleet.status()
    (job,) = status["running"]
    assert (status["power_mode"], job["name"]) == ("MAXN", "fine-tune") and status["power_w"], (
        status
    )
    assert job["pid"] == int(fleet.on_node("pidof python3")), status
    fleet.await_metric('jetgov_job_info{name="fine-tune"} 1')


def check_a_changed_config_is_taken_up_and_a_bad_one_is_not(fleet):
    lives = [fleet.life(SERVICE), fleet.life(TRAINING)]
    fleet.apply("jetson", 'model = "fleet.json"\nrefine = false')
    fleet.await_limits((510, 510))
    fleet.apply("jetson", 'fixed = "fast"')
    fleet.await_log("keeping the old config")
    fleet.await_metric("jetgov_config_ok 0")
    assert fleet.limits() == (510, 510)
    fleet.apply("jetson", 'fixed = "714MHz"')
    fleet.await_limits((714, 714))
    fleet.await_metric("jetgov_config_ok 1")
    assert [fleet.life(SERVICE), fleet.life(TRAINING)] == lives


def check_the_next_container_undoes_the_pin_of_a_killed_one(fleet):
    # The job goes too, so that nothing asks for the pin again. The kubelet waits meanwhile.
    fleet.on_node(f"""
        killall -STOP kubelet
        group=$(cut -d: -f3 {SERVICE_PROCESS}/cgroup)
        echo 1 >/sys/fs/cgroup$group/cgroup.kill
        killall -9 python3
    """)
    assert fleet.limits() == (714, 714)
    fleet.on_node("killall -CONT kubelet")
    fleet.await_limits(FOUND)
    fleet.await_log("restored 17000000.gpu")
    fleet.kubectl("delete", "job/fine-tune")


def check_a_server_is_governed_through_its_sidecar(fleet):
    fleet.apply("jetson", "")
    fleet.apply("examples/serving.yaml")
    address = fleet.ready_pod("app=chat")["status"]["podIP"]
    ask = f"wget -q -O - --post-data {{}} http://{address}:8080/v1/chat/completions; echo"
    assert "hello" in fleet.on_node(ask)
    fleet.await_metric('jetgov_job_requests_total{name="chat"} 1')
    fleet.await_metric('jetgov_tokens_total{kind="reply"} 7')


def check_prometheus_finds_the_pod_and_takes_the_dashboards_queries(fleet):
    fleet.start_prometheus()
    eventually("a scrape", lambda: fleet.query(f'jetgov_up{{instance="{NODE}"}}'))
    dashboard = json.loads((MANIFESTS / "monitoring/dashboard.json").read_text())
    asked = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for query in asked:
        fleet.query(query.replace("$node", ".*"))
    # Not every metric has a value here, as a saving needs minutes of work.
    documented = (REPOSITORY / "docs/reference.md").read_text()
    names = " ".join(asked) + (MANIFESTS / "monitoring/alerts.yml").read_text()
    for name in re.findall(r"jetgov_(\w+?)(?:_bucket)?\b", names):
        assert re.search(rf"`{name}[`{{]", documented), f"jetgov_{name} is no documented metric"
    eventually("the power", lambda: fleet.query(asked[0].replace("$node", NODE)))


def check_deleting_the_service_frees_the_gpu_and_stops_no_request(fleet):
    fleet.apply("jetson", 'max_clock = "816MHz"')
    eventually("the cap is on", lambda: fleet.limits()[1] == 816)
    fleet.kubectl("delete", "--namespace=jetgov", "daemonset/jetgov", "--cascade=foreground")
    assert fleet.limits() == FOUND
    address = fleet.ready_pod("app=chat")["status"]["podIP"]
    assert "hello" in fleet.on_node(f"wget -q -O - http://{address}:8080/; echo")
    assert '"host":"robot-1"' in fleet.on_node("cat /var/lib/jetgov/running/*")
    fleet.kubectl("delete", "deployment/chat", "--wait=false")


def check_the_other_overlay_keeps_every_card_and_puts_it_back(fleet):
    fleet.on_node("""
        for card in 0 1; do
            mkdir -p /cards/$card && cd /cards/$card
            printf GPU-a$card >uuid; printf 300000 >limit_mw; printf 0 | tee lock >persistence
        done
    """)
    fleet.kubectl("label", f"node/{NODE}", "jetgov/gpu=nvml")
    fleet.apply("jetson")
    config = 'gpu = "all"\npower_limit = "220W"\npower_limit_always = true\nfixed = "1200MHz"'
    fleet.apply("nvml", config, [{"patch": CARDS}])
    fleet.await_cards([0, 220_000, 1])
    assert len(fleet.pods(SERVICE)) == 1
    fleet.apply("examples/training.yaml")
    fleet.await_cards([1200, 220_000, 1])
    fleet.kubectl("delete", "namespace/jetgov-nvml", "--wait=false")
    fleet.await_cards([0, 300_000, 0])


def main(kernel, initramfs):
    checks = [value for name, value in globals().items() if name.startswith("check_")]
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, Fleet(Path(folder)) as fleet:
        try:
            fleet.start(kernel, initramfs)
            for check in checks:
                check(fleet)
                print(f"ok    {check.__name__}, at {time.monotonic() - started:.0f} s", flush=True)
        except BaseException:
            print(fleet.account())
            raise


if __name__ == "__main__":
    main(*sys.argv[1:])
