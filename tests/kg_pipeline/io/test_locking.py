import pytest

from embeddings.utils.errors import InputError
from kg_pipeline.io.locking import acquire_file_lock, lock_output_file


def test_acquire_file_lock_excludes_others_until_released(tmp_path):
    lock_path = tmp_path / "new" / ".lock"
    with acquire_file_lock(lock_path, InputError("first")), pytest.raises(InputError, match="second"):
        acquire_file_lock(lock_path, InputError("second"))
    with acquire_file_lock(lock_path, InputError("third")):
        assert lock_path.exists()


def test_lock_output_file_removes_lock_file_after_error(tmp_path):
    with pytest.raises(ZeroDivisionError), lock_output_file(tmp_path / "out.csv"):
        raise ZeroDivisionError
    assert list(tmp_path.iterdir()) == []
