"""Every setting of a cameras.yaml, for pydantic to check. Its messages, which quote values, are never shown.

A field's description completes the message "this takes ...".
"""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    create_model,
    field_validator,
    model_validator,
)

from zsl_edge.watch import values
from zsl_edge.watch.states import HOLD_SECONDS
from zsl_edge.watch.yaml_file import Key, Scalar, SettingsFile, text_of
from zsl_runtime.core.declarations import Option, declared
from zsl_runtime.core.errors import ZslError
from zsl_runtime.media.region import MAX_REGIONS, Region
from zsl_runtime.pipeline.options import LabelOptions, ModelOptions, Options

NAME_RULE = "name is part of its MQTT topics. It takes 1 to 100 printable characters, and none of / + # : @."
_NAME = re.compile(r"[^/+#:@\s]([^/+#:@]{0,98}[^/+#:@\s])?")
_SOURCE = (
    "an address that starts with rtsp://, rtsps://, http:// or https://, a device such as /dev/video0, "
    "or a video file that exists"
)
_WEBHOOK = "an address such as http://host:8123/path. Give a password with special characters as ${NAME}"
_HOST = "only a name or an IP address. The port and the login go in other keys"
_PREFIX = Field(pattern=r"^[^$+#\p{C}][^+#\p{C}]{0,200}$", description="the start of a topic, without + or #")


def _number(option: Option) -> Any:
    def within_limits(value: float) -> float:
        if option.limits and value not in option.limits:
            raise ValueError
        return value

    return Annotated[option.kind, AfterValidator(within_limits), Field(description=option.takes)]


def _without(characters: str) -> BeforeValidator:
    return BeforeValidator(lambda value: value.strip(characters) if isinstance(value, str) else value)


_Flag = Annotated[bool, Field(description="true or false")]
_Text = Annotated[str | None, Field(description="text")]
_Path = Annotated[Path | None, AfterValidator(values.path), Field(description="a path")]
_ExistingPath = Annotated[Path | None, AfterValidator(values.existing_path), Field(description="a path")]
_Labels = Annotated[list[str] | Path | None, PlainValidator(values.labels)]
_Prefix = Annotated[str, _PREFIX, _without("/")]


