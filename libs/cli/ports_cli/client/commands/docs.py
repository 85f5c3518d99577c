"""`ports docs`"""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NoReturn
from uuid import UUID

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from ports_cli.client.connection import connect
from ports_cli.client.uploading import Upload, Uploader
from ports_cli.errors import CommandError
from ports_cli.options import AsJson, Limit, new_app
from ports_cli.output.safe_text import one_line
from ports_cli.output.terminal import console, counted, first, note, print_items, print_json, say, styled
from ports_client import Document, Ports
from ports_common.base.paging import MAX_PAGE_SIZE
from ports_common.base.text import clean_text
from ports_knowledge.parsing.isolated import FORMAT_BY_SUFFIX

app = new_app("Add, sync, list and remove the workspace's documents.")

# Hidden files, and the lock files that Word and the folders that npm leave beside real documents.
IGNORED_PREFIXES = (".", "~$", "node_modules")

Prefix = Annotated[str, typer.Option(help="A folder to put before each document's path, such as handbook.")]
Authority = Annotated[str | None, typer.Option(help="How far to trust them, such as official.")]
Lifecycle = Annotated[str | None, typer.Option(help="Whether they are in force, such as draft.")]


@app.command()
def add(
    sources: Annotated[list[Path], typer.Argument(metavar="FOLDER_OR_FILE", exists=True)],
    prefix: Prefix = "",
    authority: Authority = None,
    lifecycle: Lifecycle = None,
    as_json: AsJson = False,
) -> None:
    """Add Markdown, text, HTML, PDF, Word, Excel and PowerPoint files. A document's path is the file's, in its folder.

    Unchanged files are skipped, and a changed one becomes a new revision. A file that is refused is reported, the
    others are still added, and the exit code is 1.
    """
    _upload(sources, prefix, authority, lifecycle, as_json, prune=False)


@app.command()
def sync(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", exists=True, file_okay=False)],
    prefix: Prefix,
    prune: Annotated[bool, typer.Option("--prune", help="Delete the prefix's documents whose files are gone.")] = False,
    authority: Authority = None,
    lifecycle: Lifecycle = None,
    as_json: AsJson = False,
) -> None:
    """Make the documents under a prefix match a folder: upload what changed and, with --prune, delete what is gone.

    Private documents are never touched. Nothing is deleted if the folder holds no document or cannot be read.
    """
    if prune and not prefix.strip("/ "):
        raise CommandError("--prune needs a --prefix that names a folder, or it would reach every document")
    _upload([folder], prefix, authority, lifecycle, as_json, prune=prune)


def _upload(
    sources: list[Path], prefix: str, authority: str | None, lifecycle: str | None, as_json: bool, *, prune: bool
) -> None:
    prefix = _document_path(prefix.rstrip("/") + "/") if prefix else ""
    files, other_kinds = _choose_files(sources, prefix)

    def is_gone(path: str) -> bool:
        # What the walk leaves out, such as a hidden file or a linked folder, is not gone.
        return path not in files and not os.path.lexists(sources[0] / path.removeprefix(prefix))

    uploads = []
    with connect() as ports, _progress() as progress:
        uploader = Uploader(ports, prefix, authority=authority, lifecycle=lifecycle)
        for path, file in progress.track(files.items()):
            uploads.append(upload := uploader.upload(path, file))
            if upload.outcome != "unchanged" and not as_json:
                _report(progress, upload)
        # A file that failed may be the new name of one that is gone.
        failed = any(upload.outcome == "failed" for upload in uploads)
        for upload in uploader.prune(is_gone) if prune and not failed else ():
            uploads.append(upload)
            if not as_json:
                _report(progress, upload)
    if as_json:
        print_json({"items": uploads, "skipped": other_kinds})
    else:
        counts = Counter[str](upload.outcome for upload in uploads)
        shown = ("added", "updated", "unchanged", *["removed"] * prune, "failed")
        say(", ".join(f"{counts[outcome]:,} {outcome}" for outcome in shown))
        if other_kinds:
            kinds = ", ".join(sorted({Path(path).suffix.lower() or "no extension" for path in other_kinds}))
            note(f"Skipped {counted(len(other_kinds), 'file')} of other kinds: {one_line(kinds, 200)}")
    if prune and failed:
        note("Nothing was pruned, because a file failed.")
    raise typer.Exit(1 if failed else 0)


