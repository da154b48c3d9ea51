"""The fields of each endpoint. One model both checks a request and describes it in OpenAPI."""

import difflib
import re
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_origin

from fastapi import HTTPException
from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema, create_model

from zsl_edge.serve import limits
from zsl_edge.serve.body import HOW_TO_UPLOAD, Fields, Upload
from zsl_runtime.core.declarations import Option, declared, respelt
from zsl_runtime.pipeline.options import LabelOptions, ModelOptions, Options

_File = Annotated[Upload, WithJsonSchema({"type": "string", "format": "binary"})]
_Text = Annotated[str, Field(max_length=limits.TEXT_CHARACTERS)]

_FOR_REQUESTS = {
    name: option
    for name, option in declared(Options).items()
    if option.in_requests or (name in declared(LabelOptions) and option.kind is not Path)
}
_SPELLINGS = {name: f"`{option.word}`" for name, option in _FOR_REQUESTS.items()}
_NOT_FOR_CLIENTS = re.compile(f"`(zsl-edge|{'|'.join(declared(Options).keys() - _FOR_REQUESTS)})[`= ]")
_ALSO_FILES = ("bundle", "encoder", "output", "report", "sort_into", "keep_snapshots", "ray")


class Form(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    image: list[_File] = Field([], description="Photos, each as a file.")

    @classmethod
    def request_body(cls) -> dict[str, Any]:
        """For OpenAPI. Left to itself, Swagger UI would fill in every option, and join labels with commas."""
        schema = cls.model_json_schema()
        for field in schema["properties"].values():
            if "anyOf" in field:  # a form has no null
                del field["default"]
                field.update(field.pop("anyOf")[0], example="")
        encoding = {name: {"explode": True} for name in cls.model_fields if cls.repeats(name)}
        content = {"schema": schema, "encoding": encoding}
        return {"requestBody": {"required": True, "content": {"multipart/form-data": content}}}

    @classmethod
    def repeats(cls, name: str) -> bool:
        return get_origin(cls.model_fields[name].annotation) is list


def _field(option: Option) -> Any:
    description = option.help + (f" It takes {option.takes}." if option.limits else "")
    if option.kind == list[str]:
        return list[_Text], Field([], description=description)
    return option.kind | None, Field(None, description=description)


ClassifyForm = create_model(
    "ClassifyForm",
    __base__=Form,
    __doc__="What is left out is as the server was started.",
    **{option.word: _field(option) for option in _FOR_REQUESTS.values()},
    preview=_field(
        Option("", kind=bool, help="Put a small upright JPEG in each row's `snapshot`, as a data URI.")
    ),
)


def for_clients(message: str) -> str:
    """In the words of a request, and without the advice that only a command line could follow."""
    cause, *advice = re.split(r"(?<=\.) (?=[A-Z])", message)
    kept = [sentence for sentence in advice if not _NOT_FOR_CLIENTS.search(sentence)]
    instead = ["Only whoever starts the server can change that."] * (kept != advice)
    return respelt(" ".join([cause, *kept, *instead]), _SPELLINGS)


def options_in(form: Form) -> dict[str, Any]:
    """The options that a `ClassifyForm` gives, by their names in Python."""
    values = {name: getattr(form, option.word) for name, option in _FOR_REQUESTS.items()}
    given = {name: value for name, value in values.items() if value not in (None, [])}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}


class EmbedForm(Form):
    text: list[_Text] = Field([], description="Texts. No prompt is added.")


Parsed = TypeVar("Parsed", bound=Form)


def parse_form(model: type[Parsed], fields: Fields) -> Parsed:
    given = defaultdict[str, list[str | Upload]](list)
    for spelt, value in fields:
        if (name := spelt.lstrip("-").replace("-", "_")) not in model.model_fields:
            known = list(model.model_fields)
            raise HTTPException(422, f"{_why_unknown(name, known)} A request takes: {', '.join(known)}.")
        if name == "image" and isinstance(value, str):
            raise HTTPException(422, f"`image` is text, and the server opens no path or URL. {HOW_TO_UPLOAD}")
        if name != "image" and isinstance(value, Upload):
            raise HTTPException(422, f"`{name}` takes text, not a file. Only `image` is a file.")
        given[name].append(value)
    for name, values in given.items():
        if not model.repeats(name) and len(set(values)) > 1:
            raise HTTPException(422, f"`{name}` takes one value, but was given several.")
    try:
        return model.model_validate(
            {name: values if model.repeats(name) else values[0] for name, values in given.items()}
        )
    except ValidationError as error:
        fault = error.errors()[0]
        name, *index = map(str, fault["loc"])
        place = f"`{name}` {int(index[0]) + 1}" if index else f"`{name}`"
        raise HTTPException(422, f"{place}: {fault['msg']}.") from None


def check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise HTTPException(422, f"{count:,} {what} are over the limit of {limit:,} in a request.")


def _why_unknown(name: str, known: list[str]) -> str:
    option = declared(Options).get(name.removeprefix("no_"))
    if name in _ALSO_FILES or (option and option.kind is Path):
        return f"`{name}` names a file, and the server opens nothing that a client names."
    if option and option.name in declared(ModelOptions):
        return f"`{name}` is chosen when the server starts."
    if option and option.name not in _FOR_REQUESTS:
        return f"`{name}` is for videos, cameras or a detector's file, which the server does not read."
    near = "".join(f" Did you mean `{match}`?" for match in difflib.get_close_matches(name[:60], known, 1))
    return f"There is no field `{name[:60]}`.{near}"
