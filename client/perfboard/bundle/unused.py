"""What the bundle leaves out of Python and of its packages. A test imports all that we use."""

import fnmatch
import re

_STANDARD_MODULES = """
    __hello__ __phello__ _aix_support _osx_support _pydecimal _pyio aifc antigravity asynchat
    asyncore bdb cProfile cgi cgitb chunk cmd config-* crypt curses dbm distutils doctest ftplib
    imaplib imghdr lib2to3 mailbox mailcap multiprocessing nntplib optparse pdb pickletools poplib
    profile pstats pyclbr pydoc pydoc_data sitecustomize smtpd smtplib sndhdr sqlite3 ssl sunau
    tabnanny telnetlib test this trace turtle unittest uu venv wave wsgiref xdrlib xml xmlrpc
    zoneinfo EXTERNALLY-MANAGED
"""
# Without _hashlib, which needs 4.5 MB of OpenSSL, hashlib uses Python's own algorithms.
_STANDARD_EXTENSIONS = """
    _codecs_* _crypt _ctypes_test _curses* _dbm _hashlib _lsprof _multibytecodec
    _multiprocessing _posixshmem _sqlite3 _ssl _test* _uuid _xx* _zoneinfo audioop nis ossaudiodev
    readline xx*
"""
_PACKAGE_FILES = """
    */tests/* *.pyi *.pxd *.pyx *.a */py.typed *-info/* *.pth
    google/protobuf/compiler/* psutil/_ps[abow][isn]* psutil/_pssunos.py
    zmq/backend/cffi/* zmq/eventloop/* zmq/green/* zmq/ssh/* zmq/utils/*.h zstandard/*cffi*
    perfboard/fleet/* perfboard/ui/*
"""
_ENCODINGS = "big5* cp[!4]* cp42* euc_* gb* hz iso* johab koi* kz* mac_* shift_*"  # ZIP's is cp437
_PATTERNS = [
    *(f"encodings/{name}.py" for name in _ENCODINGS.split()),
    *(f"{name}{end}" for name in _STANDARD_MODULES.split() for end in ("", ".py", "/*")),
    *(f"lib-dynload/{name}.*" for name in _STANDARD_EXTENSIONS.split()),
    *_PACKAGE_FILES.split(),
]
_UNUSED = re.compile("|".join(map(fnmatch.translate, _PATTERNS)))


def is_unused(path: str) -> bool:
    """The path is from the standard library's folder, or from a folder of packages."""
    return bool(_UNUSED.match(path))
