"""Random saves and commands among models that share, nest and link their data. Some fail midway.

After each, every other model has the weights that it had, and every unrelated file is unchanged.
"""

import errno
import os
import random
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support.stored import (
    as_bytes,
    backed_by_safetensors,
    break_steps,
    contents,
    drafts,
    held,
    hub_cache,
    model_of,
    pointing_into,
    saved,
    weights,
)
from support.systems import try_symlink

import onnxkit
from onnxkit.errors import ExternalDataError

ROUNDS = int(os.environ.get("ONNXKIT_ROUNDS", "1"))
SIZES = (1100, 300, 40)
NEW_NAMES = ["new.onnx", "new.json", "m.onnx"]
LOCATIONS = [None, None, "data", "m.onnx.data", "halves.bin", "sub/halves.bin", "model.safetensors"]
LOCATIONS += ["labels", "inline.onnx", "model.onnx_data"]


class World:
    """Folders of models, and the weights that each must have."""

    def __init__(self, root, seed, cli):
        self.root, self.random, self.cli = root, random.Random(seed), cli
        self.scratch = root.parent / "weights.npz"
        (root / "sub").mkdir(parents=True)
        models = [hub_cache(root / "hub")]
        for folder in (root, root / "sub"):
            for name in ("labels", "w1", "config.json"):
                (folder / name).write_bytes(self.random.randbytes(50))
            models.append(backed_by_safetensors(folder / "safe.onnx", self.fresh()))
        halves = [self.fresh(), self.fresh()]
        (root / "sub/halves.bin").write_bytes(b"".join(half["w0"].tobytes() for half in halves))
        self.unrelated = {
            path: data
            for path, data in contents(root).items()
            if "snapshots" not in path.parts and path not in models and path.name != "halves.bin"
        }
        models += [
            pointing_into(root / "nested.onnx", "sub/halves.bin", {"w0": halves[0]["w0"]}, [0]),
            pointing_into(root / "sub/half.json", "halves.bin", {"w0": halves[1]["w0"]}, [4 * SIZES[0]]),
        ]
        for folder in (root, root / "sub"):
            models += self.family(folder)
        self.expected = {path: held(onnxkit.load(path)) for path in models}

    def family(self, folder):
        yield saved(folder / "inline.onnx", self.fresh())
        options = self.random.choice(
            [{"location": None}, {"location": "data"}, {"all_tensors_to_one_file": False}]
        )
        yield (path := saved(folder / "m.onnx", self.fresh(), **options))
        if self.random.random() < 0.5:
            onnxkit.save(onnxkit.load(path, load_external_data=False), folder / "text.textproto")
            yield folder / "text.textproto"
        for name, make in (("backup", shutil.copy), ("hard.onnx", os.link), ("soft.onnx", try_symlink)):
            if self.random.random() < 0.3:
                make(path, folder / name)
                if (folder / name).exists():
                    yield folder / name

    def fresh(self):
        return weights(self.random.randrange(2**32), SIZES)

    def step(self):
        """Do one thing, and tell how it ended."""
        source = self.random.choice(list(self.expected))
        other = self.random.choice(list(self.expected))
        target = self.random.choice([source, source, other, other.with_name(self.random.choice(NEW_NAMES))])
        action = self.random.choice(
            [self.save_new, self.save_loaded, self.save_graph, self.command, self.command]
        )
        before = contents(self.root)
        with pytest.MonkeyPatch.context() as patch:
            if self.random.random() < 0.25:
                break_steps(patch, self.random.randrange(8).__eq__, OSError(errno.EIO, "Input/output error"))
            try:
                result = action(source, target)
            except (ExternalDataError, OSError) as error:
                assert isinstance(error, ExternalDataError) or error.errno == errno.EIO
                assert contents(self.root) == before
                return "refused" if isinstance(error, ExternalDataError) else "failed"
        links = filter(Path.is_symlink, self.expected)
        followers = [path for path in links if str(path.readlink()).removeprefix("\\\\?\\") == str(target)]
        self.expected |= dict.fromkeys([target, *followers], result)
        return "saved"

    def check(self):
        for path, expected in self.expected.items():
            assert held(onnxkit.load(path)) == expected, path
        for path, data in self.unrelated.items():
            assert path.read_bytes() == data, path
        assert not drafts(self.root)

    def save(self, model, target):
        onnxkit.save(
            model,
            target,
            save_as_external_data=self.random.random() < 0.9,
            all_tensors_to_one_file=self.random.random() < 0.8,
            location=self.random.choice(LOCATIONS),
            size_threshold=self.random.choice([0, 1024]),
        )

    def save_new(self, source, target):
        self.save(model := model_of(self.fresh()), target)
        return held(model)

    def save_loaded(self, source, target):
        model = onnxkit.load(source, mmap=self.random.random() < 0.5)
        if self.random.random() < 0.5:
            model.graph.initializer[0].raw_data = self.fresh()["w0"].tobytes() * 2
            model.graph.initializer[0].dims[:] = [2 * SIZES[0]]
        self.save(model, target)
        return held(model)

    def save_graph(self, source, target):
        model, changed = onnxkit.load(source, load_external_data=False), {"extra": self.fresh()["w1"]}
        kept = [tensor for tensor in model.graph.initializer if tensor.name != "extra"]
        model.graph.initializer[:] = [*kept, *model_of(changed).graph.initializer]
        try:
            self.save(model, target)
        except UserWarning as warning:  # The folder lacks the data. The warning is raised before any write.
            raise ExternalDataError(str(warning)) from None
        return self.expected[source] | as_bytes(changed)

    def command(self, source, target):
        expected = self.expected[source]
        if self.random.random() < 0.4:
            changed = {"w0": np.frombuffer(self.random.randbytes(len(expected["w0"])), np.float32)}
            np.savez(self.scratch, **changed)
            arguments, expected = ["weights", "import", source, self.scratch], expected | as_bytes(changed)
        else:
            flags = [
                "edit --meta a=b",
                "convert --inline",
                "convert --external-data",
                "convert --max-file-size 9kB",
            ]
            arguments = [*self.random.choice(flags).split(), source]
        result = self.cli(*arguments, "-o", target)
        if result.exit_code:
            assert "Input/output error" in result.stderr
            raise OSError(errno.EIO, result.stderr)
        return expected


@pytest.mark.filterwarnings("error:.*saved without")
@pytest.mark.parametrize("seed", range(8 * ROUNDS))
def test_no_save_harms_another_file(tmp_path, cli, seed):
    world, endings = World(tmp_path / "root", seed, cli), Counter()
    for _ in range(30):
        endings[world.step()] += 1
        world.check()
    assert 10 <= endings["saved"] < 30
