"""In Redis each version is one hash, and a field of `PREFIX:current` points at the live one.

One key per version is dropped in a single step, and can never be evicted in part. `PREFIX:current` also
records every version's key, so nothing is ever found, or deleted, by a pattern.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import pyarrow as pa
import redis
from redis.typing import EncodableT

from longtail.compute.cluster import Cluster
from longtail.errors import InputError
from longtail.outputs.output import RECOMMENDATIONS, SIMILAR_ITEMS, Output
from longtail.stores import text
from longtail.stores.credentials import Server
from longtail.stores.joining import TextPart, join
from longtail.stores.ownership import Owner
from longtail.stores.publication import Publication
from longtail.stores.settings import RedisSettings
from longtail.stores.slices import Slice, list_starts, share_out
from longtail.stores.store import Store

# The fields of every other output start with its name.
_SHORT_NAMES = {RECOMMENDATIONS.name: "user", SIMILAR_ITEMS.name: "item"}
# A batch is one command, and readers wait while Redis runs it.
_BATCH_ROWS = 16_384

# In each script KEYS[1] is `PREFIX:current`, and KEYS[2] the version being published.
_SWEEP = """
local function sweep()
    local kept = redis.call('HMGET', KEYS[1], 'version', 'pending')
    for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
        local key = string.match(field, '^owns:(.*)')
        if key and key ~= kept[1] and key ~= kept[2] then
            redis.call('UNLINK', key)
            redis.call('HDEL', KEYS[1], field)
        end
    end
end
"""
_BEGIN = f"""{_SWEEP}
local kind = redis.call('TYPE', KEYS[1]).ok
if kind ~= 'none' and (kind ~= 'hash' or redis.call('HGET', KEYS[1], 'written_by') ~= 'longtail') then
    return 0
