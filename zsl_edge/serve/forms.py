"""The fields of each endpoint. One model both checks a request and describes it in OpenAPI."""

import difflib
from collections import defaultdict
from typing import Annotated, Any, TypeVar, get_origin

from fastapi import HTTPException
from pydantic import BaseModel, ConfigDict, Field, ValidationError, WithJsonSchema

from zsl_edge.serve import limits
from zsl_edge.serve.body import HOW_TO_UPLOAD, Fields, Upload

_File = Annotated[Upload, WithJsonSchema({"type": "string", "format": "binary"})]
_Text = Annotated[str, Field(max_length=limits.TEXT_CHARACTERS)]

# The options of `classify` that a request cannot give, by the reason.
_NOT_FOR_REQUESTS = {
    "names a file, and the server opens nothing that a client names": (
        "classes examples bundle encoder attributes word_vectors boxes output report sort_into snapshots "
        "keep_snapshots ray"
    ),
    "is chosen when the server starts": "device fast cache no_cache",
    "is for videos, cameras or a detector's file, which the server does not read": (
        "fps events reuse no_reuse duration insecure min_box_confidence"
    ),
}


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


class ClassifyForm(Form):
    """What is left out is as the server was started."""

    label: list[_Text] = Field([], description="A name, or a name, a tab and a description.")
    prompt: list[_Text] = Field([], description="Text around each label, as in `a photo of a {}`.")
    region: list[_Text] = Field([], description="`[NAME=]X,Y,W,H`, in pixels or fractions. Each gives a row.")
    top_k: int | None = Field(None, description="How many of the best labels each row lists.")
    threshold: float | None = Field(None, description="0 to 1. A lower `fit` is unknown.")
    min_confidence: float | None = Field(None, description="0 to 1. So is a lower `score` x `fit`.")
    favour_unseen: float | None = Field(None, description="Added to the log-odds of unseen labels.")
    closed_set: bool | None = Field(None, description="Always pick a label, never unknown.")
    multi_label: bool | None = Field(None, description="Tag every label that is in a picture, with a box.")
    adapt: bool | None = Field(None, description="Also learn from this request's images.")

    def options(self) -> dict[str, object]:
        """The keyword arguments of `Classifier` that it gives."""
        single = self.model_dump(exclude_none=True, exclude={"image", "label", "prompt", "region", "adapt"})
        repeated = {"labels": self.label, "prompts": self.prompt}
        return single | {name: tuple(values) for name, values in repeated.items() if values}


class EmbedForm(Form):
    text: list[_Text] = Field([], description="Texts. No prompt is added.")


Parsed = TypeVar("Parsed", bound=Form)


def parse_form(model: type[Parsed], fields: Fields) -> Parsed:
    given = defaultdict[str, list[str | Upload]](list)
    for spelt, value in fields:
        if (name := spelt.lstrip("-").replace("-", "_")) not in model.model_fields:
            raise HTTPException(422, _why_unknown(name, list(model.model_fields)))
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
    for reason, names in _NOT_FOR_REQUESTS.items():
        if name in names.split():
            return f"`{name}` {reason}. A request takes: {', '.join(known)}."
    near = "".join(f" Did you mean `{match}`?" for match in difflib.get_close_matches(name[:60], known, 1))
    return f"There is no field `{name[:60]}`.{near} A request takes: {', '.join(known)}."
