"""Checks README.md and the pages under docs/: their examples and their links.

Usage: manual.py BUILD [PAGE...], where BUILD is the folder that holds `bitshelf` and `examples/`.

Each page's `console` blocks run in order, in a new folder with a copy of examples/. A command must
print what the page shows, where a line `...` stands for any lines. It must succeed, unless the page
shows its `error:`. A command that ends in `&` is a server, which runs until the page ends.
"""

import difflib
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOST = "127.0.0.1"
TIMEOUT_SECONDS = 120

# `cargo test` has built the examples already. redis-cli formats its replies only on a terminal.
PRELUDE = """
set -o pipefail
cargo() { [[ $* == "run -q --example $4" ]] && "$BUILD/examples/$4"; }
redis-cli() { command redis-cli --no-raw "$@"; }
"""


@dataclass
class Example:
    command: str
    output: str = ""


def blocks(text: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def examples(text: str) -> list[Example]:
    found: list[Example] = []
    for line in "".join(blocks(text, "console")).splitlines():
        if line.startswith("$ "):
            found.append(Example(line[2:]))
        else:
            found[-1].output += line + "\n"
    return found


def with_free_ports(text: str) -> str:
    """Moves the page's servers, and all that talks to them, to ports that nothing else uses."""
    with ExitStack() as probes:
        for port in set(re.findall(r"^\$ .*--port (\d+).*&$", text, re.MULTILINE)):
            probe = probes.enter_context(socket.create_server((HOST, 0)))
            text = re.sub(rf"\b{port}\b", str(probe.getsockname()[1]), text)
    return text


def is_shown(printed: str, shown: str) -> bool:
    lines = (
        r"(?:.*\n)*" if line == "..." else re.escape(line) + r" *\n"
        for line in shown.splitlines()
    )
    return re.fullmatch("".join(lines), printed) is not None


@contextmanager
def server(command: str, folder: Path, env: dict[str, str]) -> Iterator[None]:
    (port,) = re.findall(r"--port (\d+)", command)
    shell = ["bash", "-c", f"exec {command}"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(shell, cwd=folder, env=env, stdout=quiet, stderr=quiet) as it:
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not is_listening(int(port)):
                if it.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"`{command}` did not start to listen")
                time.sleep(0.02)
            yield
        finally:
            it.terminate()


def is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


def wrong_output(text: str, build: Path) -> Iterator[str]:
    """Runs a page's examples up to the first that fails, since later ones depend on it."""
    env = {name: it for name, it in os.environ.items() if "BITSHELF" not in name}
    env |= {"BUILD": str(build), "PATH": f"{build}{os.pathsep}{env['PATH']}"}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shutil.copytree(ROOT / "examples", folder / "examples")
        for example in examples(with_free_ports(text)):
            if example.command.endswith("&"):
                stack.enter_context(server(example.command[:-1], folder, env))
                continue
            done = subprocess.run(
                ["bash", "-c", PRELUDE + example.command],
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=TIMEOUT_SECONDS,
                check=False,
            )
            failed, must_fail = done.returncode != 0, "error:" in example.output
            if failed != must_fail or not is_shown(done.stdout, example.output):
                shown = example.output.splitlines(keepends=True)
                printed = done.stdout.splitlines(keepends=True)
                changes = "".join(difflib.ndiff(shown, printed))
                yield f"$ {example.command}\n{changes}exit status {done.returncode}"
                return


def stale_code(text: str) -> Iterator[str]:
    """A guide's Rust must be part of a program in examples/, so that it is compiled and run."""
    programs = [path.read_text() for path in (ROOT / "examples").glob("*.rs")]
    for code in blocks(text, "rust"):
        forms = (code, textwrap.indent(code, "    "))
        if not any(form in program for form in forms for program in programs):
            yield f"no program in examples/ has this code:\n{code}"


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


def broken_links(page: Path) -> Iterator[str]:
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"the link {link} leads nowhere"


def main() -> None:
    build, *pages = (Path(argument).resolve() for argument in sys.argv[1:])
    pages = pages or sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
    commands = failures = 0
    for page in pages:
        text = page.read_text()
        commands += len(examples(text))
        faults = [*broken_links(page), *wrong_output(text, build)]
        if page.parent.name == "guides":
            faults += stale_code(text)
            faults += [] if examples(text) else ["a guide needs a worked example"]
        for fault in faults:
            print(f"{page.relative_to(ROOT)}: {fault}\n", file=sys.stderr)
        failures += len(faults)
    print(f"{len(pages)} pages, {commands} commands, {failures} failures")
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
