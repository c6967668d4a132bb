"""The `data` section of a spec."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from raydg.errors import suggest
from raydg.spec.fields import AnyCase, Auto, Count, Name, OneOrMore, Section, Whole
from raydg.spec.limits import MAX_IMAGE_SIZE

Resize = Literal["squash", "crop"]
COLUMN_ROLES = ("path", "domain", "label", "split")
# These keys reach a run only through the decoded images, which have a fingerprint of their own.
IN_DATA_FINGERPRINT = frozenset(
    {"root", "name", "one_domain", "columns", "unlabelled", "max_per_class", "unreadable"}
    | {"image_size", "resize", "keep_truncated", "bit_depth"}
)


class DataSpec(Section):
    """`data`: which images, at what size, and how they are split."""

    root: Name
    """A folder, a manifest, a Parquet file, `hf://OWNER/NAME` or `demo://digits`."""
    name: Name | None = None
    """The `dataset` column of the results; by default the root's name."""
    image_size: Annotated[Whole, Field(ge=16, le=MAX_IMAGE_SIZE)] = 224
    """The side of the square that each image is resized to, from 16 up."""
    resize: Annotated[Resize, AnyCase] = "squash"
    """`squash` the whole image into that square, or `crop`: the short side to size, then the
    centre."""
    max_per_class: Count | None = None
    """Keep a seeded sample of this many images per domain, class and split. It caps the target
    too."""
    split: Annotated[Literal["official", "domainbed"], AnyCase] = "official"
    """`official`: the data's own split, or else one seeded split for all runs. `domainbed`: a
    random split for each seed."""
    val_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.1
    """The share for validation, where raydg makes the split."""
    split_seed: Annotated[Whole, Field(ge=0)] = 0
    """The seed of the split that raydg makes, and of the sample of `max_per_class`."""
    unreadable: Annotated[Literal["stop", "skip"], AnyCase] = "stop"
    """`stop` at an unreadable image, or `skip` it and record that."""
    keep_truncated: bool = False
    """Read what there is of a JPEG that lacks its end."""
    bit_depth: Annotated[Annotated[Whole, Field(ge=1, le=32)] | None, Auto] = None
    """The bits in use in integer images: 12 makes 4,095 white."""
    one_domain: bool = False
    """The root is a single domain: a folder of class folders, with any split folders above them."""
    columns: dict[str, Name] | None = None
    """A manifest's or Parquet file's headings for `path`, `domain`, `label` and `split`, as in
    `{domain: hospital}`."""
    unlabelled: Annotated[list[Name] | None, OneOrMore] = None
    """The labels that mean that an image has none, so that it is left out. By default `-1`, `n/a`,
    `no_label` and the like; `[]` makes each of those a class."""

    def __hash__(self) -> int:
        """Caches are keyed by this section, and pydantic's own hash fails on `columns`."""
        return hash(self.model_dump_json(exclude={"columns"}))

    @field_validator("root", mode="before")
    @classmethod
    def _storable(cls, root: Any) -> Any:
        if any("\ud800" <= letter <= "\udfff" for letter in str(root)):
            raise ValueError(f"{str(root)!r} is not UTF-8. Rename it, or name a link to it")
        return root

    @field_validator("columns")
    @classmethod
    def _known_roles(cls, columns: dict[str, str] | None) -> dict[str, str] | None:
        for role in columns or ():
            if role not in COLUMN_ROLES:
                raise ValueError(f"unknown key {role!r}. {suggest(role, COLUMN_ROLES)}".rstrip("."))
        return columns
