"""Studies of simulated spin-echo decays, whose T2 is known."""

import csv
import errno
import gc
import os
import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from threading import Event

import numpy as np
import pytest

from mrfviewer.core.errors import Cancelled, InputError
from mrfviewer.core.volume import Volume
from mrfviewer.inference.gllim import Gllim
from mrfviewer.io.dictionaries.files import save_dictionary
from mrfviewer.io.images import nifti
from mrfviewer.io.protocols.toml import load_protocol, save_protocol
from mrfviewer.io.volumes import load_volume
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.fitting.fit import Fit
from mrfviewer.mapping.models.file import save_model
from mrfviewer.regions.labels import Regions, save_regions
from mrfviewer.results.loading import load_maps
from mrfviewer.sequences.catalogue import make_protocol
from mrfviewer.sequences.simulation import make_dictionary
from mrfviewer.study.batch import batch
from mrfviewer.study.subject import Plan
from mrfviewer.study.table import read_study

TIMES_MS = np.arange(1, 13) * 12.0
PROTOCOL = make_protocol({"sequence": "spin_echo", "echo_times_ms": TIMES_MS.tolist()})
GRID = (16, 16, 2)


def write_scan(path, t2_ms, grid=GRID):
    decay = 100 * np.exp(-TIMES_MS / t2_ms) + np.random.default_rng(0).normal(0, 0.5, (*grid, len(TIMES_MS)))
    nifti.write(path, Volume(np.abs(decay).astype(np.float32), np.eye(4), simulated=True), {})


def write_regions(path, split):
    labels = np.ones(GRID, np.uint8)
    labels[split:] = 2
    save_regions(Regions(labels, {1: "lesion", 2: "healthy"}), Volume(labels, np.eye(4)), path)


def subjects_in(folder, count, grid=GRID):
    for index in range(count):
        write_scan(folder / f"{index}.nii.gz", 50 + 5 * index, grid)
    (folder / "study.csv").write_text("subject,series\n" + "".join(f"r{n},{n}.nii.gz\n" for n in range(count)))
    return read_study(folder / "study.csv").subjects


def t2_rows(output):
    rows = csv.DictReader((output / "statistics.csv").read_text("utf-8-sig").splitlines())
    return [row for row in rows if row["parameter"] == "T2"]


def test_a_study_from_the_command_line(tmp_path, cli):
    subjects_in(tmp_path, 2)
    write_regions(tmp_path / "r.nii.gz", 4)
    save_protocol(PROTOCOL, tmp_path / "p.toml")
    table, output = tmp_path / "study.csv", tmp_path / "out é"
    table.write_text("subject,series,group,regions\nlost,no.nii,,\n=2+2,0.nii.gz,sham,r.nii.gz\n../x,1.nii.gz,F98,\n")

    def run():
        return cli("batch", table, "--protocol", tmp_path / "p.toml", "--reference", "Healthy", "-o", output)

    status, printed, errors = run()
    assert status == 1 and "2 fitted, 0 up to date, 1 failed" in printed and "no.nii" in errors
    rows = t2_rows(output)
    assert [(row["subject"], row["region"]) for row in rows] == [
        ("'=2+2", "lesion"),
        ("'=2+2", "healthy"),
        ("../x", "whole"),
    ]
    assert [float(row["median"]) for row in rows] == pytest.approx([50, 50, 55], rel=0.03)
    assert float(rows[0]["ratio_to_reference"]) == pytest.approx(1, abs=0.02)
    assert (output / "contact_sheet.png").stat().st_size and not (tmp_path / "x").exists()
    assert "0 fitted, 2 up to date" in run()[1] and t2_rows(output) == rows

    write_regions(tmp_path / "r.nii.gz", 8)
    assert "0 fitted" in run()[1] and t2_rows(output)[0]["voxels"] == "256"
    assert float(t2_rows(output)[0]["median"]) == pytest.approx(50, rel=0.03)
    (output / "sub-x/anat/sub-x_T2map.nii.gz").unlink()
    assert "1 fitted, 1 up to date" in run()[1]
    write_scan(tmp_path / "1.nii.gz", 80)
    table.write_text(table.read_text().replace("lost,no.nii,,\n", ""))
    assert run()[0] == 0 and float(t2_rows(output)[2]["median"]) == pytest.approx(80, rel=0.03)


def test_another_method_replaces_the_maps(tmp_path):
    subjects = subjects_in(tmp_path, 1)
    list(batch(subjects, Plan(tmp_path / "out", PROTOCOL)))
    [outcome] = batch(subjects, Plan(tmp_path / "out", PROTOCOL, method="closed-form"))
    assert outcome.status == "fitted" and {*(tmp_path / "out").rglob("*.nii.gz")} == {*outcome.files}


