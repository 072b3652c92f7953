import weakref

import numpy as np
import pytest
import torch

from diffprobe.runtime.spool import Spool


def test_arrays_leave_the_memory_and_come_back_whole():
    wide, deep = torch.randn(7, 5), torch.randn(3, 2, 7).permute(2, 1, 0)
    with Spool() as spool:
        for rows in (slice(4), slice(4, 7)):
            part = wide[rows].clone()
            spool.append([part, deep[rows]])
            held = weakref.ref(part)
            del part
            assert held() is None
        assert torch.equal(spool.read(1), deep) and torch.equal(spool.read(0), wide) and len(spool) == 2


@pytest.mark.parametrize("is_read_only", [False, True])
def test_a_full_or_read_only_disk_loses_nothing(monkeypatch, tmp_path, is_read_only):
    def fail(file, array):
        file.write(b"half")
        raise OSError("no space left on device")

    if is_read_only:
        (tmp_path / ".cache").touch()
    array = torch.randn(6, 2)
    with Spool() as spool:
        spool.append([array[:2]])
        with monkeypatch.context() as full:
            full.setattr(np, "save", fail)
            spool.append([array[2:4]])
        spool.append([array[4:]])
        assert torch.equal(spool.read(0), array)
