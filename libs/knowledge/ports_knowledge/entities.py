"""The shapes of entities and relations."""

from typing import Annotated
from uuid import UUID

from pydantic import AfterValidator, Field, StringConstraints

from ports_common.base.shapes import InputShape, Shape
from ports_common.base.text import JsonObject, dump_json
from ports_knowledge.fields import KnowledgePath, Label
from ports_knowledge.words import fold, words_of

MAX_ATTRIBUTES_CHARACTERS = 16_000
MAX_KEY_CHARACTERS = 300


def key_of(text: str) -> str:
    """The form in which names and types are compared."""
    return fold(text)[:MAX_KEY_CHARACTERS]


def relation_key_of(relation_type: str) -> str:
    """`reports to`, `reports-to` and `REPORTS_TO` are one type."""
    return key_of(relation_type.replace("_", " ").replace("-", " "))


def _small(attributes: JsonObject) -> JsonObject:
    if len(dump_json(attributes)) > MAX_ATTRIBUTES_CHARACTERS:
        raise ValueError(f"at most {MAX_ATTRIBUTES_CHARACTERS:,} characters of JSON")
    return attributes


TypeName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=64)]
EntityName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_KEY_CHARACTERS)]
Attributes = Annotated[JsonObject, AfterValidator(_small)]


class EntityInput(InputShape):
    """Replaces the entity of this type with the same `externalId` or, if there is none, the same name."""

    type: TypeName
    name: EntityName
    external_id: EntityName | None = None
    """Your own id for it. With one, an entity can be renamed, and two can share a name."""
    aliases: tuple[EntityName, ...] = Field(default=(), max_length=50)
    description: str | None = Field(default=None, max_length=4000)
    attributes: Attributes = Field(default_factory=dict)
    path: KnowledgePath = ""
    """An agent with a `kbScope` reaches the entity only if this starts with one of its prefixes."""
    authority: Label | None = None
    lifecycle: Label | None = None

    @property
    def identity(self) -> tuple[str, str]:
        return key_of(self.type), f"id:{self.external_id}" if self.external_id else f"name:{key_of(self.name)}"


class RelationInput(InputShape):
    """Replaces the relation of this type between the same two entities."""

    from_: EntityName = Field(alias="from")
    """An entity's id, external id, name or alias."""
    type: TypeName
    to: EntityName
    from_type: TypeName | None = None
    """Needed only when entities of several types have that name."""
    to_type: TypeName | None = None
    attributes: Attributes = Field(default_factory=dict)


class EntitySummary(Shape):
    id: UUID
    type: str
    name: str
    authority: str | None
    lifecycle: str | None


class Entity(EntitySummary):
    external_id: str | None
    aliases: list[str]
    description: str | None
    attributes: JsonObject
    path: str

    @property
    def phrases(self) -> list[str]:
        """The runs of folded words that count as a mention of it."""
        spoken = (" ".join(words_of(name)) for name in (self.name, *self.aliases))
        return list(dict.fromkeys(filter(None, spoken)))

    def summary(self) -> EntitySummary:
        return EntitySummary.model_validate(self.model_dump())


class Relation(Shape):
    id: UUID
    from_id: UUID
    from_: str = Field(alias="from")
    type: str
    to_id: UUID
    to: str
    attributes: JsonObject
