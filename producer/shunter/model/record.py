"""What every record of the model is made from."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """A frozen value that turns into JSON and back."""

    model_config = ConfigDict(frozen=True, serialize_by_alias=True, validate_by_name=True, defer_build=True)


class StoredRecord(Record):
    """A record that is read from the store. Fields that a later release added are kept, and show in its JSON."""

    model_config = ConfigDict(extra="allow")
