"""A registry's Protobuf schemas to descriptors.

A schema comes as a serialized descriptor in base64, or as .proto text, which protoc compiles. The
files of Google and Confluent that it imports are in no registry, and are supplied here.
"""

import base64
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from google.protobuf import text_format
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from stream_app.errors import UserError
from stream_app.formats.limits import Reason, Unusable
from stream_app.formats.typed.schema import Document, cause

_OWN_NAME = "livecurve-record.proto"  # for the schema that a record names, which has no other
_GOOGLES = re.compile(r"google/(protobuf|type)/[a-z_]+\.proto")
_IMPORT = re.compile(r"""import\s+(?:\w+\s+)?["']([^"']+)""")
_RELATIVE_PATH = re.compile(r"(\w[\w.@+ -]{0,200}/){0,15}\w[\w.@+ -]{0,200}", re.ASCII)
_REFUSED = 65  # an exit status that Python and the system do not give
_PROTOC = (
    f"import sys; from grpc_tools.protoc import main; sys.exit({_REFUSED} if main(sys.argv) else 0)"
)
_PROTOC_SECONDS = 60
_NOISE = re.compile(r"warning:|^[WI]\d{4} ", re.IGNORECASE)  # among protoc's complaints
_OPTION = 'extension {{name: "{}_meta" number: 1088 type_name: "Meta" extendee: "{}"}}'
_CONFLUENTS = {
    "confluent/type/decimal.proto": """package: "confluent.type" message_type {name: "Decimal"
        field {name: "value" number: 1 type: TYPE_BYTES}
        field {name: "precision" number: 2 type: TYPE_UINT32}
        field {name: "scale" number: 3 type: TYPE_INT32}}""",
    "confluent/type/variant.proto": """package: "confluent.type" message_type {name: "Variant"
        field {name: "metadata" number: 1 type: TYPE_BYTES}
        field {name: "value" number: 2 type: TYPE_BYTES}}""",
    "confluent/meta.proto": """package: "confluent" dependency: "google/protobuf/descriptor.proto"
        message_type {name: "Meta"
            field {name: "doc" number: 1 type: TYPE_STRING}
            field {name: "params" number: 2 label: LABEL_REPEATED type_name: "Parameter"}
            field {name: "tags" number: 3 label: LABEL_REPEATED type: TYPE_STRING}
            field {name: "rules" number: 4 label: LABEL_REPEATED type_name: "Rule"}}
        message_type {name: "Parameter"
            field {name: "key" number: 1 type: TYPE_STRING}
            field {name: "value" number: 2 type: TYPE_STRING}}
        message_type {name: "Rule"
            field {name: "name" number: 1 type: TYPE_STRING}
            field {name: "doc" number: 2 type: TYPE_STRING}
            field {name: "expr" number: 3 type: TYPE_STRING}
            field {name: "sql" number: 4 type: TYPE_STRING}}"""
    + "".join(
        _OPTION.format(name, f".google.protobuf.{name.title().replace('_', '')}Options")
        for name in ("file", "message", "field", "enum", "enum_value")
    ),
}


def describe(documents: Sequence[Document]) -> tuple[FileDescriptor, FileDescriptorProto]:
    """The last document's file, ready for use and as it was declared. Raises Unusable."""
    files: dict[str, FileDescriptorProto] = {}
    texts = {}
    for name, text in [*documents[:-1], (_OWN_NAME, documents[-1].text)]:
        try:
            files[name] = FileDescriptorProto.FromString(base64.b64decode(text, validate=True))
            files[name].name = name
        except (ValueError, DecodeError):
            texts[name] = text
    imported = [name for file in files.values() for name in file.dependency]
    imported += [name for text in texts.values() for name in _IMPORT.findall(text)]
    while imported:
        name = imported.pop()
        if name not in files and name not in texts and (file := _well_known(name)):
            files[name] = file
            imported += file.dependency
    if texts:
        files = {file.name: file for file in _compile(texts, files)} | files
    pool = DescriptorPool()
    try:
        _add(pool, files, _OWN_NAME, set())
    except (TypeError, RecursionError) as error:
        raise _unusable(cause(error)) from None
    return pool.FindFileByName(_OWN_NAME), files[_OWN_NAME]


def _well_known(name: str) -> FileDescriptorProto | None:
    if name in _CONFLUENTS:
        declared = FileDescriptorProto(name=name, syntax="proto3")
        return text_format.Merge(_CONFLUENTS[name], declared)
    if not _GOOGLES.fullmatch(name):
        return None
    module = name.removesuffix(".proto").replace("/", ".") + "_pb2"
    try:
        return FileDescriptorProto.FromString(import_module(module).DESCRIPTOR.serialized_pb)
    except ModuleNotFoundError as error:
        if error.name != module:  # the package is missing, which is no fault of the schema
            raise
        return None


def _add(
    pool: DescriptorPool, files: dict[str, FileDescriptorProto], name: str, seen: set[str]
) -> None:
    if name not in files:
        raise _unusable(f'it imports "{name:.100}", and has no reference of that name')
    if name not in seen:
        seen.add(name)
        for imported in files[name].dependency:
            _add(pool, files, imported, seen)
        pool.Add(files[name])


def _compile(
    texts: dict[str, str], compiled: dict[str, FileDescriptorProto]
) -> Sequence[FileDescriptorProto]:
    """In a process of its own, because protoc writes its complaints straight to stderr."""
    import_module("grpc_tools")  # so that its absence is reported as that of the extra
    for name in texts:
        if not _RELATIVE_PATH.fullmatch(name) or any(n.startswith(f"{name}/") for n in texts):
            raise _unusable(f'the name of its reference "{name:.100}" is no relative path')
    try:
        with tempfile.TemporaryDirectory(prefix="livecurve-") as folder:
            for name, text in texts.items():
                path = Path(folder, "text", name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(text.encode(errors="replace"))
            known = FileDescriptorSet(file=compiled.values())
            Path(folder, "known").write_bytes(known.SerializeToString())
            flags = ["-Itext", "--descriptor_set_in=known", "--descriptor_set_out=/dev/stdout"]
            command = [sys.executable, "-P", "-c", _PROTOC, *flags, *texts]
            done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_PROTOC_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UserError(
            f"Cannot run protoc on a schema ({cause(error)}). It needs a writable TMPDIR."
        ) from None
    lines = done.stderr.decode(errors="replace").splitlines()
    complaint = " ".join(line for line in lines if not _NOISE.search(line))
    if done.returncode == _REFUSED:
        raise _unusable(complaint[:300])
    if done.returncode:
        raise UserError(
            f"protoc ended with status {done.returncode} ({complaint[-300:]}). Install the"
            " [protobuf] extra again."
        )
    return FileDescriptorSet.FromString(done.stdout).file


def _unusable(why: str) -> Unusable:
    return Unusable(Reason.INVALID_PROTOBUF, f"is not usable Protobuf: {why}")
