"""Runs clang-tidy in parallel, skipping each file whose inputs and settings are as when it last passed.

Usage, from the top of the checkout: tidy.py BUILD_DIR FILE...

Passes are recorded in ~/.cache/sluice/tidy with paths relative to the checkout, so a fresh clone gains from them too.

Most of clang-tidy's time goes to the standard library's headers, so the files of a folder are checked as one source.
A file that draws a finding there, which may be only a name that two files use, is checked again by itself.
"""

import bisect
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
from typing import NamedTuple

ROOT = Path.cwd()
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sluice" / "tidy"
STARTED = time.time()
TOLERATE_GCC_FLAGS = ["-Wno-unknown-warning-option", "-Wno-ignored-optimization-argument", "-Qunused-arguments"]
GCC_ONLY_PREFIXES = ("-fcoroutines", "-fconcepts", "-fpch-", "-flto", "-fno-fat-lto", "-Winvalid-pch")
BATCH_SIZE = 12
HEADER_INCLUDE = re.compile(r'#include (<.+>|".+\.hpp")')


class Job(NamedTuple):
    file: Path
    flags: tuple[str, ...]
    record: Path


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
    key = portable("\n".join([version, digest(__file__), digest(".clang-tidy"), str(file), *flags]))
    return CACHE / hashlib.sha256(key.encode()).hexdigest()


def still_passes(record: Path) -> bool:
    try:
        inputs = json.loads(record.read_text())
    except (OSError, ValueError):
        return False
    return all(digest(path) == known for path, known in inputs.items())


def record_pass(job: Job, headers: list[str]) -> None:
    inputs = [portable(path) for path in (str(job.file), *headers)]
    # A file edited during the run may not be the one that passed.
    if all(os.path.exists(path) and os.path.getmtime(path) < STARTED for path in inputs):
        CACHE.mkdir(parents=True, exist_ok=True)
        job.record.write_text(json.dumps({path: digest(path) for path in inputs}))


def run_tidy(source: Path, batch: list[Job]) -> tuple[bool, str]:
    """Checks `source`, which holds the text of the batch's files, and records their passes."""
    with tempfile.TemporaryDirectory() as scratch:
        rule = Path(scratch) / "inputs.d"
        # clang-tidy drops a plain -MD.
        result = subprocess.run(["clang-tidy", "--quiet", "--config-file=.clang-tidy", str(source), "--",
                                 *batch[0].flags, f"-iquote{batch[0].file.parent}", f"-Wp,-MD,{rule}"],
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
        if result.returncode == 0:
            words = re.findall(r"(?:\\ |\S)+", rule.read_text().replace("\\\n", " ").partition(": ")[2])
            for job in batch:
                record_pass(job, [word.replace("\\ ", " ") for word in words[1:]])
    return result.returncode == 0, re.sub(r"(?m)^\d+ warnings? generated\.\n", "", result.stdout)


def concatenate(files: list[Path]) -> tuple[str, list[int]]:
    """One source for all the files, and the number of each file's last line in it.

    The text is pasted, not included, because some checks look only at the main file.
    """
    lines: list[str] = []
    last_lines = []
    for file in files:
        included = {line for line in lines if HEADER_INCLUDE.match(line)}
        lines += [line for line in file.read_text().splitlines() if line not in included]
        last_lines.append(len(lines))
    return "\n".join(lines) + "\n", last_lines


def check(batch: list[Job]) -> tuple[bool, str]:
    if len(batch) == 1:
        return run_tidy(batch[0].file, batch)
    text, last_lines = concatenate([job.file for job in batch])
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as source:
        source.write(text)
        source.flush()
        passed, findings = run_tidy(Path(source.name), batch)
    if passed:
        return True, ""
    error_lines = re.findall(rf"(?m)^{re.escape(source.name)}:(\d+):\d+: error:", findings)
    suspects = [batch[i] for i in sorted({bisect.bisect_left(last_lines, int(line)) for line in error_lines})] or batch
    others = [job for job in batch if job not in suspects]
    results = [check(part) for part in [*([job] for job in suspects), others] if part]
    return all(passed for passed, _ in results), "".join(findings for _, findings in results)


def batches_of(jobs: list[Job]) -> list[list[Job]]:
    folders: dict[object, list[Job]] = {}
    for job in jobs:
        # Some checks treat a header differently, so it is never pasted into a source.
        key = (job.file.parent, job.flags) if job.file.suffix == ".cpp" else job.file
        folders.setdefault(key, []).append(job)
    batches = [group[i:i + BATCH_SIZE] for group in folders.values() for i in range(0, len(group), BATCH_SIZE)]
    # The largest go first, so that no core idles at the end.
    return sorted(batches, key=lambda batch: sum(os.path.getsize(job.file) for job in batch), reverse=True)


def main(build_dir: str, *names: str) -> int:
    database = json.loads((Path(build_dir) / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in database if "cmake_pch" not in entry["file"]}
    version = subprocess.check_output(["clang-tidy", "--version"], text=True).splitlines()[0]

    jobs = []
    for file in sorted({ROOT / name for name in names}):
        flags = flags_for(file, commands)
        record = record_for(file, flags, version)
        if not still_passes(record):
            jobs.append(Job(file, tuple(flags), record))
    print(f"  {len(set(names)) - len(jobs)} unchanged since they passed", flush=True)

    all_passed = True
    pool = ThreadPoolExecutor(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0))))
    try:
        running = {pool.submit(check, batch): batch for batch in batches_of(jobs)}
        for done, future in enumerate(as_completed(running), 1):
            passed, findings = future.result()
            all_passed &= passed
            first, *others = running[future]
            print(f"  [{done}/{len(running)}] {first.file.relative_to(ROOT)} and {len(others)} more\n{findings}",
                  end="", flush=True)
    except KeyboardInterrupt:
        return 130
    finally:
        pool.shutdown(cancel_futures=True)
    return 0 if all_passed else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
