import os
import shutil
from pathlib import Path
from types import SimpleNamespace

from deskhand import Model
from deskhand.apps.checkup.model import check_endpoint
from deskhand.core.settings import Settings
from deskhand.models import transport


def statuses(name, **options):
    findings = check_endpoint(Model(name, **options).endpoint, Settings(), None)
    return {finding.subject: finding.status for finding in findings}


def test_a_providers_own_address_is_not_contacted(monkeypatch):
    monkeypatch.delattr(transport, "Transport")
    assert statuses("deepseek", api_key="k") == {"key": "ok", "address": "ok"}


def test_a_machine_that_cannot_run_the_local_model(monkeypatch):
    Path("xllamacpp.py").write_text("raise ImportError('broken')")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    monkeypatch.setattr(os, "sysconf", lambda _: 2**15, raising=False)
    expected = {"runtime": "fault", "weights": "ok", "disk": "fault", "memory": "warning"}
    assert statuses("smollm3") == expected