@pytest.mark.parametrize("kind", ["dictionary", "model"])
def test_a_dictionary_or_model_serves_a_study(tmp_path, cli, kind):
    subjects = subjects_in(tmp_path, 2)
    if kind == "model":
        save_model(Fit(Case(load_volume(subjects[0].series), source=PROTOCOL)).posteriors.model, tmp_path / "a.npz")
    else:
        save_dictionary(make_dictionary(PROTOCOL, 4096), tmp_path / "a.npz")
    command = "batch", tmp_path / "study.csv", f"--{kind}", tmp_path / "a.npz", "-o", tmp_path / "out"
    assert "2 fitted" in cli(*command)[1] and "2 up to date" in cli(*command)[1]
    assert [float(row["median"]) for row in t2_rows(tmp_path / "out")] == pytest.approx([50, 55], rel=0.03)
    (tmp_path / "study.csv").write_text("subject,series,haematocrit\na,0.nii.gz,0.4\n")
    assert "haematocrit: not a setting of this sequence" in cli(*command)[2]


def test_a_cancelled_study_resumes(tmp_path):
    subjects, plan = subjects_in(tmp_path, 8), Plan(tmp_path / "out", PROTOCOL)

    def stop_early(stage, fraction):
        if stage == "Subjects" and fraction >= 0.25:
            raise Cancelled

    with pytest.raises(Cancelled):
        list(batch(subjects, plan, stop_early))
    states = [outcome.status for outcome in batch(subjects, plan)]
    assert states[:2] == ["kept"] * 2 and states[-1] == "fitted"


def test_a_full_disk_leaves_no_maps(tmp_path, monkeypatch):
    subjects = subjects_in(tmp_path, 1)

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(nifti, "write_sidecar", full)
    [outcome] = batch(subjects, Plan(tmp_path / "out", PROTOCOL))
    assert "No space left" in outcome.error and not list((tmp_path / "out").rglob("*.nii.gz"))
    with pytest.raises(InputError, match="Cannot write"):
        list(batch(subjects, Plan(tmp_path / "study.csv" / "out", PROTOCOL)))


def test_scans_are_not_kept_in_memory(tmp_path, monkeypatch):
    monkeypatch.setenv("MRFVIEWER_THREADS", "1")
    subjects = subjects_in(tmp_path, 8, (48, 48, 4))
    tracemalloc.start()
    held = [(tracemalloc.get_traced_memory()[0], each) for each in batch(subjects, Plan(tmp_path / "out", PROTOCOL))]
    tracemalloc.stop()
    assert held[-1][0] - held[2][0] < held[-1][1].input_bytes


def test_a_finished_exams_model_is_freed_at_once(write_pair, tmp_path):
    write_pair(tmp_path)
    (tmp_path / "study.csv").write_text(
        "subject,series,pre\n" + "".join(f"{n},post.nii.gz,pre.nii.gz\n" for n in "ABC")
    )
    gc.disable()
    try:
        outcomes = batch(read_study(tmp_path / "study.csv").subjects, Plan(tmp_path / "out"))
        held = [sum(type(each) is Gllim for each in gc.get_objects()) for _ in chain(outcomes, ["the end"])]
    finally:
        gc.enable()
    assert held[-1] <= held[0]


def test_a_cluster_that_loses_a_worker_gives_the_same_table(tmp_path):
    distributed = pytest.importorskip("distributed")
    subjects = subjects_in(tmp_path, 8)
    list(batch(subjects, Plan(tmp_path / "here", PROTOCOL)))
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path / "dask"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        running = batch(subjects, Plan(tmp_path / "there", PROTOCOL), scheduler=cluster.scheduler_address)
        outcomes = [next(running), next(running)]
        busiest = max(cluster.scheduler.workers.values(), key=lambda worker: len(worker.processing))
        assert busiest.processing
        os.kill(cluster.workers[busiest.name].pid, signal.SIGTERM)
        outcomes += running
    assert len(outcomes) == 8 and not any(each.error for each in outcomes)
    assert t2_rows(tmp_path / "there") == t2_rows(tmp_path / "here")


def decay_table(decay, name="table.csv", subjects="ABC"):
    table = decay.with_name(name)
    table.write_text("subject,series\n" + "".join(f"{each},{decay.name}\n" for each in subjects), "utf-8")
    return table


