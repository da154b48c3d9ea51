import fcntl
import mmap
import os
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from zsl_runtime.cache import file_content
from zsl_runtime.cache.file_content import FileIndex, FileVersion, digest_of
from zsl_runtime.cache.store import Store

FILE = Path("a")


@pytest.fixture
def index():
    FILE.write_bytes(b"old")
    with FILE.open() as file:
        if file_content._file_system(file.fileno()) not in file_content._TRUSTED_FILE_SYSTEMS:
            pytest.skip("the temporary folder's file system is never indexed")
    store = Store(Path("cache/vectors.sqlite"), 1 << 20, pytest.fail)
    yield FileIndex(store, "photo")
    store.close()


@pytest.fixture
def of_another_user(monkeypatch):
    def refusing_leases(descriptor, command, argument):
        if command == fcntl.F_SETLEASE:
            raise PermissionError

    monkeypatch.setattr(fcntl, "fcntl", refusing_leases)


def is_indexed(index, path=FILE):
    assert index.version_of(str(path)).digest == digest_of(path.read_bytes())
    return bool(index.find(str(path)))


def overwrite(content):
    with FILE.open("r+b") as file:
        file.write(content)


def replace(content):
    FILE.unlink()  # the next file usually gets its inode
    FILE.write_bytes(content)


def write_through_a_mapping(content):
    with FILE.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[:] = mapping[:]
        mapping[:] = content


@pytest.mark.parametrize("change", [overwrite, replace, write_through_a_mapping])
def test_quick_changes_that_keep_the_size_and_date_are_all_seen(index, change):
    for number in range(20):
        change(b"%03d" % number)
        os.utime(FILE, (1, 1))
        assert is_indexed(index)


def test_a_file_is_not_indexed_while_it_is_open_or_mapped_for_writing(index):
    with FILE.open("r+b") as file:
        assert not is_indexed(index)
        mapping = mmap.mmap(file.fileno(), 0)
    with mapping:
        for content in (b"one", b"two"):  # only the first moves the file's times
            mapping[:] = content
            assert not is_indexed(index)
    assert is_indexed(index)
    os.close(os.open(FILE, os.O_WRONLY | os.O_NONBLOCK))  # no lease is left


def test_another_users_file_is_indexed_once_it_has_rested(index, of_another_user, monkeypatch):
    monkeypatch.setattr(file_content, "_LONGEST_WRITE_NS", 10**12)
    assert not is_indexed(index)
    monkeypatch.setattr(file_content, "_LONGEST_WRITE_NS", 0)
    with FILE.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        for content in (b"one", b"two", b"six"):
            mapping[:] = content
            assert is_indexed(index)


def test_the_tick_of_the_last_change_is_waited_out_but_not_a_clock_that_was_set_back(index, monkeypatch):
    changed = FILE.stat().st_ctime_ns
    monkeypatch.setattr(time, "clock_gettime_ns", lambda _: changed - 10**9)
    assert not is_indexed(index)
    readings = [changed + 1, changed, changed]
    monkeypatch.setattr(time, "clock_gettime_ns", lambda _: readings.pop())
    assert is_indexed(index) and not readings


def test_times_in_whole_seconds_are_not_trusted(index):
    with FILE.open() as file:
        trusted = [
            file_content.will_show_changes(file.fileno(), SimpleNamespace(st_ctime_ns=time_ns))
            for time_ns in (10**18, 10**18 + 1)
        ]
    assert trusted == [False, True]


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="needs a tmpfs")
def test_a_file_system_that_is_not_known_to_be_safe_is_always_read(index):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        (path := Path(folder, "a")).write_bytes(b"old")
        assert not is_indexed(index, path)


def test_a_file_that_changes_while_it_is_read_has_no_version(index, monkeypatch):
    monkeypatch.setattr(file_content, "_has_no_writer", lambda *_: overwrite(b"new") or True)
    assert FileVersion.of(str(FILE)) is None


def test_what_cannot_be_opened_is_not_found(index):
    assert is_indexed(index)
    os.mkfifo("pipe")
    assert [index.version_of(path) for path in ("pipe", ".", "gone", "a\0")] == [None] * 4
    FILE.chmod(0)
    assert index.find(str(FILE)) is None
