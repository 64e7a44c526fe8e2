import pytest

from jobtop.errors import BadAddress
from jobtop.sources.ssh.address import SshAddress


@pytest.mark.parametrize(
    ("address", "arguments", "source"),
    [
        ("ssh://login", "-- login", None),
        ("SSH://Login/", "-- Login", None),
        ("ssh://ann@lab.org@login.lab.org:2222/slurm:all", "-l ann@lab.org -p 2222 -- login.lab.org", "slurm:all"),
        ("ssh://[::1]:22/k8s:ctx/ns", "-p 22 -- ::1", "k8s:ctx/ns"),
        ("ssh://login//data/a b@c?%20#.jsonl", "-- login", "/data/a b@c?%20#.jsonl"),
    ],
)
def test_its_parts(address, arguments, source):
    parsed = SshAddress.parse(address)
    assert (" ".join(parsed.arguments), parsed.source) == (arguments, source)
    assert SshAddress.parse(str(parsed)) == parsed


@pytest.mark.parametrize(
    "rest",
    [
        *("", "/slurm", "-V", "-l@login", "ann@-V", "a b", "a;b", "$(id)", "`id`@login", "login\n", "ann:sesame@login"),
        *("login:0", "login:65536", "login:slurm", "login/-", "login/\udcff", "login/" + "x" * 5000),
    ],
    ids=lambda rest: ascii(rest[:20]),
)
def test_what_is_refused(rest):
    with pytest.raises(BadAddress) as refusal:
        SshAddress.parse(f"ssh://{rest}")
    assert "sesame" not in str(refusal.value)


@pytest.mark.parametrize(
    ("source", "shown"),
    [("wss://ann:sesame@relay/a?key=sesame", "wss://relay/a"), ("q=exec:client --key sesame", "q=exec:client")],
)
def test_it_shows_no_secret(source, shown):
    assert str(SshAddress.parse(f"ssh://login/{source}")) == f"ssh://login/{shown}"