@app.command("list")
def list_documents(
    prefix: Annotated[str | None, typer.Argument(help="Only paths that start with this.")] = None,
    limit: Limit = 1000,
    as_json: AsJson = False,
) -> None:
    """List documents, in order of path."""
    with connect() as ports:
        found = first(ports.list_documents(path_prefix=prefix, page_size=MAX_PAGE_SIZE), limit)
    rows = ((d.path, d.title, d.revision, d.updated_at) for d in found)
    empty = "There are none. Try `ports docs add FOLDER`."
    print_items(found, as_json, ("path", "title", "revision", "updated"), rows, empty=empty)


@app.command("rm")
def remove(
    names: Annotated[list[str], typer.Argument(metavar="PATH_OR_ID")],
    recursive: Annotated[
        bool, typer.Option("--recursive", "-r", help="Remove all documents in these folders.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Delete documents with all their revisions. Nothing is deleted unless every name is found."""
    with connect() as ports:
        documents = {document.id: document for name in names for document in _named(ports, name, recursive)}
        for document in documents.values():
            ports.delete_document(document.id)
            if not as_json:
                say(f"removed  {one_line(document.path)}")
    if as_json:
        print_json({"items": list(documents.values())})


def _named(ports: Ports, name: str, recursive: bool) -> list[Document]:
    folder = name.rstrip("/") + "/"
    near = ports.list_documents(path_prefix=name, page_size=MAX_PAGE_SIZE)
    if found := [each for each in near if each.path == name or (recursive and each.path.startswith(folder))]:
        return found
    try:
        return [ports.get_document(UUID(name))]
    except ValueError:
        raise CommandError(f"there is no document {name}" + ("" if recursive else "; for a folder, add -r")) from None


def _choose_files(sources: list[Path], prefix: str) -> tuple[dict[str, Path], list[str]]:
    """The files to upload by document path, and the paths of those in folders that are not documents."""
    files: dict[str, Path] = {}
    other_kinds = []
    for source in sources:
        in_folder = source.is_dir()
        for file in _walk(source) if in_folder else [source]:
            name = file.relative_to(source).as_posix() if in_folder else file.name
            path = _document_path(prefix + name)
            if in_folder and file.suffix.lower() not in FORMAT_BY_SUFFIX:
                other_kinds.append(path)
            elif files.setdefault(path, file) != file:
                raise CommandError(f"{files[path]} and {file} would both be {path}; add each with its own --prefix")
    if not files:
        raise CommandError(f"found no file that ends in {', '.join(FORMAT_BY_SUFFIX)}")
    return files, other_kinds


def _document_path(name: str) -> str:
    return unicodedata.normalize("NFC", clean_text(name)).strip()


def _walk(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> NoReturn:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith(IGNORED_PREFIXES))
        files = (Path(parent, name) for name in sorted(names) if not name.startswith(IGNORED_PREFIXES))
        yield from (file for file in files if not file.is_fifo())


def _progress() -> Progress:
    screen = console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    return Progress(*columns, console=screen, transient=True, disable=not screen.is_interactive, redirect_stdout=False)


def _report(progress: Progress, upload: Upload) -> None:
    cause = f": {one_line(remark)}" if (remark := upload.error or " ".join(upload.warnings)) else ""
    line = styled((f"{upload.outcome:<7} ", "red" if upload.error else "green"), one_line(upload.path), cause)
    progress.console.print(line, soft_wrap=True)
