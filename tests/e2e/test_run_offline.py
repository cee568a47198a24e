"""The embedded Ray listens on loopback only and contacts nothing outside."""

import ipaddress
import re
import shutil
import subprocess
import sys

import pytest

# A private network with a routable address and no way out: Ray is tempted, and can reach nothing.
NETWORK = """
ip link set lo up
ip link add inner type veth peer name outer
ip address add 192.0.2.2/24 dev inner
ip link set inner up
ip link set outer up
ip route add default via 192.0.2.1
exec "$@"
"""
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-ec", NETWORK, "sh"]


def test_every_address_used_is_loopback(make_subject, tmp_path):
    if (
        not all(map(shutil.which, ("strace", "ip", "unshare")))
        or subprocess.run([*ISOLATED, "true"]).returncode
    ):
        pytest.skip("needs strace, iproute2 and network namespaces")
    subject = make_subject()
    subject.tracker("init")
    calls = tmp_path / "calls"
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-o", calls, "-e", "trace=bind,connect,sendto,sendmsg"]
    command = [*ISOLATED, *trace, sys.executable, "-m", "tracker", "run", "--target", "cpu"]
    environment = {name: value for name, value in subject.env.items() if not name.startswith("RAY_")}
    done = subprocess.run(command, cwd=subject.root, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "2 passed" in done.stdout

    address = r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"'
    used = {found[1]: line for line in calls.read_text().splitlines() if (found := re.search(address, line))}
    assert "127.0.0.1" in used
    assert [line for host, line in used.items() if not ipaddress.ip_address(host).is_loopback] == []
