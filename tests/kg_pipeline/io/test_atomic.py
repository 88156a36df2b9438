import os
import stat
import subprocess
import sys

from kg_pipeline.io.atomic import save_bytes, write_atomically


def test_write_atomically_removes_only_temp_directories_of_dead_processes(tmp_path):
    with subprocess.Popen([sys.executable, "-c", ""]) as dead_process:
        pass
    with write_atomically(tmp_path / "first") as temp_path:
        stale_name = temp_path.parent.name.replace(f"-{os.getpid()}-", f"-{dead_process.pid}-")
        (tmp_path / stale_name).mkdir()
        save_bytes(tmp_path / "second", b"second")
        temp_path.write_bytes(b"first")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first", "second"]


def test_save_bytes_on_windows_syncs_only_files_with_write_access(tmp_path, monkeypatch):
    def record_sync(descriptor):
        os.write(descriptor, b"")  # fails on a read-only descriptor, as fsync does on Windows
        synced_types.append(stat.S_IFMT(os.fstat(descriptor).st_mode))

    synced_types = []
    monkeypatch.setattr("platform.system", lambda: "Windows")
    monkeypatch.setattr(os, "fsync", record_sync)
    assert save_bytes(tmp_path / "file", b"content").read_bytes() == b"content"
    assert synced_types == [stat.S_IFREG]
