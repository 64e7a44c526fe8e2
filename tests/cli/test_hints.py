"""What a newcomer is told after a wrong guess at a flag, a source or a value."""

import socket
import threading
from pathlib import Path

import pytest

from tests.events import as_lines, job


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        ("--me", "use --filter user:me"),
        ("-u ann", "use --filter user:ann"),
        ("export --user=ann", "use --filter user:ann"),
        ("-pgpu", "use --filter partition:gpu"),
        ("why -u", "use jobtop --filter user:USER"),
        ("-u a;b", "use --filter user:USER"),
        ("k8s -n web", "k8s:/web for a namespace, or --filter name:web"),
        ("k8s -A --ascii", "'k8s:/*' for all namespaces, or --filter account:ACCOUNT"),
        ("--context prod", "k8s:prod"),
        ("--kubeconfig /etc/kube.yaml", "KUBECONFIG=/etc/kube.yaml jobtop k8s"),
        ("--view nodes", "jobtop export --view nodes"),
        ("--filtr x", "Did you mean"),
        ("themes -n", "No such option"),
        ("--keep 30d", "a number of exchanges"),
        ("--keep 0", "a number of exchanges"),
        ("record -o x --max-total 30d", "bytes on disk, not time"),
    ],
)
def test_a_wrong_option_is_answered_with_the_right_one(invoke, words, hint):
    done = invoke(*words.split())
    assert (done.returncode, hint in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("word", "hint"),
    [
        ("nodes", "no such file; for that view, use jobtop export --view nodes"),
        ("usage", "this folder is not a source; for that view, use jobtop export --view usage"),
        ("logs", "this folder is not a source; for a job's log, use jobtop --job ID, then press l"),
        ("localhost:8765", "no such file; for a relay, use ws://localhost:8765"),
        ("unix:/run/x.sock", "no such file; for a relay, use ws+unix:///run/x.sock"),
        ("prdo", "no such file; did you mean Prod?"),
        ("exprot", "no such file; did you mean jobtop export?"),
        ("slrum", "no such file; did you mean slurm?"),
    ],
)
def test_a_word_that_is_no_source_gets_its_likely_meaning(invoke, config_folder, word, hint):
    (config_folder / "config.toml").write_text('sources.Prod = "demo"')
    for folder in ("logs", "usage"):
        Path(folder).mkdir()
    done = invoke(word)
    assert (done.returncode, done.stderr) == (1, f"jobtop: {word}: {hint}\n")


def test_a_file_named_like_a_view_is_read_and_so_is_a_source_beside_a_wrong_word(invoke):
    Path("nodes").write_bytes(as_lines([job("7", state="running")]))
    done = invoke("export", "nodes", "usage", "--view", "jobs")
    assert (done.returncode, "running" in done.stdout, "--view usage" in done.stderr) == (1, True, True)


@pytest.mark.parametrize("since", ["1w", "now-7days", "NOW-1week", "7days"])
def test_since_takes_weeks_and_slurms_spelling(invoke, monkeypatch, since):
    monkeypatch.setattr("time.time", lambda: 8 * 86400)
    assert "1970-01-02 00:00:00" in invoke("config", "--since", since).stdout


def test_record_with_since_points_to_from(invoke):
    Path("events.jsonl").write_bytes(as_lines([job("7", state="running")]))
    assert "--from" in invoke("record", "events.jsonl", "--since", "1h", "-o", "a.jsonl").stderr
    assert "--from" not in invoke("record", "events.jsonl", "-o", "b.jsonl").stderr


def test_an_empty_file_with_a_map_gave_no_message(invoke):
    Path("empty").touch()
    Path("m.jq").write_text(".")
    assert invoke("export", "empty", "--map", "m.jq", "--view", "jobs").stderr == "jobtop: empty: no message came\n"


def test_a_server_that_hangs_up_on_tls_is_said_to(invoke):
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def hang_up():
            with listener.accept()[0] as connection:
                connection.shutdown(socket.SHUT_WR)
                while connection.recv(4096):
                    pass

        threading.Thread(target=hang_up, daemon=True).start()
        done = invoke("export", f"wss://127.0.0.1:{listener.getsockname()[1]}", "--view", "jobs")
    assert "if it has no TLS, use ws://" in done.stderr
