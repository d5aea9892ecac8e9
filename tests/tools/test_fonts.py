import subprocess
import sys

import pytest
from matplotlib import font_manager

from deskhand.tools import fonts

MODEL_CODE = """
import io, sys
from deskhand.tools.fonts import configure_matplotlib
assert all(file.is_file() for file in configure_matplotlib())
import matplotlib.pyplot as plt
for style, font in [("default", "SimHei"), ("seaborn-v0_8", "Microsoft YaHei"), ("default", "")]:
    plt.style.use(style)
    if font:
        plt.rcParams["font.sans-serif"] = [font]
    plt.figure()
    plt.plot([-1, 2])
    plt.title(ascii_or_chinese, weight="bold")
    plt.savefig(io.BytesIO(), dpi=20)
"""


def has_chinese():
    return not fonts.families_for("销售")[1]


def test_the_usual_font_settings_raise_no_warning(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    code = MODEL_CODE.replace("ascii_or_chinese", ascii("销售" if has_chinese() else "sales"))
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.fixture
def stale_list(monkeypatch):
    """As if matplotlib had listed the fonts when it had only its own."""
    own = [face for face in font_manager.fontManager.ttflist if "mpl-data" in face.fname]
    return lambda: monkeypatch.setattr(font_manager.fontManager, "ttflist", own)


def test_a_font_installed_after_the_list_was_made_is_found(stale_list):
    if not has_chinese():
        pytest.skip("needs a Chinese font")
    stale_list()
    assert has_chinese()


def test_missing_characters_are_named(stale_list, monkeypatch):
    stale_list()
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    assert fonts.families_for("é −销") == (["DejaVu Sans"], {"销"})
