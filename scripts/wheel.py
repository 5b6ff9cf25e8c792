"""Builds a wheel of integrations/python that also carries the three programs, and prints its name.

scripts/wheel.py VERSION OS/ARCH PROGRAMS_FOLDER LICENSES_FILE OUT_FOLDER

scripts/release.sh calls it. The same files give the same bytes.
"""

import base64
import hashlib
import re
import sys
import zipfile
from pathlib import Path

import tomllib

PACKAGE = Path(__file__).resolve().parent.parent / "integrations" / "python"

# The programs are static, so they run with any C library.
PLATFORMS = {
    "linux/amd64": ["manylinux2014_x86_64", "musllinux_1_1_x86_64"],
    "linux/arm64": ["manylinux2014_aarch64", "musllinux_1_1_aarch64"],
    "darwin/amd64": ["macosx_12_0_x86_64"],
    "darwin/arm64": ["macosx_12_0_arm64"],
}


# A tag, then what git describe adds to it. A number with neither a v nor a dot is a commit's hash.
RELEASE = re.compile(
    r"""(?:v|(?=\d+\.))(?P<number>\d+(?:\.\d+)*)
    (?:[-.]?(?P<stage>alpha|a|beta|b|rc|dev)[-.]?(?P<serial>\d*))?
    (?P<unknown>-.*?)??
    (?:-(?P<commits>\d+)-(?P<commit>g[0-9a-f]+))?
    (?P<build>\+.*|-dirty)?""",
    re.VERBOSE,
)
STAGES = {"alpha": "a", "beta": "b", "dev": ".dev"}


def python_version(release: str) -> str:
    """Returns a version that pip sorts as the tags sort: v1.2.0-rc.1 is 1.2.0rc1, and later commits come after it."""
    parts = RELEASE.fullmatch(release.lower())
    if not parts:
        return with_local("0", release)
    version = ".".join(str(int(number)) for number in parts["number"].split("."))
    if stage := parts["stage"]:
        version += f"{STAGES.get(stage, stage)}{int(parts['serial'] or 0)}"
    elif parts["unknown"]:
        version += ".dev0"  # whatever it says, it comes before the release
    commits = parts["commits"]
    if commits and ".dev" not in version:  # nothing may follow .dev
        version, commits = f"{version}.post{int(commits)}", None
    return with_local(version, parts["unknown"], commits, parts["commit"], parts["build"])


def with_local(version: str, *labels: str | None) -> str:
    words = re.findall(r"[a-z0-9]+", " ".join(filter(None, labels)).lower())
    return f"{version}+{'.'.join(words)}" if words else version


def record_line(name: str, data: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def build(release: str, target: str, programs: Path, licenses: Path, out: Path) -> str:
    project = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]
    version, platforms = python_version(release), PLATFORMS[target]
    stem = f"{project['name']}-{version}"
    sources = sorted(path for path in (PACKAGE / "src" / "lubdub").iterdir() if path.is_file())
    files = {f"lubdub/{path.name}": path.read_bytes() for path in sources}
    files |= {f"{stem}.data/scripts/{path.name}": path.read_bytes() for path in sorted(programs.iterdir())}
    files[f"{stem}.dist-info/METADATA"] = (
        f"Metadata-Version: 2.4\nName: {project['name']}\nVersion: {version}\n"
        f"Summary: {project['description']}\nRequires-Python: {project['requires-python']}\n"
        f"License-File: {licenses.name}\n"
    ).encode()
    files[f"{stem}.dist-info/licenses/{licenses.name}"] = licenses.read_bytes()
    tags = "".join(f"Tag: py3-none-{platform}\n" for platform in platforms)
    files[f"{stem}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nGenerator: lubdub\nRoot-Is-Purelib: false\n{tags}".encode()
    record = f"{stem}.dist-info/RECORD"
    files[record] = ("".join(record_line(*file) for file in files.items()) + f"{record},,\n").encode()

    name = f"{stem}-py3-none-{'.'.join(platforms)}.whl"
    with zipfile.ZipFile(out / name, "w") as wheel:
        for path, data in files.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100755 if ".data/scripts/" in path else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return name


if __name__ == "__main__":
    print(build(sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]), Path(sys.argv[5])))
