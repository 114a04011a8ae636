"""Against moto on loopback, or against the S3 server that DASKMDS_TEST_S3 names."""

import os
import uuid
import zipfile

import fsspec
import pytest
import s3fs
import xarray as xr
from faults import Crash, Faulty
from files import assert_read, table, text
from test_resume import JOBS

import daskmds as dm
from daskmds import simulate
from daskmds.history.manifest import Manifest
from daskmds.store.objects import Objects
from daskmds.store.writer import writing

SECRET = "not-a-real-secret"


@pytest.fixture(scope="module")
def endpoint():
    if "DASKMDS_TEST_S3" in os.environ:
        yield os.environ["DASKMDS_TEST_S3"]
        return
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def bucket(endpoint, monkeypatch):
    settings = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": "tests", "SECRET_ACCESS_KEY": SECRET}
    for name, value in (settings | {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    s3fs.S3FileSystem.clear_instance_cache()
    name = f"s3://tests-{uuid.uuid4().hex}"
    fsspec.filesystem("s3").call_s3("create_bucket", Bucket=name[5:])
    return name


def test_zips_in_a_lake_on_s3(bucket):
    for meter, rows in ("a", table()), ("b", table().assign(power=1)):
        with fsspec.open(f"{bucket}/lake/meter={meter}/days.zip", "wb") as file, zipfile.ZipFile(file, "w") as archive:
            for at in 0, 36:
                archive.writestr(f"{at}.csv", text(rows[at : at + 36]))
    dm.matrix_profile(assert_read(f"{bucket}/lake", where={"meter": "a"}), 8, f"{bucket}/s.zarr")
    assert len(Manifest.load(Objects(f"{bucket}/s.zarr"), "series").held()) == 2


def test_input_store_and_report_on_s3(bucket, cli):
    series = simulate.fridge_year(6).to_series()
    for day in 0, 1:
        series[4320 * day : 4320 * (day + 1)].to_csv(f"{bucket}/meter/{day}.csv.gz")
        cli("map", f"{bucket}/meter", "--window", "4h", "--store", f"{bucket}/s.zarr")
    xr.testing.assert_equal(xr.open_zarr(f"{bucket}/s.zarr", group="profile").load(), dm.matrix_profile(series, "4h"))
    cli("report", f"{bucket}/s.zarr", "--out", f"{bucket}/map.png")
    stored = fsspec.filesystem("s3").cat(bucket, recursive=True, on_error="omit")
    assert stored[f"{bucket[5:]}/map.png"].startswith(b"\x89PNG")
    assert not any(SECRET.encode() in data for data in stored.values())
    assert (
        "not a daskmds store"
        in cli("map", f"{bucket}/meter", "--window", 9, "--store", f"{bucket}/meter", status=2).stderr
    )


@pytest.mark.parametrize("job", JOBS)
def test_crashes_on_s3(bucket, job):
    run, groups = JOBS[job]
    counter = Faulty(Objects(f"{bucket}/clean").zarr)
    expected = run(0, counter)
    for point in range(0, len(counter.written), 3 if "DASKMDS_TEST_S3" in os.environ else len(counter.written) // 3):
        with pytest.raises(Crash):
            run(0, Faulty(Objects(f"{bucket}/{point}").zarr, crash_at=point))
        run(0, f"{bucket}/{point}")
        xr.testing.assert_identical(dm.open_result(f"{bucket}/{point}", groups[-1]), expected)


def test_a_second_writer_is_kept_out(bucket):
    with writing(f"{bucket}/s") as writer:
        writer.hold()
        with pytest.raises(dm.StoreBusyError):
            JOBS["map"][0](0, f"{bucket}/s")


def test_a_missing_bucket_is_bad_input_and_no_password_is_shown(bucket, cli):
    simulate.fridge_year(1).to_series().to_csv("a.csv")
    result = cli("profile", "a.csv", "--window", 9, "--store", f"s3://tests:{SECRET}@absent/s", status=2)
    assert SECRET not in result.output
    if "DASKMDS_TEST_S3" not in os.environ:  # other servers may create a bucket on its first write
        assert "bucket" in cli("profile", "a.csv", "--window", 9, "--store", f"{bucket}-absent/s", status=2).stderr
