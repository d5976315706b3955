# cython: language_level=3, auto_pickle=False, binding=False, boundscheck=False, cdivision=True
"""Lazy protobuf messages. `_core.pyi` documents the interface; docs/architecture.md, the design.

The GIL is the only lock. So no function here runs Python code, or allocates an object that the
garbage collector tracks, while it holds a raw pointer into a message or a list.
"""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.dict cimport PyDict_GetItem
from cpython.float cimport PyFloat_AsDouble
from cpython.list cimport PyList_New, PyList_SET_ITEM
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc, PyMem_Realloc
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from cpython.number cimport PyNumber_AsSsize_t, PyNumber_Index
from cpython.object cimport Py_EQ, Py_NE, PyObject, PyObject_GenericGetAttr
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_DECREF, Py_INCREF, Py_XDECREF, Py_XINCREF
from cpython.sequence cimport PySequence_Fast_GET_ITEM, PySequence_Fast_GET_SIZE
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport INT32_MAX, INT32_MIN, UINT32_MAX, int32_t, int64_t, intptr_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memmove, memset

import os
import sys
from collections.abc import MutableSequence

from onnxkit._wording import counted, quoted
from onnxkit.errors import DecodeError, EncodeError, FileChangedError

include "buffers.pxi"   # immutable bytes, read or mapped
include "growing.pxi"   # memory that grows as it is filled
include "fields.pxi"    # the field table
include "records.pxi"   # reading the wire format
include "scan.pxi"      # the validating pass, and its errors
include "scalars.pxi"   # numbers and strings, to and from Python
include "parts.pxi"     # who owns whom
include "cells.pxi"     # opening a message; reading and writing a field
include "message.pxi"   # protobuf's message API
include "items.pxi"     # the storage of a repeated field
include "repeated.pxi"  # protobuf's list API
include "encode.pxi"    # writing the wire format
include "copy.pxi"      # copying and merging
include "making.pxi"    # new messages straight as bytes
include "compare.pxi"   # equality
include "search.pxi"    # finding messages without opening the rest
include "views.pxi"     # bulk access
include "index.pxi"     # names as numbers, and messages that are alike