end
-- Removals come first: a server that leftovers have filled refuses a script that starts by adding.
redis.call('HDEL', KEYS[1], 'pending')
sweep()
redis.call('HSET', KEYS[1], 'written_by', 'longtail', 'pending', KEYS[2], 'owns:' .. KEYS[2], 1)
return 1
"""
_SWITCH = """
local pointer = redis.call('HMGET', KEYS[1], 'pending', 'version')
if not pointer[1] and not pointer[2] then return 'incomplete' end
if pointer[1] ~= KEYS[2] then return 'overtaken' end
if redis.call('HLEN', KEYS[2]) ~= tonumber(ARGV[2]) then return 'incomplete' end
redis.call('HSET', KEYS[2], 'run', ARGV[1])
redis.call('HSET', KEYS[1], 'version', KEYS[2], 'owned_by', ARGV[3])
return 'switched'
"""
_END = f"""{_SWEEP}
if redis.call('HGET', KEYS[1], 'pending') == KEYS[2] then redis.call('HDEL', KEYS[1], 'pending') end
sweep()
"""
_LIVE_RUN = """
local version = redis.call('TYPE', KEYS[1]).ok == 'hash' and redis.call('HGET', KEYS[1], 'version')
return version and redis.call('HGET', version, 'run')
"""
_OWNER = "return redis.call('TYPE', KEYS[1]).ok == 'hash' and redis.call('HGET', KEYS[1], 'owned_by')"
_REFUSALS = {
    "overtaken": "a later publish took over, so this one was dropped",
    "incomplete": "the server does not hold every list that was sent (did it evict or restart?), "
    "so nothing was switched; publish again",
}


class RedisStore(Store):
    Settings = RedisSettings

    def __init__(self, name: str, settings: RedisSettings) -> None:
        self._settings = settings
        self._pointer = f"{settings.prefix}:current"
        self._server = Server.from_environment(name, settings)
        try:
            self._client().connection_pool.make_connection()
        except (redis.RedisError, TypeError, ValueError):
            raise self._server.malformed("redis") from None

    @property
    def address(self) -> str:
        parts = self._client().connection_pool.connection_kwargs
        server = parts.get("path") or f"{parts.get('host', 'localhost')}:{parts.get('port', 6379)}"
        return f"redis://{server}/{parts.get('db', 0)}, prefix {self._settings.prefix}"

    def live_run(self) -> str | None:
        with self._connect() as client:
            return client.eval(_LIVE_RUN, 1, self._pointer) or None

    def owner(self) -> Owner | None:
        with self._connect() as client:
            return Owner.from_json(client.eval(_OWNER, 1, self._pointer))

    def publish(self, cluster: Cluster, publication: Publication) -> None:
        if not self._settings.allow_eviction:
            self._refuse_eviction()
        self._replace(cluster, publication)

    def forget(self, cluster: Cluster, publication: Publication) -> None:
        """Publish whatever the eviction policy is, which is no reason to keep an erased user's list."""
        self._replace(cluster, publication)

    def _replace(self, cluster: Cluster, publication: Publication) -> None:
        publication.refuse_names(self._server.store, ["run", *_SHORT_NAMES.values()])
        version = f"{self._settings.prefix}:version:{uuid.uuid4().hex}"
        keys = (2, self._pointer, version)
        shares = share_out(publication, min(cluster.slots, self._settings.writers))
        with self._connect() as client:
            if not client.eval(_BEGIN, *keys):
                raise InputError(
                    f"store {self._server.store}: the key {self._pointer} exists and longtail did not "
                    "create it; choose another prefix"
                )
            try:
                label = f"publishing to {self._server.store}"
                lists = sum(cluster.map(label, partial(self._load_share, version), shares))
                outcome = client.eval(_SWITCH, *keys, publication.run, lists, publication.owner.to_json())
                if outcome in _REFUSALS:
                    raise self._server.failure(_REFUSALS[outcome])
            except Exception:
                with suppress(redis.RedisError):
                    client.eval(_END, *keys)
                raise
            client.eval(_END, *keys)

    def _refuse_eviction(self) -> None:
        """Raise unless the server is known to spare keys without an expiry."""
        memory = {}
        # Hosted servers often disable CONFIG, but answer INFO.
        with self._connect() as client, suppress(redis.ResponseError):
            memory = client.info("memory")
        policy = str(memory.get("maxmemory_policy", ""))
        if policy.startswith(("noeviction", "volatile-")) or memory.get("maxmemory") == 0:
            return
        fault = (
            f"its maxmemory-policy is {policy}; choose noeviction or a volatile-* policy"
            if policy
            else "INFO does not give its maxmemory-policy; allow this user that command"
        )
        raise InputError(
            f"store {self._server.store}: the server may evict the lists, so nothing was written: {fault}, "
            "or set the store's allow_eviction"
        )

    def _client(self) -> redis.Redis:
        return redis.from_url(
            self._server.url, decode_responses=True, socket_connect_timeout=10, socket_timeout=120
        )

    @contextmanager
    def _connect(self) -> Iterator[redis.Redis]:
        with self._server.reporting(redis.RedisError), self._client() as client:
            yield client

    def _load_share(self, version: str, share: list[Slice]) -> int:
        """Write the share's lists, and return how many there were."""
        total = 0
        with self._connect() as client:
            for piece in share:
                for batch in piece.batches(_BATCH_ROWS):
                    lists = _fields_and_values(piece.output, batch)
                    transaction = client.pipeline()
                    # A task that outlives its publisher may revive a swept key, so each write records it.
                    transaction.hset(self._pointer, mapping={"written_by": "longtail", f"owns:{version}": 1})
                    transaction.hset(version, mapping=lists)
                    _execute(transaction)
                    total += len(lists)
        return total


def _execute(transaction: redis.client.Pipeline) -> None:
    """Run the transaction. The client's error would quote the command, and with it users' ids."""
    try:
        transaction.execute()
    except redis.ResponseError as error:
        raise redis.ResponseError(str(error).rpartition("caused error: ")[2]) from None


def _fields_and_values(output: Output, batch: pa.RecordBatch) -> dict[EncodableT, EncodableT]:
    """Return the field of each list in the batch, with its entries as a JSON array."""
    starts = list_starts(batch, output.key)
    field: list[TextPart] = [pa.repeat(_SHORT_NAMES.get(output.name, output.name), int(starts.sum()))]
    for name in output.key:
        values = batch[name].filter(starts)
        field += [":", text.replace(values, {"%": "%25", ":": "%3A"}) if len(output.key) > 1 else values]
    entries = text.json_lists(batch.drop_columns(["rank", *output.key]), starts)
    fields, values = (texts.cast(pa.binary()).to_pylist() for texts in (join(*field), entries))
    return dict(zip(fields, values, strict=True))