@pytest.mark.parametrize("name", ["statistics.csv", "status.tsv"])
def test_the_table_is_never_overwritten(cli, decay, name):
    table = decay_table(decay, name)
    before = table.read_bytes()
    status, _, errors = cli("batch", table, "--protocol", decay.with_name("Doe_Jane.toml"), "-o", decay.parent)
    assert status == 1 and f"overwrite {name}" in errors
    assert table.read_bytes() == before


def test_a_second_batch_waits_for_the_first(decay, tmp_path):
    subjects = read_study(decay_table(decay)).subjects
    plan = Plan(tmp_path / "out", fingerprints=decay.with_name("Doe_Jane.toml"))
    first = batch(subjects, plan)
    statuses = [next(first).status]
    waiting = Event()
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(
            list, batch(subjects, plan, lambda stage, _: stage.startswith("Waiting") and waiting.set())
        )
        waited = waiting.wait(60)
        statuses += [outcome.status for outcome in first]
    assert waited and statuses == ["fitted"] * 3
    assert [outcome.status for outcome in second.result()] == ["kept"] * 3


def test_a_row_replaces_its_own_maps_with_those_of_another_scan(cli, write_pair, tmp_path, written):
    for folder, bvf in (("a", 3), ("b", 8)):
        write_pair(tmp_path / folder, bvf)
        (tmp_path / "study.csv").write_text(f"subject,series,pre\nA,{folder}/post.nii.gz,{folder}/pre.nii.gz\n")
        assert cli("batch", tmp_path / "study.csv", "-o", tmp_path / "out")[0] == 0
    assert np.nanmedian(load_volume(tmp_path / "out/sub-A/anat/sub-A_BVfmap.nii.gz").data) == pytest.approx(8, rel=0.1)
    # The dose was assumed, and every summary says so.
    texts = [(tmp_path / "out" / name).read_text("utf-8") for name in ("statistics.csv", "status.tsv")]
    assert all("3.5 ppm (assumed)" in text for text in [*texts, " ".join(text for text, _ in written)])


def test_a_batch_takes_the_noise_and_a_basis(cli, decay, tmp_path):
    protocol = decay.with_name("Doe_Jane.toml")
    basis = np.linalg.svd(make_dictionary(load_protocol(protocol), 256).signals, full_matrices=False).Vh[:5].T
    np.save(tmp_path / "basis.npy", basis)
    volume = load_volume(decay)
    nifti.write(decay, replace(volume, data=volume.data @ basis), {})
    flags = "--protocol", protocol, "--basis", tmp_path / "basis.npy", "--noise", 0.5
    assert cli("batch", decay_table(decay, subjects="A"), *flags, "-o", tmp_path / "out")[0] == 0
    maps = load_maps([tmp_path / "out/sub-A/anat/sub-A_T2map.nii.gz"])
    assert maps.record.noise_sd == 0.5
    assert np.median(maps["T2"][:12]) == pytest.approx(50, rel=0.02)


def test_python_keeps_what_the_command_fitted(cli, decay, tmp_path):
    protocol = decay.with_name("Doe_Jane.toml")
    assert cli("batch", decay_table(decay), "--protocol", protocol, "-o", tmp_path / "out")[0] == 0
    outcomes = batch(read_study(decay_table(decay)).subjects, Plan(tmp_path / "out", load_protocol(protocol)))
    assert [outcome.status for outcome in outcomes] == ["kept"] * 3


def test_a_dictionary_serves_only_rows_of_its_own_dose(write_pair, tmp_path):
    write_pair(tmp_path)
    rows = "".join(f"{name},post.nii.gz,pre.nii.gz,{dose}\n" for name, dose in (("A", 3.5), ("B", 2.35)))
    (tmp_path / "study.csv").write_text(f"subject,series,pre,contrast_ppm\n{rows}")
    plan = Plan(tmp_path / "out", make_dictionary(load_protocol("gesfidse"), 1024))
    same, other = batch(read_study(tmp_path / "study.csv").subjects, plan)
    assert same.status == "fitted" and "not made for contrast_ppm 2.35" in other.error


def test_the_share_above_a_level_is_measured_without_a_new_fit(cli, tmp_path):
    subjects_in(tmp_path, 2)
    save_protocol(PROTOCOL, tmp_path / "protocol.toml")
    command = "batch", tmp_path / "study.csv", "--protocol", tmp_path / "protocol.toml", "-o", tmp_path / "out"
    assert "--level takes" in cli(*command, "--level", "T2=nan")[2]
    cli(*command)
    for level, percent in ((20, 100), (200, 0)):
        assert "2 up to date" in cli(*command, "--level", f"t2={level}")[1]
        for row in t2_rows(tmp_path / "out"):
            assert float(row["level"]) == level and float(row["percent_above"]) == pytest.approx(percent, abs=1)
