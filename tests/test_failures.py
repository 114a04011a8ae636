"""Failures outside the data: of reports, terminals, servers and listings. And secrets."""

import http.server
import os
import resource
import threading
from functools import partial
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from nights import contents, monitor, process, put_days, put_lasting_change, readings, records

import daskmds as dm
from daskmds import storage
from daskmds.errors import redacted

pytestmark = pytest.mark.usefixtures("nights")


@pytest.fixture
def server(monkeypatch):
    """Serves in/. Append statuses to its `answers`, where None is the file, to have them given first."""
    monkeypatch.setattr(storage, "PAUSES", (0,))

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            status = running.answers.pop(0) if running.answers else None
            return self.send_error(status) if status else super().send_head()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory="in")) as running:
        running.answers, running.address = [], f"127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


def test_an_alarm_outlives_a_failed_report_and_is_raised_once(cli):
    put_lasting_change("pump")
    job = '[monitor]\ninput = "in/*.csv"\nreference = 2\nstore = "store"\nfail_on_change = true\n'
    Path("job.toml").write_text(job + '[report]\nout = "out/changes.csv"\n')
    Path("out").touch()  # a file where the folder should be
    cli("run", "job.toml", status=2)
    os.remove("out")
    os.mkdir("out")
    cli("run", "job.toml", status=3)
    cli("run", "job.toml", status=0)


def test_an_alarm_outlives_a_narrow_encoding():
    put_lasting_change("Дверь")
    done = process("monitor in --reference 2 --store store --fail-on-change", {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 3, done.stderr


def test_a_failed_report_leaves_the_earlier_one(cli):
    put_days(records, range(3))
    monitor()
    cli("report", "store", "--out", "page.html")
    earlier = Path("page.html").read_bytes()
    fill_disk = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (len(earlier) // 2,) * 2)
    assert process("report store --out page.html", preexec_fn=fill_disk).returncode == 75
    assert Path("page.html").read_bytes() == earlier
    assert not list(Path().glob(".*.partial"))


@pytest.mark.parametrize(
    ("login", "query"), [("ann@localhost:s3cret@", ""), ("s3cret@", ""), ("ann:x@s3cret@", ""), ("", "?s3cret")]
)
def test_no_secret_is_stored_or_printed(login, query, server, cli):
    put_days(readings, [0, 1])
    url, options = f"http://{login}{server.address}/{{}}{query}", "--column power --window 2h --store store".split()
    runs = [cli("profile", url.format("d000.csv"), *options), cli("profile", url.format("no.csv"), *options, status=2)]
    series = dm.read_series(url.format("d001.csv"), store="store")
    assert dm.matrix_profile(series, "2h", "store").sizes["time"] == 288
    server.answers += [503] * 9
    runs += [cli("profile", url.format("d000.csv"), *options, status=75), cli("status", "store")]
    assert f"{server.address}/d001.csv" in runs[-1].output
    assert "s3cret" not in "".join(run.output for run in runs) + str(series.attrs) + str(contents())


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("sftp://ann:a/b@c@host/x.csv", "sftp://host/x.csv"),
        ("http://host:8080/ann@home/x.csv#key", "http://host:8080/ann@home/x.csv"),
        ("https://host/a;b.csv;token=s3cret?x=1", "https://host/a;b.csv"),
        ("abfs://box@account.example/day?.csv", "abfs://box@account.example/day?.csv"),
        ("zip://a.csv::https://key@host/x.zip?sig=1", "zip://a.csv::https://host/x.zip"),
    ],
)
def test_what_is_shown_of_a_url(url, shown):
    assert redacted(url) == shown


@pytest.mark.parametrize(("answer", "status"), [(404, 2), (503, 75)])
def test_a_password_that_passes_for_a_port_and_a_path_is_not_shown(answer, status, server, cli):
    server.answers += [answer] * 20
    assert "s3cret" not in cli("profile", f"http://{server.address}/s3cret@host/x.csv", status=status).output


@pytest.mark.parametrize(("answer", "status"), [(500, 75), (503, 75), (429, 75), (403, 2), (404, 2)])
@pytest.mark.parametrize("after", [0, 2])
def test_a_servers_failure_is_no_missing_or_broken_file(answer, status, after, server, cli):
    put_days(readings, [0])
    server.answers += [None] * after + [answer] * 20
    command = "profile", f"http://{server.address}/d000.csv", "--column", "power", "--window", 9, "--skip-broken"
    assert ("No data file" in cli(*command, status=status).stderr) == (answer == 404 and not after)


@pytest.mark.parametrize(("error", "status"), [(PermissionError("403"), 2), (OSError("503"), 75)])
@pytest.mark.parametrize("pattern", ["", "*/*.csv", "**/*.csv"])
def test_a_listing_that_fails_is_never_fewer_files(error, status, pattern, cli, monkeypatch, tmp_path):
    monkeypatch.setattr(storage, "PAUSES", ())
    top, ls = f"memory://{tmp_path.name}", MemoryFileSystem.ls
    for day in range(3):
        fsspec.filesystem("memory").pipe(f"{top}/day{day}/a.csv", records(day).to_csv(index=False).encode())
    assert "\n600 records" in cli("monitor", f"{top}/{pattern}", "--reference", 1).stdout

    def failing(self, path, *args, **options):
        if path.rstrip("/").endswith("day1"):
            raise error
        return ls(self, path, *args, **options)

    monkeypatch.setattr(MemoryFileSystem, "ls", failing)
    cli("monitor", f"{top}/{pattern}", "--reference", 1, "--skip-broken", status=status)
    assert "\n400 records" in cli("monitor", f"{top}/day[02]/*.csv", "--reference", 1).stdout
