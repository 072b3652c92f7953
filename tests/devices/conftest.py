import pytest
from pretend_cuda import PretendCuda, bridge_native_code, plug_in


@pytest.fixture
def card(monkeypatch):
    """The test runs on a machine with one pretend GPU."""
    pretend = PretendCuda()
    plug_in(monkeypatch, pretend)
    bridge_native_code(monkeypatch)
    with pretend:
        yield pretend
