# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The loops over every weight. `_rounding.pyi` documents them.

They have no branches and no sums across elements, so that a compiler makes vector instructions of them.
"""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport ceil
from libc.stdint cimport int8_t, int32_t, uint16_t, uint32_t
from libc.string cimport memcpy

cdef enum:
    LANES = 32  # Rows that are quantized side by side, each with its own sums.

cdef enum:  # The bits of some float32 numbers.
    MAGNITUDE = 0x7FFFFFFF
    INFINITE = 0x7F800000
    ONE_HALF = 0x3F000000
    FLOAT16_NORMAL = 0x38800000
    FLOAT16_BEYOND = 0x47800000
    FLOAT16_BIAS = 0x38000000


cdef inline int32_t bits_of(float number) noexcept nogil:
    cdef int32_t bits
    memcpy(&bits, &number, 4)
    return bits


cdef inline float float_of(int32_t bits) noexcept nogil:
    cdef float number
    memcpy(&number, &bits, 4)
    return number


cdef inline int32_t choose(bint condition, int32_t yes, int32_t no) noexcept nogil:
    cdef int32_t mask = -<int32_t>condition
    return (yes & mask) | (no & ~mask)


cdef inline int32_t rounded_off(int32_t size, int count) noexcept nogil:
    """Without its lowest bits, to the nearest and ties to even."""
    return (<uint32_t>size + ((1 << (count - 1)) - 1) + ((size >> count) & 1)) >> count


def to_float16(const float[::1] numbers, uint16_t[::1] halves):
    cdef Py_ssize_t i
    cdef int32_t bits, size, half
    with nogil:
        for i in range(min(numbers.shape[0], halves.shape[0])):
            bits = bits_of(numbers[i])
            size = bits & MAGNITUDE
            # Beside 0.5, the last bit of a float32 is worth the smallest float16, so the sum rounds it.
            half = bits_of(float_of(size) + <float>0.5) - ONE_HALF
            half = choose(size < FLOAT16_NORMAL, half, rounded_off(size - FLOAT16_BIAS, 13))
            half = choose(size < FLOAT16_BEYOND, half, choose(size > INFINITE, 0x7E00, 0x7C00))
            halves[i] = <uint16_t>(half | ((bits >> 16) & 0x8000))


def to_bfloat16(const float[::1] numbers, uint16_t[::1] halves):
    cdef Py_ssize_t i
    cdef int32_t bits, size
    with nogil:
        for i in range(min(numbers.shape[0], halves.shape[0])):
            bits = bits_of(numbers[i])
            size = bits & MAGNITUDE
            halves[i] = <uint16_t>(
                choose(size > INFINITE, 0x7FC0, rounded_off(size, 16)) | ((bits >> 16) & 0x8000)
            )


cdef struct Grid:
    float low, high
    const float* trials
    Py_ssize_t trial_count
    int spare_bits
    float least_scale


cdef inline float nearest_code(float number, float low, float high) noexcept nogil:
    number = number if number > low else low
    number = number if number < high else high
    return (number + <float>12582912.0) - <float>12582912.0  # At 1.5 * 2**23, a float32 has no fraction.


cdef inline float storable(float scale, const Grid* grid) noexcept nogil:
    if scale <= grid.least_scale:
        return grid.least_scale
    if not grid.spare_bits:
        return scale
    scale = <float>(ceil(<double>scale / grid.least_scale) * grid.least_scale)
    return float_of(rounded_off(bits_of(scale), grid.spare_bits) << grid.spare_bits)


cdef void quantize_tile(float* tile, Py_ssize_t length, const Grid* grid, float* scales) noexcept nogil:
    """Replace `length` lines of `LANES` numbers by their codes, with a scale for each lane."""
    cdef float[LANES] widest, inverse, least_error, best, errors, products, squares
    cdef float low = grid.low, high = grid.high, to_low = 1 / low, to_high = 1 / high
    cdef float number, code, rest, step, to_steps, shift, error
    cdef Py_ssize_t i, lane, trial

    for lane in range(LANES):
        widest[lane], least_error[lane], best[lane] = 0, float_of(INFINITE), 1
    for i in range(length):
        for lane in range(LANES):
            number = tile[i * LANES + lane]
            widest[lane] = max(widest[lane], max(number * to_low, number * to_high))
    for lane in range(LANES):
        inverse[lane] = 1 / (widest[lane] + grid.least_scale)

    # The scale that clips nothing is the unit here, so no sum overflows.
    for trial in range(grid.trial_count):
        step = grid.trials[trial]
        to_steps = 1 / step
        for lane in range(LANES):
            errors[lane] = products[lane] = squares[lane] = 0
        for i in range(length):
            for lane in range(LANES):
                number = tile[i * LANES + lane] * inverse[lane]
                code = nearest_code(number * to_steps, low, high)
                rest = number - code * step
                errors[lane] += rest * rest
                products[lane] += rest * code
                squares[lane] += code * code
        for lane in range(LANES):
            shift = products[lane] / (squares[lane] + <float>1e-6)  # The least-squares step for these codes.
            error = errors[lane] - shift * products[lane]
            best[lane] = float_of(choose(error < least_error[lane], bits_of(step + shift), bits_of(best[lane])))
            least_error[lane] = min(least_error[lane], error)

    for lane in range(LANES):
        scales[lane] = storable(best[lane] / inverse[lane], grid) if widest[lane] else 1
        inverse[lane] = 1 / scales[lane]
    for i in range(length):
        for lane in range(LANES):
            tile[i * LANES + lane] = nearest_code(tile[i * LANES + lane] * inverse[lane], low, high)


def quantize(
    const float[:, :] weights,
    int8_t[:, :] codes,
    float[:, :] scales,
    Py_ssize_t block_size,
    int low,
    int high,
    const float[::1] trials,
    int spare_bits,
    float least_scale,
):
    cdef Py_ssize_t rows = weights.shape[0], columns = weights.shape[1]
    cdef Py_ssize_t band, block, first, start, lanes, length, lane, i
    cdef float[LANES] found
    if not (block_size > 0 and trials.shape[0] and codes.shape[0] == scales.shape[0] == rows):
        raise ValueError("The codes and scales do not fit the weights.")
    if codes.shape[1] != columns or scales.shape[1] != (columns + block_size - 1) // block_size:
        raise ValueError("The codes and scales do not fit the weights.")
    cdef Grid grid = Grid(low, high, &trials[0], trials.shape[0], spare_bits, least_scale)
    cdef float* tile = <float*>PyMem_Malloc(min(block_size, columns) * LANES * sizeof(float))
    if tile is NULL:
        raise MemoryError
    with nogil:
        for band in range((rows + LANES - 1) // LANES):
            first = band * LANES
            lanes = min(<Py_ssize_t>LANES, rows - first)
            for block in range(scales.shape[1]):
                start = block * block_size
                length = min(block_size, columns - start)
                for i in range(length):
                    for lane in range(lanes):
                        tile[i * LANES + lane] = weights[first + lane, start + i]
                    for lane in range(lanes, LANES):
                        tile[i * LANES + lane] = 0
                quantize_tile(tile, length, &grid, found)
                for i in range(length):
                    for lane in range(lanes):
                        codes[first + lane, start + i] = <int8_t>tile[i * LANES + lane]
                for lane in range(lanes):
                    scales[first + lane, block] = found[lane]
    PyMem_Free(tile)
