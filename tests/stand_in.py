"""CuPy's rules without a GPU: arrays that never become NumPy's unasked, and never mix with them.

It is stricter than CuPy, whose arrays NumPy's own functions pass on to it. If CuPy is installed, every function and
method that is called must exist there, and take the same arguments.
"""

import contextlib
import functools
import inspect
import operator
import types

import numpy as np

from priorwarp import Backend
from priorwarp_plugins.backends.cupy import GPU

try:
    import cupy
except ImportError:
    cupy = None


_ARRAYS, _LISTS = (np.ndarray, np.generic), (list, tuple)
_signature = functools.cache(inspect.signature)


def _inside(value, name):
    if isinstance(value, Remote):
        return value._data
    if isinstance(value, np.ndarray):
        raise TypeError(f"{name} was given a host array")
    if isinstance(value, _LISTS):
        return type(value)([_inside(each, name) for each in value])
    return value


def _outside(value):
    if isinstance(value, _ARRAYS):
        return Remote(np.asarray(value))
    if isinstance(value, _LISTS):
        return tuple(map(_outside, value))
    return value


def _check_call(real, name, arguments, options):
    if name == "einsum" and "out" in options:
        raise TypeError("CuPy's einsum takes no `out`")
    if isinstance(real, types.FunctionType):
        _signature(real).bind(*arguments, **options)


def _remote(function, name, real=None):
    def call(*arguments, **options):
        _check_call(real, name, arguments, options)
        return _outside(function(*_inside(arguments, name), **{key: _inside(v, name) for key, v in options.items()}))

    return call


def _index(key):
    """CuPy takes the host's arrays and lists as indices too."""
    if isinstance(key, range):
        raise TypeError("CuPy takes no range as an index")
    return tuple(map(_index, key)) if isinstance(key, tuple) else key._data if isinstance(key, Remote) else key


class Remote:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, data):
        self._data = data

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_function__(self, function, *_):
        raise TypeError(f"numpy.{function.__name__} was given a device array")

    def __getattr__(self, name):
        if name.startswith("_") or (cupy and not hasattr(cupy.ndarray, name)):
            raise AttributeError(name)
        value = getattr(self._data, name)
        return _remote(value, name) if callable(value) else _outside(value) if name in ("T", "mT") else value

    def __getitem__(self, key):
        return _outside(self._data[_index(key)])

    def __setitem__(self, key, value):
        self._data[_index(key)] = _inside(value, "assignment")

    def __iter__(self):
        return map(_outside, self._data)

    def __len__(self):
        return len(self._data)

    def __bool__(self):
        return bool(self._data)

    def __float__(self):
        return float(self._data)

    def __int__(self):
        return int(self._data)


def _operators():
    for name in "add sub mul truediv floordiv mod pow matmul and or xor".split():  # noqa: SIM905
        forward = getattr(operator, f"__{name}__")
        yield f"__{name}__", _remote(forward, name)
        yield f"__r{name}__", _remote(lambda a, b, forward=forward: forward(b, a), name)
        yield f"__i{name}__", _remote(getattr(operator, f"__i{name}__"), name)
    for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"):
        yield f"__{name}__", _remote(getattr(operator, f"__{name}__"), name)


for _name, _method in _operators():
    setattr(Remote, _name, _method)


class Namespace:
    def __init__(self, host=np, real=cupy):
        self._host, self._real, self.fetched = host, real, 0
        """`fetched` counts the numbers that have come back to the host."""

    def __getattr__(self, name):
        value, real = getattr(self._host, name), self._real and getattr(self._real, name)
        found = Namespace(value, real) if isinstance(value, types.ModuleType) else _remote(value, name, real)
        return vars(self).setdefault(name, found)

    @property
    def random(self):
        def default_rng(seed):
            return types.SimpleNamespace(standard_normal=_remote(np.random.default_rng(seed).standard_normal, "normal"))

        return types.SimpleNamespace(default_rng=default_rng)

    def asarray(self, values, dtype=None):
        return Remote(np.asarray(values._data, dtype) if isinstance(values, Remote) else np.array(values, dtype))

    def ascontiguousarray(self, array):
        return array if array.ndim and array.flags.c_contiguous else Remote(np.ascontiguousarray(array._data))

    def asnumpy(self, array):
        self.fetched += array.size
        return np.array(array._data if isinstance(array, Remote) else array)


class _Pretending(GPU):
    """The GPU's own host code. Only a kernel's start is replaced, by the loop as the CPU compiles it."""

    def held_bytes(self):
        return None

    def _start(self, loop, arguments):
        count, rows, columns, *values = _inside(arguments, "a kernel")
        shape = int(count // rows // columns), int(rows), int(columns)
        self.host.launch(loop, shape, *values, reach=shape[0])


class StandIn(Backend):
    @contextlib.contextmanager
    def start(self):
        with Backend.build({"type": "cpu", "threads": 1}).start() as host:
            yield _Pretending(Namespace(), host)
