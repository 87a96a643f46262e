"""The repository's config and templates, read as data through the API."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from accuracy_bot.github.client.job import Job
from accuracy_bot.records.config import CONFIG_PATH, Config, parse_config
from accuracy_bot.records.errors import InputError
from accuracy_bot.records.files import decode
from accuracy_bot.report.escape import text

TEMPLATES_FOLDER = ".github/accuracy"
MAX_TEMPLATES = 20
# Room in a size budget for saying that a template is broken.
NOTE_BYTES = 2000


@dataclass(frozen=True)
class ConfigFile:
    content: bytes | None = None
    config: Config | None = None
    error: str | None = None

    @property
    def or_default(self) -> Config:
        return self.config or Config()


def read_config(job: Job, commit: str | None = None) -> ConfigFile:
    """The config at a commit, by default on the default branch."""
    content = None
    try:
        content = job.repository.read(CONFIG_PATH, commit)
        return ConfigFile(content, None if content is None else parse_config(content, CONFIG_PATH))
    except InputError as error:
        return ConfigFile(content, None, str(error))


class Templates:
    """The default branch's templates. A broken one must not hide a report, so ours stand in."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._own: dict[str, str] | None = None
        self._problem: InputError | None = None

    def load(self) -> None:
        """Read them, once. After this, rendering sends no request, so no outage can stop it."""
        if self._own is None:
            try:
                self._own = self._read()
            except InputError as error:
                self._own, self._problem = {}, error

    def render(self, renderer: Callable[[Mapping[str, str]], str]) -> str:
        self.load()
        problem = self._problem
        if problem is None:
            try:
                return renderer(self._own or {})
            except InputError as error:
                problem = error
        note = text(f"The templates in {TEMPLATES_FOLDER} were not used: {str(problem)[:400]}")
        return f"{renderer({})}\n> {note}\n"

    def _read(self) -> dict[str, str]:
        repository = self._job.repository
        names = [name for name in repository.files_in(TEMPLATES_FOLDER) if name.endswith(".j2")]
        if len(names) > MAX_TEMPLATES:
            raise InputError(f"there are more than {MAX_TEMPLATES}. Remove some.")
        paths = {name: f"{TEMPLATES_FOLDER}/{name}" for name in names}
        return {name: decode(repository.read(path) or b"", path) for name, path in paths.items()}
