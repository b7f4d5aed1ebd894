"""The fixture, and the manual's code."""

import os
import runpy
import signal
import subprocess
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import pytest

import manual
import tarry
from rig import PATIENCE, committed, eventually, send
from tarry.testing import DevServer


@pytest.fixture
def shown(tmp_path: Path) -> Path:
    manual.extract(tmp_path)
    return tmp_path


def test_the_manuals_test_passes_and_others_load_nothing(shown: Path) -> None:
    # pytest imports the files in this order, and the manual's imports the package.
    (shown / "test_another.py").write_text("import sys\nassert not {'tarry', 'confluent_kafka'} & set(sys.modules)\n")
    run = subprocess.run([sys.executable, "-m", "pytest"], cwd=shown, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout
    assert "1 passed" in run.stdout


def test_the_manuals_worker_runs_until_sigterm(dev: DevServer, shown: Path) -> None:
    send(dev, "unpaid-orders", '{"order": "17"}')
    with subprocess.Popen(
        [sys.executable, "orders.py"], cwd=shown, env={**os.environ, "BROKERS": dev.broker}
    ) as worker:
        try:
            eventually(lambda: committed(dev, "unpaid-orders"))
        finally:
            worker.terminate()
        assert worker.wait(PATIENCE) == 0
    assert dev.read("unpaid-orders.dlq") == []


def test_the_manuals_batch_goes_by_the_test_clock(dev: DevServer, shown: Path) -> None:
    dev.advance(timedelta(days=3))
    remind = runpy.run_path(str(shown / "reminders.py"))["remind"]
    remind(tarry.Sender(dev.kafka), ["a", "b"], dev.now() + timedelta(days=1))
    assert dev.read("reminders") == []
    dev.advance(timedelta(days=1))
    assert {message.key for message in dev.read("reminders")} == {b"a", b"b"}
    with pytest.raises(ValueError, match="cannot go back"):
        dev.advance(timedelta(seconds=-1))


def test_the_readmes_lines_send_cancel_and_consume(dev: DevServer) -> None:
    readme = (manual.PAGE.parents[1] / "README.md").read_text(encoding="utf-8")
    sending, cancelling, consuming = readme.split("```python\n")[1].split("```")[0].splitlines()
    unpaid = []

    def cancel_if_unpaid(message: tarry.Message[bytes | None]) -> None:
        unpaid.append(message.value)
        signal.raise_signal(signal.SIGTERM)

    names = {"tarry": tarry, "timedelta": timedelta, "kafka": dev.kafka, "sender": tarry.Sender(dev.kafka)}
    for line, order_id in ((sending, "paid"), (cancelling, "paid"), (sending, "unpaid")):
        exec(line, {**names, "order_id": order_id})  # noqa: S102
    dev.advance(timedelta(minutes=30))
    assert len(dev.read("timeouts")) == 1
    exec(consuming, {**names, "cancel_if_unpaid": cancel_if_unpaid})  # noqa: S102
    assert unpaid == [b"unpaid"]


def test_a_mistyped_queue_is_not_drained_of_nothing(dev: DevServer) -> None:
    with pytest.raises(ValueError, match=r"no queue 'timeout'.*'timeouts'"):
        dev.drain(tarry.Consumer(dev.kafka, "timeout", print))


def test_a_failed_start_says_why_and_leaves_nothing(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(RuntimeError, match="retrys"):
        DevServer({"queues": [{"name": "billing", "retrys": {}}]})
    monkeypatch.setenv("TARRY_BIN", str(tmp_path / "absent"))
    with pytest.raises(FileNotFoundError, match="TARRY_BIN"):
        DevServer()
    assert list(tmp_path.iterdir()) == []
