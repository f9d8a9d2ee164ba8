"""Reads task.data and task.eval_data: a file, a folder or a hub id, and one split of it."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import UserError, brief
from .arrow_values import rows_of, size_of
from .files import SUFFIXES, format_of, read_file
from .mix import Mix, Part
from .table import Table, check_size

# A data set's card that sets one of these options says how its files must be read.
READING_OPTIONS = ("field", "column_names", "names", "delimiter", "skiprows")


def read_tables(task: dict[str, Any], known_fingerprint: str = "") -> list[Table]:
    """Returns the training rows, then any held-out rows.

    `known_fingerprint` is the hash of the training rows that a resumed trial has stored.
    """
    table = read_data(task, "data", "data_split")
    if (
        known_fingerprint
        and not isinstance(table, Mix)
        and table.fingerprint() != known_fingerprint
    ):
        table = as_first_read(task, known_fingerprint) or table
    return [table, *([read_data(task, "eval_data", "eval_split")] if task["eval_data"] else [])]


def read_data(task: dict[str, Any], key: str, split_key: str) -> Table:
    if not isinstance(task[key], list):
        return Source(task, key, split_key).read()
    keys = {"path": key, "split": split_key, "config": "data_config"}
    parts = []
    for entry in task[key]:
        own = task | {keys.get(name, name): value for name, value in entry.items()}
        table = Source(own, key, split_key).read()
        parts.append(Part(table, own, entry["name"], entry.get("weight")))
    return Mix(f"task.{key}", parts, task)


def as_first_read(task: dict[str, Any], fingerprint: str) -> Table | None:
    """Returns all rows of a source without named splits, if a resumed trial was trained on them.

    A trial's stored `fingerprint` may be the hash of the whole source, with no split taken and with
    Arrow's JSON columns left as text. Such a trial counts its position over all those rows, so it
    continues with all of them, decoded. Returns None if the fingerprint is not that hash.
    """
    source = Source(task, "data", "data_split")
    if not source.is_unsplit():
        return None
    if dataclasses.replace(source, decodes_json=False).read_unsplit().fingerprint() != fingerprint:
        return None
    table = source.read_unsplit()
    table.stored_fingerprint = fingerprint
    return table


@dataclasses.dataclass
class Source:
    """The data that one config key names, with the key that selects its split."""

    task: dict[str, Any]
    key: str
    split_key: str
    decodes_json: bool = True

    @property
    def name(self) -> str:
        return str(self.task[self.key])

    @property
    def split(self) -> str:
        return str(self.task[self.split_key])

    def is_unsplit(self) -> bool:
        """Returns whether the source is one file or one saved Dataset, without named splits."""
        return Path(self.name).is_file() or Path(self.name, "state.json").exists()

    def read(self) -> Table:
        path = Path(self.name)
        if self.is_unsplit():
            table = self.take_split(self.read_unsplit())
        elif path.is_dir() or not (path.is_absolute() or format_of(path) in SUFFIXES):
            table = self.read_data_set()
        else:
            raise UserError(
                f"task.{self.key}: there is no file {path}. A relative path starts at the config's"
                " folder, or at the current one in an override"
            )
        if not table.rows:
            in_split = f" in {self.split} (task.{self.split_key})" if "[" in self.split else ""
            raise UserError(f"{path} has no rows{in_split}")
        prompts = self.task["prompt_field"]
        # An agent writes its own prompts, and a conversation to train on holds its own.
        has_conversations = self.task.get("has_examples") and "messages" in table.columns
        is_optional = (self.task.get("agent") or has_conversations) and prompts == "prompt"
        if prompts not in table.columns and not is_optional:
            raise UserError(
                f"{table.place(0)} has no column {prompts!r}, nor has any other."
                f" {table.columns_found()}. task.prompt_field names the one with the prompts"
                + (". SFT also takes a column 'messages'" if self.task.get("has_examples") else "")
            )
        return table

    def read_unsplit(self) -> Table:
        if Path(self.name).is_file():
            field = self.task["prompt_field"]
            return read_file(Path(self.name), field, decodes_json=self.decodes_json)
        with self.using_datasets() as datasets:
            return self.table_of(datasets.load_from_disk(self.name))

    def take_split(self, whole: Table) -> Table:
        """Takes the split from a source without named splits, whose rows `datasets` calls "train".

        Held-out data also answers to "test", the default of task.eval_split.
        """
        is_held_out = (self.name, self.split) == (self.task["eval_data"], self.task["eval_split"])
        names = ["train", "test"] if is_held_out else ["train"]
        if self.split in [*names, "all"]:
            return whole
        try:
            return self.joined(self.slices(dict.fromkeys(names, whole)))
        except UserError:
            whole.warnings.append(
                f"task.{self.split_key}: {self.name} has no split {self.split!r:.60}. Its rows are"
                " all 'train', of which 'train[:100]' or 'train[90%:]' is a part"
            )
            return whole

    def read_data_set(self) -> Table:
        with self.using_datasets() as datasets:
            if Path(self.name, "dataset_dict.json").exists():
                saved = datasets.load_from_disk(self.name)
                parts = self.ranges({name: len(split) for name, split in saved.items()})
                chosen = [saved[name].select(rows) for name, rows in parts]
                return self.table_of(datasets.concatenate_datasets(chosen))
            config = self.task["data_config"]
            if not (files := Path(self.name).is_dir() and self.plain_files(datasets)):
                return self.table_of(datasets.load_dataset(self.name, config, split=self.split))
            # Only the splits' names are needed here, so any length will do.
            wanted = {name for name, _ in self.ranges(dict.fromkeys(files, 1000))}
        splits = {name: self.read_files(files[name]) for name in wanted}
        return self.joined(self.slices(splits))

    def plain_files(self, datasets: Any) -> dict[str, list[Path]]:
        """Returns a folder's files by split, if Sluice's own readers can read each of them.

        `datasets` would turn "007" into 7, "NA" into None, and a date into a datetime.
        """
        builder = datasets.load_dataset_builder(self.name, self.task["data_config"])
        config = builder.config
        files = {str(name): list(map(Path, paths)) for name, paths in config.data_files.items()}
        is_plain = all(format_of(path) in SUFFIXES for each in files.values() for path in each)
        has_options = any(getattr(config, option, None) for option in READING_OPTIONS)
        return (
            files if is_plain and not has_options and getattr(config, "sep", ",") in ",\t" else {}
        )

    def read_files(self, paths: list[Path]) -> Table:
        check_size(self.name, size=sum(path.stat().st_size for path in paths))
        tables: list[Table] = []
        for path in paths:
            tables.append(read_file(path, self.task["prompt_field"]))
            check_size(self.name, rows=sum(len(table.rows) for table in tables))
        return self.joined(tables)

    def ranges(self, lengths: dict[str, int]) -> list[tuple[str, range]]:
        """Returns the rows that a spec such as "train[:10%]+test" takes from each named split."""
        split = "+".join(lengths) if self.split == "all" else self.split
        with self.using_datasets() as datasets:
            parts = datasets.ReadInstruction.from_spec(split).to_absolute(lengths)
        return [(part.splitname, range(part.from_, part.to)) for part in parts]

    def slices(self, splits: dict[str, Table]) -> list[Table]:
        ranges = self.ranges({name: len(table.rows) for name, table in splits.items()})
        return [splits[name].part(rows) for name, rows in ranges]

    def joined(self, tables: list[Table]) -> Table:
        if len(tables) == 1:
            return tables[0]
        is_one_file = len({table.source for table in tables}) == 1
        result = Table(tables[0].source if is_one_file else self.name, [], [])
        for table in tables:
            result.rows += table.rows
            result.lines += table.lines if is_one_file else [None] * len(table.rows)
            result.aliases |= table.aliases
            result.arrow_types |= table.arrow_types
            result.warnings += table.warnings
        check_size(self.name, rows=len(result.rows))
        return result

    def table_of(self, dataset: Any) -> Table:
        check_size(self.name, rows=dataset.num_rows)
        held = dataset.with_format("arrow")[:]
        check_size(self.name, size=sum(map(size_of, held.to_batches(1024))))
        rows = rows_of(held) if self.decodes_json else dataset.to_list()
        types = {column.name: column.type for column in held.schema}
        return Table(self.name, rows, [None] * len(rows), arrow_types=types)

    @contextlib.contextmanager
    def using_datasets(self) -> Iterator[Any]:
        import datasets  # This import is slow, and only some runs need it.

        if not sys.stderr.isatty():
            datasets.disable_progress_bars()
        try:
            yield datasets
        except UserError:
            raise
        except Exception as error:
            raise UserError(
                f"task.{self.key}: cannot load {self.name} as a data set (see task.data_config and"
                f" task.{self.split_key}): {brief(error)}"
            ) from None
