"""One reader for each model API. Clients, frameworks and importers all use them."""

from runspan.faults import class_name
from runspan.privacy.copying import parse_json
from runspan.wire.replies import read

__all__ = ["class_name", "parse_json", "read"]
