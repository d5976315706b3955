"""The calls of Windows that `os` lacks. They are imported late, since `ctypes` is slow to import."""

import ctypes
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPDWORD, LPVOID, WCHAR, WIN32_FIND_DATAW
from typing import Any

assert sys.platform == "win32"

_GENERIC_WRITE, _DELETE, _SYNCHRONIZE = 0x4000_0000, 0x1_0000, 0x10_0000
_SHARE_NOTHING, _SHARE_ALL = 0, 7
_CREATE_NEW, _OPEN_EXISTING = 1, 3
_DELETE_ON_CLOSE, _THE_LINK_ITSELF = 0x400_0000, 0x20_0000
_KEPT_ATTRIBUTES = (
    stat.FILE_ATTRIBUTE_HIDDEN | stat.FILE_ATTRIBUTE_ENCRYPTED | stat.FILE_ATTRIBUTE_NOT_CONTENT_INDEXED
)
_OWNER, _GROUP, _ACCESS_LIST = 1, 2, 4
_FILE_RENAME_INFO, _FILE_RENAME_INFO_EX = 3, 22
_REPLACE_IF_EXISTS, _POSIX_SEMANTICS = 1, 2
_ACCESS_DENIED, _INVALID_PARAMETER = 5, 87
_NO_HANDLE = HANDLE(-1).value

# Libraries of our own, since the types that are declared on `ctypes.windll` hold for the whole process.
_KERNEL = ctypes.WinDLL("kernel32", use_last_error=True)
_SECURITY = ctypes.WinDLL("advapi32", use_last_error=True)


def _declared(function: Any, result: type, *arguments: type) -> Any:
    function.restype, function.argtypes = result, arguments
    return function


_create_file = _declared(_KERNEL.CreateFileW, HANDLE, LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE)
_close_handle = _declared(_KERNEL.CloseHandle, BOOL, HANDLE)
_set_information = _declared(_KERNEL.SetFileInformationByHandle, BOOL, HANDLE, ctypes.c_int, LPVOID, DWORD)
_find_first = _declared(_KERNEL.FindFirstFileW, HANDLE, LPCWSTR, LPVOID)
_find_close = _declared(_KERNEL.FindClose, BOOL, HANDLE)
_open_process = _declared(_KERNEL.OpenProcess, HANDLE, DWORD, BOOL, DWORD)
_wait_for = _declared(_KERNEL.WaitForSingleObject, DWORD, HANDLE, DWORD)
_get_security = _declared(_SECURITY.GetFileSecurityW, BOOL, LPCWSTR, DWORD, LPVOID, DWORD, LPDWORD)
_set_security = _declared(_SECURITY.SetFileSecurityW, BOOL, LPCWSTR, DWORD, LPVOID)


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (("size", DWORD), ("descriptor", LPVOID), ("is_inherited", BOOL))


def _last_error(path: str) -> OSError:
    code = ctypes.get_last_error()
    return OSError(None, ctypes.FormatError(code).rstrip("."), path, code)


@contextmanager
def _opened(path: str, access: int, flags: int = 0) -> Iterator[int]:
    handle = _create_file(path, access, _SHARE_ALL, None, _OPEN_EXISTING, flags | _THE_LINK_ITSELF, None)
    if handle == _NO_HANDLE:
        raise _last_error(path)
    try:
        yield handle
    finally:
        _close_handle(handle)


def stored_name(path: str) -> str | None:
    """The long name of a directory entry, in the letter case that its folder has."""
    found = WIN32_FIND_DATAW()
    if (search := _find_first(path, ctypes.byref(found))) == _NO_HANDLE:
        return None
    _find_close(search)
    return str(found.cFileName)


def has_ended(process: int) -> bool:
    if not (handle := _open_process(_SYNCHRONIZE, False, process)):
        return ctypes.get_last_error() == _INVALID_PARAMETER
    try:
        return not _wait_for(handle, 0)
    finally:
        _close_handle(handle)


def create_like(path: str, like: str) -> int:
    """The handle of a new file with another's access list, and where allowed its owner and group."""
    like = os.path.realpath(like)
    access = _security_of(like, _ACCESS_LIST)
    security = _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), access and ctypes.addressof(access))
    attributes = os.stat(like).st_file_attributes & _KEPT_ATTRIBUTES
    handle: int = _create_file(
        path, _GENERIC_WRITE, _SHARE_NOTHING, ctypes.byref(security), _CREATE_NEW, attributes, None
    )
    if handle == _NO_HANDLE:
        raise _last_error(path)
    # The folder has added its own entries to the list. Nobody can open the file before they are gone.
    for part in (_GROUP, _OWNER, _ACCESS_LIST):
        if descriptor := _security_of(like, part):
            _set_security(path, part, descriptor)
    return handle


def _security_of(path: str, part: int) -> "ctypes.Array[ctypes.c_char] | None":
    """A part of a file's security descriptor. Not every file system has those."""
    size = DWORD()
    _get_security(path, part, None, 0, ctypes.byref(size))
    descriptor = ctypes.create_string_buffer(size.value)
    if _get_security(path, part, descriptor, size, ctypes.byref(size)):
        return descriptor
    if ctypes.get_last_error() == _ACCESS_DENIED:
        raise _last_error(path)
    return None


def require_replaceable(path: str) -> None:
    with _opened(path, _GENERIC_WRITE | _DELETE):
        pass


def remove_when_closed(path: str, name_until_then: str) -> None:
    with _opened(path, _DELETE, _DELETE_ON_CLOSE) as handle:
        _rename(handle, name_until_then, _FILE_RENAME_INFO, 0)


def rename_over_open_file(source: str, target: str) -> bool:
    """Rename as POSIX does, if the file system can."""
    with _opened(source, _DELETE) as handle:
        return _rename(handle, target, _FILE_RENAME_INFO_EX, _REPLACE_IF_EXISTS | _POSIX_SEMANTICS)


def _rename(handle: int, path: str, kind: int, flags: int) -> bool:
    name = os.path.abspath(path)
    size = len(name.encode("utf-16-le", "surrogatepass"))

    class Rename(ctypes.Structure):
        _fields_ = (("flags", DWORD), ("folder", HANDLE), ("size", DWORD), ("name", WCHAR * (size // 2 + 1)))

    rename = Rename(flags, None, size, name)
    return bool(_set_information(handle, kind, ctypes.byref(rename), ctypes.sizeof(rename)))
