"""The names that a plug-in builds on. They stay importable from here in later versions."""

from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import Ratings
from longtail.dataset.users import Users, pick
from longtail.errors import InputError, LongtailError
from longtail.evaluation.predictions import Predictions
from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import Ranked
from longtail.lake.arrays import read_arrays, write_arrays
from longtail.lake.location import Location
from longtail.models.base import Facts, Model
from longtail.models.blend.examples import Examples
from longtail.models.blend.rankers import Ranker
from longtail.models.neighbors.base import LinkModel
from longtail.models.ordered import OrderedModel
from longtail.outputs.output import Output
from longtail.settings import Section
from longtail.stores.credentials import Server
from longtail.stores.ownership import Owner
from longtail.stores.publication import Publication
from longtail.stores.settings import BaseStoreSettings, FullPath, ServerSettings, VariableName
from longtail.stores.slices import Slice, share_out
from longtail.stores.store import Store

__all__ = [
    "BaseStoreSettings",
    "Cluster",
    "Examples",
    "Facts",
    "FullPath",
    "InputError",
    "LinkModel",
    "Location",
    "LongtailError",
    "Model",
    "OrderedModel",
    "Output",
    "Owner",
    "Predictions",
    "Publication",
    "Ranked",
    "Ranker",
    "Ratings",
    "Rows",
    "Section",
    "Server",
    "ServerSettings",
    "Slice",
    "Store",
    "Users",
    "VariableName",
    "pick",
    "read_arrays",
    "share_out",
    "write_arrays",
]
