"""Runs ggml's operators alone, on numpy arrays."""

import ctypes
import os
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from itertools import islice, takewhile

import gguf
import numpy as np

Type = gguf.GGMLQuantizationType


class _InitParams(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool))


class Ggml:
    """ggml's functions without their prefix. Arguments other than ints must be ctypes values."""

    def __init__(self, folder):
        files = [next(folder.glob(f"*{name}.*")) for name in ("ggml-base", "ggml")]
        self._libraries = [ctypes.CDLL(str(file)) for file in files]

    def __getattr__(self, name):
        name = f"ggml_{name}"
        function = next(getattr(each, name) for each in self._libraries if hasattr(each, name))
        function.restype = c_void_p
        return lambda *arguments: c_void_p(function(*arguments))


class Cpu:
    def __init__(self, ggml, device):
        self.ggml = ggml
        self._registry = ggml.backend_dev_backend_reg(device)
        self._backend = ggml.backend_dev_init(device, None)

    @classmethod
    def of_module(cls, ggml, file):
        registry = ggml.backend_load(os.fsencode(file))
        return cls(ggml, ggml.backend_reg_dev_get(registry, c_size_t(0))) if registry else None

    def compute(self, graph, threads, stock):
        """With `stock`, ggml keeps to its plain row-by-row kernel, which no patch touches."""
        self._function(b"ggml_backend_set_n_threads", None, c_int)(self._backend, threads)
        self._function(b"ggml_backend_cpu_set_use_ref", None, c_bool)(self._backend, stock)
        self.ggml.backend_graph_compute(self._backend, graph)

    def features(self):
        """The instruction sets that the back end was compiled for."""
        get = self._function(b"ggml_backend_get_features", ctypes.POINTER(c_char_p))
        names_and_values = takewhile(bool, get(self._registry))
        return {name.decode() for name in islice(names_and_values, 0, None, 2)}

    def _function(self, name, result, *arguments):
        address = self.ggml.backend_reg_get_proc_address(self._registry, c_char_p(name))
        return ctypes.CFUNCTYPE(result, c_void_p, *arguments)(address.value)


class Graph:
    def __init__(self, ggml, megabytes):
        self._ggml = ggml
        self._context = ggml.init(_InitParams(megabytes << 20, None, False))
        self.pointer = ggml.new_graph(self._context)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._ggml.free(self._context)

    def tensor(self, values, kind):
        data = values if kind == Type.I32 else gguf.quantize(values, kind)
        return self.tensor_of_bytes(data, values.shape, kind)

    def tensor_of_bytes(self, data, shape, kind):
        sizes = (c_int64 * len(shape))(*reversed(shape))
        tensor = self._ggml.new_tensor(self._context, int(kind), len(shape), sizes)
        data = np.ascontiguousarray(data)
        ctypes.memmove(self._ggml.get_data(tensor), data.ctypes.data, data.nbytes)
        return tensor

    def product(self, weights, inputs, experts=None):
        if experts:
            result = self._ggml.mul_mat_id(self._context, weights, inputs, experts)
        else:
            result = self._ggml.mul_mat(self._context, weights, inputs)
        self._ggml.build_forward_expand(self.pointer, result)
        return result

    def rope(self, keys, positions, rotated, mode):
        """In place, as a shift does it. The result is a copy in F32."""
        turned = self._ggml.rope_inplace(self._context, keys, positions, rotated, mode)
        result = self._ggml.cast(self._context, turned, int(Type.F32))
        self._ggml.build_forward_expand(self.pointer, result)
        return result

    def heads(self, values, kind):
        """From [slice, token, head, size], laid out as in llama.cpp's cache."""
        return self._ggml.permute(self._context, self.tensor(values, kind), 0, 2, 1, 3)

    def attention(self, q, k, v, mask, kv_rows, sinks, scale, max_bias=0, softcap=0):
        ggml, numbers = self._ggml, [c_float(x) for x in (scale, max_bias, softcap)]
        if kv_rows:
            result = ggml.flash_attn_ext_rows(self._context, q, k, v, mask, kv_rows, *numbers)
        else:
            result = ggml.flash_attn_ext(self._context, q, k, v, mask, *numbers)
        if sinks:
            ggml.flash_attn_ext_add_sinks(result, sinks)
        ggml.build_forward_expand(self.pointer, result)
        return result

    def plain_attention(self, q, k, transposed_v, mask, scale):
        """What llama.cpp runs with flash attention off."""
        ggml, context = self._ggml, self._context
        scores = ggml.mul_mat(context, k, q)
        weights = ggml.soft_max_ext(context, scores, mask, c_float(scale), c_float(0))
        ggml.build_forward_expand(self.pointer, ggml.mul_mat(context, transposed_v, weights))

    def take(self, tensor):
        """Its values; NaN is left behind, so that a kernel cannot pass by writing nothing."""
        data = ctypes.cast(self._ggml.get_data(tensor), ctypes.POINTER(c_float))
        view = np.ctypeslib.as_array(data, (self._ggml.nelements(tensor).value,))
        values = view.copy()
        view[:] = np.nan
        return values
