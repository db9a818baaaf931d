"""Where the product's own files are, and how it was started."""

import sys
from importlib.util import find_spec
from pathlib import Path

from runner.support.errors import UserError

ROOT = Path(__file__).resolve().parents[2]
CONF = ROOT / "conf"  # by path, since a user's own `conf` module would win an import
OWN_PACKAGES = ("workloads", "backends")


def program() -> str:
    return "lumibench" if Path(sys.argv[0]).name == "lumibench" else "python -m runner"


def config_flags(folders: list[str]) -> list[str]:
    return [word for folder in folders for word in ("--config-dir", folder)]


def short(path: Path) -> str:
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else str(path)


def refuse_shadows() -> None:
    """Refuse to go on if a module of the user's hides one of lumibench's own packages."""
    for name in OWN_PACKAGES:
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve().parent != ROOT / name:
            raise UserError(
                f"{spec.origin} hides lumibench's own package '{name}'. "
                "Rename it, or start with the `lumibench` command in place of `python -m runner`."
            )
