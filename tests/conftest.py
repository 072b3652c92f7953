import os
import sys

os.environ["OMP_NUM_THREADS"] = "1"  # the tests run side by side, and so do their child processes
os.environ["HF_HUB_OFFLINE"] = "1"  # a hub model comes from the cache, or its test skips
if sys.platform != "win32":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"


def pytest_addoption(parser):
    parser.addoption("--on_gpu", action="store_true", help="let every test see the GPU, not only those marked for it")


def pytest_configure(config):
    """The process that only hands tests to the workers has no use for torch, and they would wait for its import."""
    if not config.getoption("numprocesses", None):
        config.pluginmanager.import_plugin("shared_fixtures")
