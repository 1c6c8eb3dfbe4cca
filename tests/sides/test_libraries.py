"""Two sides share their dependencies' equal libraries, and never one that differs."""

import errno
import os

import pytest

from rlperf.sides.libraries import share, unshare
from tests.support.repos import write

LIBRARIES = {
    "a/core.cpython-312-darwin.so": "one",
    "a/.dylibs/libb.dylib": "two",
    "a.libs/libc.so.5.0": "six",
}


def package(name, files):
    return files | {f"{name}-1.dist-info/RECORD": "".join(f"{path},,\n" for path in files)}


PACKAGES = {
    **package("a", LIBRARIES | {"a/also.py": "", "a/notes.so.txt": ""}),
    **package("project", {"project/own.so": "ten", "project-1.dist-info/direct_url.json": "{}"}),
    "copied/own.so": "ten",
}


@pytest.fixture
def folders(tmp_path):
    for name in "base", "head":
        write(tmp_path / name, PACKAGES)
    return tmp_path / "base", tmp_path / "head"


def shared(base, head):
    return {name for name in PACKAGES if (base / name).samefile(head / name)}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_equal_libraries_become_one_file_until_they_are_parted(folders):
    for _ in range(2):
        share(*folders)
        assert shared(*folders) == set(LIBRARIES) and contents(folders[1]) == PACKAGES
    unshare(folders[1])
    assert not shared(*folders) and contents(folders[1]) == PACKAGES


def test_the_projects_own_libraries_may_differ(folders):
    write(folders[1], {"project/own.so": "new", "copied/own.so": "new"})
    share(*folders)
    assert shared(*folders) == set(LIBRARIES)


@pytest.mark.parametrize("change", [*({name: "ten"} for name in LIBRARIES), package("new", {"new.so": ""})])
def test_none_is_shared_if_one_differs(folders, change):
    write(folders[1], change)
    share(*folders)
    assert not shared(*folders) and contents(folders[1]) == PACKAGES | change


def test_a_rebuilt_library_of_the_same_size_and_date_is_told_apart(folders):
    base, head = folders
    for text in "one", "ten":
        (rebuilt := head / "a/core.cpython-312-darwin.so").unlink()
        rebuilt.write_text(text)
        os.utime(rebuilt, (0, 0))
        share(base, head)
        assert rebuilt.read_text() == text


def test_a_link_to_another_place_does_not_count_as_shared(folders, tmp_path):
    base, head = folders
    write(head, {"a.libs/libc.so.5.0": "ten"})
    os.link(base / "a.libs/libc.so.5.0", tmp_path / "an installer's cache")
    assert not share(base, head)


def test_the_copies_stay_where_there_are_no_hard_links(folders, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "cross-device link")

    monkeypatch.setattr(os, "link", refuse)
    share(*folders)
    assert not shared(*folders)