class _Section(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        """As in Compose files, keys that start with x- are a home for anchors."""
        fields = cls.model_fields
        required = next(name for name, field in fields.items() if field.is_required())
        if not isinstance(given, dict):
            raise ValueError(f"this takes lines such as `{required}: VALUE`, with a space after each colon.")
        meant: dict[str, object] = {}
        for key in (key for key in given if key not in fields and not key.startswith("x-")):
            close = difflib.get_close_matches(key.lower(), fields, 1)
            hint = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(fields)}."
            key.place.note(f"there is no such setting. {hint}")
            meant |= {required: given[key]} if close == [required] else {}  # so that it is not missing too
        return meant | given

    @field_validator("*", mode="wrap")
    @classmethod
    def _read(cls, value: object, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        """Fills in variables, and turns each mistake into a `ValueError`, after which pydantic goes on."""
        field = cls.model_fields[name := str(info.field_name)]
        takes = field.description
        try:
            if name in ("username", "password"):
                return text_of(value, may_be_empty=True)
            if isinstance(value, Scalar) and value.node.value and value.is_blank:
                hint = "" if field.is_required() else " Leave the line out for none."
                raise ZslError(f"this takes {takes or 'a value'}.{hint}")
            if takes or (isinstance(value, Scalar) and name != "cameras"):
                value = text_of(value, is_address=name in ("source", "webhook")).strip()
            return validate(value)
        except (ZslError, OSError) as error:
            raise ValueError from error
        except ValidationError:
            if not takes:  # a section, whose own settings have the mistakes
                raise
            hint = " Write decimals with a point." if re.fullmatch(r"\d+,\d+", str(value)) else ""
            raise ValueError(f"this takes {takes}.{hint}") from None


def is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and name.isprintable()


def _check_names(given: object, info: ValidationInfo) -> object:
    kind = str(info.field_name).removesuffix("s")
    if not (isinstance(given, dict) and given):
        raise ZslError(f"give each {kind} a line `NAME:`, with its settings indented below it.")
    if len(given) > MAX_REGIONS:
        raise ZslError(f"over the limit of {MAX_REGIONS:,} {kind}s.")
    valid: dict[str, Key] = {}
    for name in given:
        if not is_name(name):
            name.place.note(f"a {kind}'s {NAME_RULE}")
        elif (first := valid.setdefault(name.casefold(), name)) is not name:
            name.place.note(f"this name differs only in case from the one on line {first.place.line}.")
    return {name: given[name] for name in valid.values()}


def _section_of(options: Iterable[Option]) -> Any:
    """A base class with a setting for each option. Lists and other special kinds are left to a subclass."""
    kinds = {bool: _Flag, Path: _ExistingPath}
    fields: dict[str, Any] = {
        one.name: (_number(one) if one.kind in (int, float) else kinds.get(one.kind, _Text), one.default)
        for one in options
    }
    return create_model("Options", __base__=_Section, **fields)


_FOR_VIEWS = [
    one for name, one in declared(Options).items() if one.in_views or name in declared(LabelOptions)
]


class ViewSection(_section_of(_FOR_VIEWS)):  # type: ignore[misc]
    """What a region inherits from its camera."""

    labels: _Labels = None
    classes: _Labels = None  # the command line's word for a file of labels
    prompts: Annotated[list[str] | None, PlainValidator(values.prompts)] = None
    box: Annotated[Region | None, PlainValidator(values.box)] = None
    hold: Annotated[float, Field(ge=0, le=3600, description="seconds, from 0 to 3600")] = HOLD_SECONDS


class RegionSection(ViewSection):
    box: Annotated[Region, PlainValidator(values.box)]


class CameraSection(ViewSection):
    source: Annotated[str, AfterValidator(values.source), Field(description=_SOURCE, repr=False)]
    verify: Annotated[
        bool | Annotated[Path, AfterValidator(values.path)],
        Field(union_mode="left_to_right", description="false, or a file"),
    ] = True
    headers: Annotated[dict[str, str], PlainValidator(values.headers)] = Field({}, repr=False)
    regions: Annotated[dict[str, RegionSection], BeforeValidator(_check_names)] = Field({})


class SnapshotsSection(_Section):
    folder: _Path
    keep: Annotated[_Text, AfterValidator(values.size)] = None


class MqttSection(_Section):
    host: Annotated[str, Field(pattern=f"^({values.HOST})$", description=_HOST), _without("[]")]
    port: Annotated[int | None, Field(ge=1, le=65535, description="a whole number from 1 to 65535")] = None
    username: str = ""
    password: str = Field("", repr=False)
    tls: _Flag = False
    ca: _ExistingPath = None
    certificate: _ExistingPath = None
    key: _ExistingPath = None
    prefix: _Prefix = "zsl-edge"
    pictures: _Flag = True
    discovery: _Flag = True
    discovery_prefix: _Prefix = "homeassistant"


def _folder_alone(value: object) -> object:
    if isinstance(value, str) and value.lower() in ("true", "false", "yes", "no", "on", "off"):
        raise ZslError("this takes a folder, or `folder:` and `keep:` below it.")
    return value if isinstance(value, dict) else {"folder": value}


class TopSection(_section_of(declared(ModelOptions).values())):  # type: ignore[misc]
    cameras: Annotated[dict[str, CameraSection], BeforeValidator(_check_names)]
    output: _Path = None
    taught: _Path = None
    snapshots: Annotated[SnapshotsSection | None, BeforeValidator(_folder_alone)] = None
    mqtt: MqttSection | None = None
    webhook: Annotated[
        str | None, AfterValidator(values.webhook), Field(description=_WEBHOOK, repr=False)
    ] = None
    bundle: Annotated[_Text, AfterValidator(values.bundle)] = None
    encoder: Annotated[_Text, AfterValidator(values.encoder)] = None


def checked_settings(file: SettingsFile) -> TopSection:
    """Raises `SettingsError` with a line for each mistake."""
    try:
        settings: TopSection = TopSection.model_validate(file.content, context=file.folder)
    except ValidationError as error:
        for mistake in error.errors():
            with file.checking(*mistake["loc"]):
                if mistake["type"] == "missing":
                    raise ZslError(f"`{mistake['loc'][-1]}:` is missing.") from None
                raise mistake["ctx"]["error"].__cause__ or ZslError(mistake["ctx"]["error"]) from None
    file.raise_mistakes()
    return settings
