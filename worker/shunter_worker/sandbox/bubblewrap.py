"""The arguments of bwrap: a new root that is empty but for what is named here."""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from shunter_worker.sandbox.plan import HOME, WORKSPACE, Mount
from shunter_worker.sandbox.programs import link_target

USER = "agent"
_ID = "1000"  # not root, for whom the CLIs refuse to lift their restrictions
_HOST_NAME = "sandbox"
_SHARED_MEMORY_BYTES = 512 << 20

_ISOLATION = (
    *("--unshare-user", "--uid", _ID, "--gid", _ID, "--cap-drop", "ALL"),
    *("--unshare-pid", "--as-pid-1", "--die-with-parent", "--new-session"),
    *("--unshare-net", "--unshare-ipc", "--unshare-cgroup-try", "--unshare-uts", "--hostname", _HOST_NAME),
)
_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "libx32", "nix/store")
# The rest of /etc is left out: it has the settings of Redis and of Shunter, and root owns every secret there.
_FROM_ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "os-release", "debian_version"),
    *("mime.types", "protocols", "services", "shells", "terminfo", "fonts"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf"),
    *("java*", "python3*", "perl", "php", "R", "maven/m2.conf", "maven/logging"),
)
_OWN_ETC = {
    "passwd": f"{USER}:x:{_ID}:{_ID}::{HOME}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
    "group": f"{USER}:x:{_ID}:\nnogroup:x:65534:\n",
    "hosts": f"127.0.0.1 localhost {_HOST_NAME}\n::1 ip6-localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
}


def write_etc(folder: Path) -> list[Mount]:
    """The files that name the sandbox's one user and one host."""
    for name, text in _OWN_ETC.items():
        (folder / name).write_text(text)
    return [Mount(folder / name, Path("/etc", name)) for name in _OWN_ETC]


def arguments(mounts: Iterable[Mount], programs: Iterable[Path], secrets: Iterable[Path]) -> list[str]:
    """`programs` are shown in place, a link as a link. `secrets` are covered wherever a mount would show them."""
    in_place = [*_system_paths(), *programs]
    links = {path: link_target(path) for path in in_place if path.is_symlink() and _stays_a_link(path)}
    mounts = [*(Mount.in_place(path) for path in in_place if path not in links), *mounts]

    steps: dict[Path, list[str]] = {path: ["--symlink", str(target), str(path)] for path, target in links.items()}
    for mount in mounts:
        steps[mount.inside] = ["--bind" if mount.writable else "--ro-bind", str(mount.outside), str(mount.inside)]
    covers = _covers(mounts, secrets)
    whole = {*links, *(mount.inside for mount in mounts if mount == Mount.in_place(mount.inside))}
    for path in whole:
        if _is_already_shown(path, whole, covers):
            del steps[path]
    steps = covers | steps

    listed = [*_ISOLATION, "--proc", "/proc", "--dev", "/dev"]
    listed += ["--size", str(_SHARED_MEMORY_BYTES), "--tmpfs", "/dev/shm"]
    for path in sorted(steps):  # a folder before whatever is mounted in it
        listed += steps[path]
    empty_folders = [path for path in covers if steps[path][0] == "--tmpfs"]
    for path in (*empty_folders, Path("/dev"), Path("/")):
        listed += ["--remount-ro", str(path)]
    return [*listed, "--chdir", str(WORKSPACE)]


@cache
def _system_paths() -> Sequence[Path]:
    paths = [Path("/", name) for name in _SYSTEM]
    for pattern in _FROM_ETC:
        paths += Path("/etc").glob(pattern)
    return [path for path in paths if path.exists()]


def _stays_a_link(path: Path) -> bool:
    """A program finds its installation from its real path, and /bin is /usr/bin. Other links are mounted through."""
    if path.is_dir():
        return path.parent == Path("/")
    return not path.is_relative_to("/etc")


def _covers(mounts: Sequence[Mount], secrets: Iterable[Path]) -> dict[Path, list[str]]:
    """An empty folder or file for each place at which a secret would appear."""
    real_secrets = [secret.resolve() for secret in secrets if os.path.exists(secret)]
    covers = {}
    for mount in mounts:
        source = mount.outside.resolve()
        for secret in real_secrets:
            if source not in secret.parents:
                continue
            place = mount.inside / secret.relative_to(source)
            if secret.is_dir():
                covers[place] = ["--tmpfs", str(place)]
            else:
                covers[place] = ["--ro-bind", os.devnull, str(place)]
    return covers


def _is_already_shown(path: Path, whole: set[Path], covers: dict[Path, list[str]]) -> bool:
    """Whether a folder above it is mounted in place, with no cover in between."""
    for folder in path.parents:
        if folder in whole:
            return True
        if folder in covers:
            return False
    return False
