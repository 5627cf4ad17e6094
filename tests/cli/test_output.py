"""Writing to full disks, pipes and terminals, and being stopped half-way."""

import json
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import steadyforest as sf
from steadyforest._utils.files import replacing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices and limits")

ESCAPES = "\x1b[31m\x9b2J\x07"
MAIN = "import sys; from steadyforest.cli.main import main; sys.exit(main())"


@pytest.fixture
def model(cli):
    X = pd.DataFrame({"x": range(400), "name": f"a{ESCAPES}b"})
    X.assign(y=X["x"] > 200).to_csv("t.csv", index=False)
    model = sf.DecisionTreeClassifier().fit(X[["x"]], X["x"] > 200)
    sf.save(model, "m.sf")
    cli("predict m.sf t.csv")  # A process whose files are limited cannot keep what it compiles.
    return model


def shell(line, code=MAIN):
    command = ["sh", "-c", line, "sh", sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('ulimit -f 1; PYTHONUNBUFFERED=1 "$@" predict m.sf t.csv > out', "File too large"),
        ('"$@" --version > /dev/full', "No space left on device"),
        ('"$@" --version >&-', "It is closed"),
    ],
)
def test_output_that_is_cut_short_is_an_error(model, line, cause):
    ended = shell(line)
    assert ended.returncode == 2
    assert ended.stderr.splitlines()[-1] == f"Error: Standard output: {cause}."


@pytest.mark.parametrize(
    "command",
    [
        "predict m.sf t.csv --out",
        "fit t.csv --method tree --model",
        "fit t.csv --method forest --trees 8 --oob",
        "profile t.csv --csv",
        "export m.sf --out",
        "audit t.csv --methods forest --trees 2 --seeds 3 --folds 2 --jobs 1 --no-cache --report",
    ],
)
def test_a_full_device_is_an_error_and_stays_a_device(cli, model, command):
    assert "/dev/full: No space left" in cli(f"{command} /dev/full", 2).err
    assert Path("/dev/full").is_char_device()


def test_a_named_pipe_is_written_to(cli, model):
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(Path("pipe").read_text)
        cli("predict m.sf t.csv --out pipe")
    assert received.result() == cli("predict m.sf t.csv").out
    assert Path("pipe").is_fifo()


def test_an_open_descriptor_is_appended_to(cli, model):
    Path("log").write_text("before\n")
    with Path("log").open("a") as log:
        cli(f"predict m.sf t.csv --out /dev/fd/{log.fileno()}")
    assert Path("log").read_text().startswith('before\n"prediction"\n')


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode_and_its_links(model, mode):
    Path("m.sf").chmod(mode)
    Path("link").symlink_to("m.sf")
    with replacing("link") as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
        file.write(b"new")
    assert (stat.S_IMODE(Path("m.sf").stat().st_mode), Path("m.sf").read_bytes()) == (mode, b"new")


def test_home_is_spelled_out_and_other_tildes_are_not(cli, model, monkeypatch, tmp_path):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("~/m.sf", "~$m.sf"):
        sf.save(model, name)
        cli(f"predict {name} t.csv --out=~/p.csv")
    assert {path.name for path in Path("home").iterdir()} == {"m.sf", "p.csv"}


@pytest.mark.parametrize("path", ["no/m.sf", "t.csv/m.sf", "folder", "loop"])
def test_errors_name_the_users_path(cli, model, path):
    Path("folder").mkdir()
    Path("loop").symlink_to("loop")
    with pytest.raises(OSError, match=f": '{path}'$"):
        sf.save(model, path)
    assert path in cli(f"predict m.sf t.csv --out {path}", 2).err
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_old_file_and_no_draft(cli, number):
    Path("old").write_text("whole")
    code = (
        "import signal; from steadyforest._utils.files import replacing\n"
        f"signal.signal({number}, signal.SIG_DFL)\n"
        f"with replacing('old') as file: file.write(b'half'); signal.raise_signal({number})"
    )
    assert shell('exec "$@"', code).returncode == -number
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"old": "whole"}


def test_escape_codes_do_not_reach_the_terminal(cli, model, monkeypatch):
    name = f"{ESCAPES}.csv"
    Path(name).symlink_to("t.csv")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    audit = f"audit {name} t.csv --methods forest --trees 2 --seeds 3 --folds 2 --jobs 1"
    audit += f" --cache c{ESCAPES}"
    for command, status in [
        (audit, 0),
        (f"{audit} --json", 0),
        (f"profile {name}", 0),
        (f"fit {name} --method tree --model m{ESCAPES}", 0),
        (f"predict m.sf {name} --id name", 0),
        (f"predict {name} {name}", 2),
        (f"fit no{name}", 2),
        (f"fit t.csv {name}", 2),
        (f"fit t.csv --{name}", 2),
    ]:
        assert not set("".join(cli(command, status))) & set("\x1b\x9b\x07"), command
    assert json.loads(cli(f"profile {name} --json").out)[0]["data"] == ESCAPES
