"""Runs clang-tidy in parallel, skipping each file whose inputs and settings are as when it last passed.

Usage, from the top of the checkout: tidy.py BUILD_DIR FILE...

Passes are recorded in ~/.cache/sluice/tidy with paths relative to the checkout, so a fresh clone gains from them too.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

ROOT = Path.cwd()
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sluice" / "tidy"
STARTED = time.time()
TOLERATE_GCC_FLAGS = ["-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument", "-Qunused-arguments"]
GCC_ONLY_PREFIXES = ("-fcoroutines", "-fconcepts", "-fpch-", "-flto", "-fno-fat-lto", "-Winvalid-pch")


def clang_flags(command: str) -> list[str]:
    """The flags of a g++ command, less its files and whatever clang cannot take."""
    flags = []
    words = iter(shlex.split(command)[1:])
    for word in words:
        if word in ("-o", "-c"):
            next(words)
        elif word == "-include":
            # clang would try to load g++'s precompiled form. Doing without is quicker than parsing it all, too.
            header = next(words)
            if "cmake_pch" not in header:
                flags += [word, header]
        elif word != "-Werror" and not word.startswith(GCC_ONLY_PREFIXES):
            flags.append(word)
    return flags + TOLERATE_GCC_FLAGS


def flags_for(file: Path, commands: dict[Path, str]) -> list[str]:
    """A file that the build does not compile, such as a header, borrows the flags of the nearest one that it does."""
    nearest = max(commands, key=lambda source: (len(Path(os.path.commonpath([source, file])).parts),
                                                source.is_relative_to(ROOT / "src")))
    return clang_flags(commands[nearest])


def portable(text: str) -> str:
    return text.replace(str(ROOT), ".")


@functools.cache
def digest(path: str) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError:
        return ""


def record_for(file: Path, flags: list[str], version: str) -> Path:
    settings = [digest(str(folder / ".clang-tidy")) for folder in file.parents if folder.is_relative_to(ROOT)]
    key = portable("\n".join([version, digest(__file__), str(file), *settings, *flags]))
    return CACHE / hashlib.sha256(key.encode()).hexdigest()


def still_passes(record: Path) -> bool:
    try:
        inputs = json.loads(record.read_text())
    except (OSError, ValueError):
        return False
    return all(digest(path) == known for path, known in inputs.items())


def record_pass(record: Path, make_rule: str) -> None:
    words = re.findall(r"(?:\\ |\S)+", make_rule.replace("\\\n", " ").partition(": ")[2])
    inputs = [portable(word.replace("\\ ", " ")) for word in words]
    # A file edited during the run may not be the one that passed.
    if inputs and all(os.path.exists(path) and os.path.getmtime(path) < STARTED for path in inputs):
        CACHE.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps({path: digest(path) for path in inputs}))


def tidy(file: Path, flags: list[str], record: Path) -> tuple[bool, str]:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        rule = Path(scratch) / "inputs.d"
        # clang-tidy drops a plain -MD.
        result = subprocess.run(["clang-tidy", "--quiet", str(file), "--", *flags, f"-Wp,-MD,{rule}"],
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
        if result.returncode == 0:
            record_pass(record, rule.read_text())
    findings = re.sub(r"(?m)^\d+ warnings? generated\.\n", "", result.stdout)
    return result.returncode == 0, f"{file.relative_to(ROOT)} ({time.monotonic() - started:.0f} s)\n{findings}"


def main(build_dir: str, *names: str) -> int:
    database = json.loads((Path(build_dir) / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in database if "cmake_pch" not in entry["file"]}
    version = subprocess.check_output(["clang-tidy", "--version"], text=True).splitlines()[0]

    jobs = []
    # The largest go first, so that no core idles at the end.
    for file in sorted({ROOT / name for name in names}, key=os.path.getsize, reverse=True):
        flags = flags_for(file, commands)
        record = record_for(file, flags, version)
        if not still_passes(record):
            jobs.append((file, flags, record))
    print(f"  {len(set(names)) - len(jobs)} unchanged since they passed", flush=True)

    all_passed = True
    pool = ThreadPoolExecutor(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0))))
    try:
        for done, future in enumerate(as_completed([pool.submit(tidy, *job) for job in jobs]), 1):
            passed, report = future.result()
            all_passed &= passed
            print(f"  [{done}/{len(jobs)}] {report}", end="", flush=True)
    except KeyboardInterrupt:
        return 130
    finally:
        pool.shutdown(cancel_futures=True)
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
