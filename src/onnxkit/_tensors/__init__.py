"""Element types, and the data of tensors. NumPy is imported only once an array is needed."""

from onnxkit._tensors.arrays import (
    array_from_bytes,
    encode_strings,
    from_array,
    little_endian,
    raw_layout,
    store_typed,
    tensor_bytes,
    to_array,
)
from onnxkit._tensors.chunks import CHUNK, array_chunks, byte_chunks, element_chunks, sample_elements
from onnxkit._tensors.containers import (
    from_dict,
    from_list,
    from_optional,
    key_field,
    optional_field,
    sequence_field,
    to_dict,
    to_list,
    to_optional,
)
from onnxkit._tensors.dtypes import (
    DATA_FIELDS,
    DTYPES,
    FIELD_TYPES,
    Array,
    DType,
    ElementType,
    element_type,
    element_type_of,
    np,
)
from onnxkit._tensors.lazy import is_lazy, lazy_tensor, lazy_tensors
from onnxkit._tensors.narrow import cast_values, saturate_cast, to_float8e8m0, unpack
from onnxkit._tensors.segments import join_segments, split_tensor
from onnxkit._tensors.sizes import byte_size, count_of, data_fault, describe, element_count, raw_size
from onnxkit._tensors.sparse import from_dense, index_fault, layout_fault, to_dense
