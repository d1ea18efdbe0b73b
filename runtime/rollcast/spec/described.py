"""A pydantic model whose JSON schema describes each field with the docstring below it."""

import ast
import inspect
import textwrap
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, GetJsonSchemaHandler


class DescribedModel(BaseModel):
    """It reads its source only for a schema. With `use_attribute_docstrings`, every process would as it starts."""

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        schema = handler(core_schema)
        properties = handler.resolve_ref_schema(schema).get("properties", {})
        for owner in reversed(cls.__mro__[: cls.__mro__.index(DescribedModel)]):
            for name, text in _attribute_docstrings(owner).items():
                if field := cls.model_fields.get(name):
                    properties[field.alias or name]["description"] = text
        return schema


def _attribute_docstrings(owner: type) -> dict[str, str]:
    definition: Any = ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0]
    docstrings = {}
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                docstrings[name] = inspect.cleandoc(text)
    return docstrings
