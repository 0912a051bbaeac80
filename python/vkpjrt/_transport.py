"""Carries the library's bytes between processes, through the Gloo inside jaxlib.

jaxlib offers Gloo only through its CPU back end, so a swap is a `ppermute` between two CPU devices.
src/pjrt/transport.rs has the other side of the two functions.
"""

import atexit
import contextlib
import ctypes
import functools
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

_Finish = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)
_Buffer = (ctypes.c_void_p, ctypes.c_size_t)
_Swap = ctypes.CFUNCTYPE(None, ctypes.c_size_t, *_Buffer, *_Buffer, _Finish, ctypes.c_void_p)
_Abort = ctypes.CFUNCTYPE(None, ctypes.c_char_p)

_FAILURE_KEY = "vkpjrt/failure"
_WATCH_SECONDS = 0.5
_SET_UP_MILLISECONDS = 600_000
# The library has a time limit of its own for each swap.
_NO_LIMIT_MILLISECONDS = 2**31 - 1


@dataclass
class _Request:
    process: int
    sent: int
    sent_size: int
    received: int
    received_size: int
    finish: Callable[[int, bytes | None], None]
    token: int


class Transport:
    """`address` is the client's option `transport`."""

    def __init__(self) -> None:
        self._callbacks = _Swap(self._start), _Abort(self._abort)
        self._table = (ctypes.c_void_p * 2)(*(ctypes.cast(it, ctypes.c_void_p) for it in self._callbacks))
        # The library may read the table even after Python has ended.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        self.address = ctypes.addressof(self._table)
        self._requests: queue.SimpleQueue[_Request] = queue.SimpleQueue()
        #: Whoever takes the request out finishes it. Until then its memory may be used.
        self._current: _Request | None = None
        self._lock = threading.Lock()

    def connect(self, client: Any, state: Any, make_cpu_client: Callable[[], Any]) -> None:
        """Every process calls this once its client is made. `state` is that of `jax.distributed`."""
        self._store, self._process = state.client, state.process_id
        # XLA runs a client's collectives in order, so on JAX's own client ours would race with the user's.
        self._forget_cpu_topology("before")
        try:
            devices = make_cpu_client().devices()
        finally:
            self._forget_cpu_topology("after")
        self._devices = {device.process_index: device for device in devices}
        for work in (self._serve, self._watch):
            threading.Thread(target=work, name="vkpjrt-transport", daemon=True).start()
        atexit.register(self._close, client)

    def _forget_cpu_topology(self, step: str) -> None:
        """Each CPU client stores it under one key, and fails if that is taken."""
        self._store.wait_at_barrier(f"vkpjrt/{step}/start", _SET_UP_MILLISECONDS)
        if self._process == 0:
            self._store.key_value_delete("cpu:global_topology/cpu")
        self._store.wait_at_barrier(f"vkpjrt/{step}/end", _SET_UP_MILLISECONDS)

    def _start(self, *arguments: Any) -> None:
        self._requests.put(_Request(*arguments))

    def _abort(self, reason: bytes) -> None:
        # If the store is gone too, JAX ends every process itself.
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            message = f"process {self._process} failed: {reason.decode()}"
            self._store.key_value_set(_FAILURE_KEY, message)

    def _serve(self) -> None:
        while True:
            request = self._requests.get()
            try:
                self._swap(request)
            except Exception as cause:
                self._finish(request, cause)

    def _swap(self, request: _Request) -> None:
        with self._lock:
            self._current = request
            sent = np.empty(_padded(max(request.sent_size, request.received_size)), np.uint8)
            ctypes.memmove(sent.ctypes.data, request.sent, request.sent_size)
            sent[request.sent_size :] = 0
        self._finish(request, self._swapper(request.process)(sent))

    def _finish(self, request: _Request, outcome: np.ndarray | Exception) -> None:
        with self._lock:
            if self._current is not request:
                return
            self._current = None
            if isinstance(outcome, Exception):
                request.finish(request.token, str(outcome).encode())
            else:
                ctypes.memmove(request.received, outcome.ctypes.data, request.received_size)
                request.finish(request.token, None)

    def _watch(self) -> None:
        """Gloo cannot be interrupted, so a swap with a process that has given up is abandoned."""
        while True:
            request = self._current
            time.sleep(_WATCH_SECONDS)
            if request is not None and request is self._current:
                with contextlib.suppress(jax.errors.JaxRuntimeError):
                    self._finish(request, RuntimeError(self._store.key_value_try_get(_FAILURE_KEY)))

    @functools.cache  # noqa: B019 - the transport is never freed
    def _swapper(self, other: int) -> Callable[[np.ndarray], np.ndarray]:
        # Gloo waits only half a minute for the other side to connect, which may still be compiling.
        self._store.key_value_set(f"vkpjrt/ready/{self._process}/{other}", "yes")
        self._store.blocking_key_value_get(f"vkpjrt/ready/{other}/{self._process}", _NO_LIMIT_MILLISECONDS)
        # In falling order, which gives Gloo other keys than a mesh of the user's own CPU devices does.
        pair = [self._devices[process] for process in sorted((self._process, other), reverse=True)]
        mesh, halves = Mesh(np.array(pair), "pair"), PartitionSpec("pair")
        crossed = functools.partial(jax.lax.ppermute, axis_name="pair", perm=[(0, 1), (1, 0)])
        cross = jax.jit(jax.shard_map(crossed, mesh=mesh, in_specs=halves, out_specs=halves))
        sharding, own = NamedSharding(mesh, halves), self._devices[self._process]

        def swap(sent: np.ndarray) -> np.ndarray:
            with jax.transfer_guard("allow"):
                shards = [jax.device_put(sent, own)]
                both = jax.make_array_from_single_device_arrays((2 * sent.size,), sharding, shards)
                return np.asarray(cross(both).addressable_data(0))

        return swap

    def _close(self, client: Any) -> None:
        """The other processes may still need this one's part in the runs that it has launched."""
        for array in client.live_arrays():
            with contextlib.suppress(RuntimeError):
                array.block_until_ready()
        self._table[0] = self._table[1] = None


def _padded(size: int) -> int:
    """XLA compiles once for each size, so sizes are rounded up, by an eighth at most."""
    step = max(1024, 1 << max(size.bit_length() - 4, 0))
    return -(-size // step) * step
