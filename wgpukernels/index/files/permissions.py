"""Giving a new file the owner and permissions of the one that it replaces, as far as the system allows."""

import ctypes
import os
import stat
import sys
from contextlib import suppress
from typing import BinaryIO

if sys.platform == "win32":
    # Each is set alone, because giving a file to another owner needs a privilege.
    _ACCESS_LIST, _GROUP, _OWNER = 4, 2, 1

    def copy_permissions(older: str, new: BinaryIO) -> None:
        security = ctypes.WinDLL("advapi32")
        for part in (_GROUP, _OWNER, _ACCESS_LIST):
            size = ctypes.c_ulong()
            security.GetFileSecurityW(older, part, None, 0, ctypes.byref(size))
            descriptor = ctypes.create_string_buffer(size.value)
            if size.value and security.GetFileSecurityW(older, part, descriptor, size, ctypes.byref(size)):
                security.SetFileSecurityW(new.name, part, descriptor)

else:
    _ACCESS_LIST = "system.posix_acl_access"

    def copy_permissions(older: str, new: BinaryIO) -> None:
        status, descriptor = os.stat(older), new.fileno()
        mode = stat.S_IMODE(status.st_mode)
        # Only root may give a file away, but any member of a group may give it to that group.
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.fchown(descriptor, owner, group)
        if os.fstat(descriptor).st_gid != status.st_gid:
            mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3  # the new group gets no more than anyone had
        if sys.platform == "linux":
            # With an access list, the mode's group bits are its upper bound, and alone would grant too much.
            with suppress(OSError):
                os.removexattr(descriptor, _ACCESS_LIST)  # one from the folder
            with suppress(OSError):
                os.setxattr(descriptor, _ACCESS_LIST, os.getxattr(older, _ACCESS_LIST))
        with suppress(OSError):  # some file systems have no modes
            os.fchmod(descriptor, mode)
