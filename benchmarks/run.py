"""Time onnxkit beside `onnx` and `onnx-ir`, each in a fresh process, and print a Markdown table.

    python benchmarks/run.py [JOB[:MODEL] ...] [--folder FOLDER] [--repeat N] [--quick]

It needs Linux, the `test` extra, Chromium and 20 GB of disk for all jobs. A missed target is named
on stderr, and makes it exit 1.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import jobs
import workloads
from huggingface_hub import hf_hub_download

REAL_MODELS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}


class Row(NamedTuple):
    job: str
    model: str = ""
    ratio: float | None = None  # at least this: the rival's time over ours
    mib: int | None = None
    rival: tuple[str, str, str] | None = None  # package, job and model, where they are not `onnx` and ours
    seconds: float | None = None  # for a job that has no rival

    @property
    def names(self) -> set[str]:
        return {self.job, f"{self.job}:{self.model}"}


TYPES = ("float16", "int8", "int4")
ROWS = [
    Row("import", "", 15),
    Row("load", "nodes", 12),
    Row("load", "minilm", 4),
    Row("walk", "nodes", 8, 64),
    Row("walk", "nodes10", 8, 250),
    Row("walk", "trees", 1.5, 100),
    Row("rename", "nodes", 10, 64),
    Row("build", "", 5, 220),
    Row("list_weights", "weights", 6, 1100),
    Row("list_mapped", "weights", 200, 64),
    Row("read_mapped", "weights", 8, 64),
    Row("rename_mapped", "weights", 6, 64),
    Row("rename_mapped", "weights", 1 / 1.2, 64, ("shutil", "copy_file", "weights")),
    Row("read_weights", "external", 3),
    Row("read_mapped", "external", 6, 64),
    Row("read_mapped", "huge", 2, 64, ("onnx", "read_mapped", "weights")),
    Row("rename_mapped", "huge", 2.5, 64, ("onnx", "rename_mapped", "weights")),
    Row("infer", "nodes", 6),
    Row("infer", "nodes10", 6),
    Row("infer", "varied", 1.5),
    Row("infer", "piper", 6),
    Row("infer", "minilm", 4),
    Row("check", "nodes", 10),
    Row("check", "nodes10", 10),
    Row("check", "minilm", 5),
    Row("check_fully", "nodes", 5),
    Row("from_scratch", "piper", 10),
    Row("fold_weights", "export", mib=150, seconds=15),
    Row("fold_weights", "export4", mib=150, seconds=60),
    Row("simplify", "minilm", 5, rival=("onnxslim", "simplify", "minilm")),
    Row("simplify", "piper", 5, rival=("onnxslim", "simplify", "piper")),
    Row("simplify", "export", 1, 200, ("onnxruntime", "simplify", "export")),
    Row("simplify", "export4", mib=200, seconds=60),
    Row("simplify", "nodes", seconds=15),
    Row("simplify", "nodes10", 1 / 12, rival=("onnxkit", "simplify", "nodes")),
    *(Row(f"shrink_{to}", "minilm", 3, rival=("onnxruntime", f"shrink_{to}", "minilm")) for to in TYPES),
    Row("shrink_bfloat16", "minilm", 3, rival=("onnxruntime", "shrink_float16", "minilm")),
    *(Row(f"shrink_{to}", "export", mib=200, seconds=15) for to in TYPES),
    *(Row(f"shrink_{to}", "export4", mib=200, seconds=60) for to in TYPES),
    # A CPU computes float16 in float32, so that result need only not be much slower.
    Row("run_float16", "minilm", 0.5, rival=("onnxkit", "run_float32", "minilm")),
    *(Row(f"run_{to}", "minilm", 1, rival=("onnxkit", "run_float32", "minilm")) for to in TYPES[1:]),
    Row("index", "nodes", 1),
    Row("index_mapped", "nodes", 1),
    *(Row(job, "nodes", 1) for job in ("splice", "remove", "deepcopy", "equal", "read_field")),
    Row("make_tensor", "", 1),
    Row("from_array", "", 1),
    Row("parse_text", "nodes", 1),
    Row("print_text", "nodes", 1),
    Row("view", "minilm", seconds=2),
    Row("view", "piper", seconds=5),
    Row("view", "nodes", seconds=30),
    Row("open_page", "nodes", seconds=2),
]


class Bench:
    def __init__(self, folder: Path, repeat: int, quick: bool) -> None:
        self.folder, self.repeat, self.quick = folder, repeat, quick

    def path(self, model: str) -> str:
        if model in REAL_MODELS:
            return hf_hub_download(*REAL_MODELS[model])
        path = self.folder / f"{model}.onnx"
        if model and not path.exists():
            workloads.WRITERS[model](path)
        return str(path)

    def run(self, package: str, job: str, path: str, watch: bool = False) -> float:
        """The seconds of one run or, with `watch`, its peak of private memory in MiB."""
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            out, whole = f"{scratch}/out.onnx", jobs.PROCESSES.get((package, job))
            arguments = [{"{path}": path, "{out}": out}.get(word, word) for word in whole or ()]
            command = [sys.executable, *(arguments or [jobs.__file__, package, job, path, out])]
            start = time.perf_counter()
            with subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
            ) as process:
                peak = peak_mib(process) if watch else 0
                output, errors = process.communicate()
            seconds = time.perf_counter() - start
        if process.returncode:
            sys.exit(f"{job} failed on {package}:\n{errors}")
        return peak if watch else seconds if whole else float(output)

    def best_seconds(self, sides: list[tuple[str, str, str]]) -> list[float]:
        """Each side runs several times in a row, so that all but its first find files and memory warm."""
        return [
            min(self.run(package, job, self.path(model)) for _ in range(self.repeat))
            for package, job, model in sides
        ]

    def report(self, row: Row) -> bool:
        rival = row.rival or ("onnx", row.job, row.model)
        sides = [("onnxkit", row.job, row.model)] + ([rival] if row.ratio else [])
        ours, *theirs = self.best_seconds(sides)
        # Watching takes a core, so memory has a run of its own.
        mib = 0 if self.quick else self.run("onnxkit", row.job, self.path(row.model), watch=True)
        ratio = theirs[0] / ours if theirs else None
        met = (ratio >= row.ratio if ratio else ours <= row.seconds) and mib <= (row.mib or mib)
        against = (
            f" ({rival[0] if rival[0] != 'onnx' and rival[2] == row.model else rival[2]})"
            if row.rival
            else ""
        )
        target = f"{row.ratio:.3g}×" if row.ratio else f"{row.seconds} s"
        cells = [row.job, row.model, milliseconds(ours), milliseconds(*theirs) + against]
        cells += [self.onnx_ir(row), f"{ratio:,.1f}×" if ratio else "", f"{mib:,.0f}" if mib else ""]
        print(f"| {' | '.join(cells)} |", flush=True)
        if not met:
            memory = f" in {row.mib:,} MiB" if row.mib else ""
            print(f"{row.job}:{row.model} misses its target of {target}{memory}.", file=sys.stderr)
        return met

    def onnx_ir(self, row: Row) -> str:
        job = row.job if row.job == "import" else f"onnx_ir_{row.job}"
        if self.quick or row.model == "nodes10" or (job != "import" and job not in jobs.JOBS):
            return ""
        return milliseconds(self.run("onnx_ir", job, self.path(row.model)))


def milliseconds(seconds: float | None = None) -> str:
    return "" if seconds is None else f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f}"


def peak_mib(process: subprocess.Popen) -> float:
    peak = 0
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("RssAnon:"):
                peak = max(peak, int(line.split()[1]))
        time.sleep(0.0005)
    return peak / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", metavar="JOB[:MODEL]", help="the jobs to run; all by default")
    parser.add_argument("--quick", action="store_true", help="leave out memory and onnx-ir")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "onnxkit-workloads"))
    parser.add_argument("--repeat", type=int, default=3, help="the best of so many runs counts")
    options = parser.parse_args()
    if unknown := set(options.jobs) - {name for row in ROWS for name in row.names}:
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    options.folder.mkdir(parents=True, exist_ok=True)
    bench = Bench(options.folder, options.repeat, options.quick)
    print("| Job | Model | onnxkit, ms | onnx, ms | onnx-ir, ms | Ratio | MiB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    met = [bench.report(row) for row in ROWS if not options.jobs or row.names & set(options.jobs)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
