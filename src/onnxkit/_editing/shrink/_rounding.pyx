# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The loops over every weight. `_rounding.pyi` documents them.

They have no branches and no sums across elements, so that a compiler makes vector instructions of them.
"""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.float cimport FLT_MAX
from libc.math cimport ceil, fabsf
from libc.stdint cimport int8_t, int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcpy

cdef extern from *:
    """
    /* Many builds of Python pass -O2, at which GCC hardly vectorizes. */
    #if defined(__GNUC__) && !defined(__clang__)
    #pragma GCC optimize("O3")
    #endif
    """

cdef enum:
    LANES = 32  # Rows that are quantized side by side, each with its own sums.
    BAND = 64  # Lines of a tile that stay in the first cache while it is transposed.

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


cdef inline float either(bint condition, float yes, float no) noexcept nogil:
    return float_of(choose(condition, bits_of(yes), bits_of(no)))


cdef inline int32_t rounded_off(int32_t size, int count) noexcept nogil:
    """Without its lowest bits, to the nearest and ties to even."""
    return (<uint32_t>size + ((1 << (count - 1)) - 1) + ((size >> count) & 1)) >> count


def to_float16(const float[::1] numbers, uint16_t[::1] halves):
    cdef Py_ssize_t i
    cdef int32_t bits, size, half
    cdef Py_ssize_t count = min(numbers.shape[0], halves.shape[0])
    with nogil:
        for i in range(count):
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
    cdef Py_ssize_t count = min(numbers.shape[0], halves.shape[0])
    with nogil:
        for i in range(count):
            bits = bits_of(numbers[i])
            size = bits & MAGNITUDE
            halves[i] = <uint16_t>(
                choose(size > INFINITE, 0x7FC0, rounded_off(size, 16)) | ((bits >> 16) & 0x8000)
            )


def pack_nibbles(const uint8_t[::1] codes, uint8_t[::1] packed):
    cdef Py_ssize_t i, count = min(codes.shape[0] // 2, packed.shape[0])
    with nogil:
        for i in range(count):
            packed[i] = (codes[2 * i] & 0x0F) | <uint8_t>(codes[2 * i + 1] << 4)
        if 2 * count < codes.shape[0] and count < packed.shape[0]:
            packed[count] = codes[2 * count] & 0x0F


cdef struct Grid:
    float low, high
    bint is_symmetric, is_paired
    const float* trials
    Py_ssize_t trial_count
    int spare_bits
    float least_scale


cdef inline float whole(float number) noexcept nogil:
    return (number + <float>12582912.0) - <float>12582912.0  # At 1.5 * 2**23, a float32 has no fraction.


cdef inline float clipped(float number, float low, float high) noexcept nogil:
    """Exact for whole numbers. With a comparison in it, compilers would not vectorize the sums."""
    return (fabsf(number - low) - fabsf(number - high) + (low + high)) * <float>0.5


cdef inline float storable(float scale, const Grid* grid) noexcept nogil:
    if scale <= grid.least_scale:
        return grid.least_scale
    if not grid.spare_bits:
        return scale
    scale = <float>(ceil(<double>scale / grid.least_scale) * grid.least_scale)
    return float_of(rounded_off(bits_of(scale), grid.spare_bits) << grid.spare_bits)


cdef void quantize_tile(
    const float* tile, Py_ssize_t length, const Grid* grid, int8_t* codes, float* scales, float* zero_points
) noexcept nogil:
    """The codes of `length` lines of `LANES` numbers, with a scale and a zero point for each lane."""
    cdef float[LANES] least, most, inverse, centres, zeros, lows, highs
    cdef float[LANES] errors, products, squares, least_error, best_step, best_zero
    cdef float low = grid.low, high = grid.high, middle = 0 if grid.is_symmetric else (low + high) / 2
    cdef float number, code, rest, unit, step, to_steps, shift, error
    cdef Py_ssize_t i, lane, trial
    cdef bint is_better

    for lane in range(LANES):
        least[lane] = most[lane] = 0
        least_error[lane], best_step[lane], best_zero[lane] = float_of(INFINITE), 1, 0
    for i in range(length):
        for lane in range(LANES):
            number = tile[i * LANES + lane]
            least[lane] = either(number < least[lane], number, least[lane])
            most[lane] = either(number > most[lane], number, most[lane])
    for i in range(length // 2 if grid.is_paired else 0):
        for lane in range(LANES):
            number = tile[2 * i * LANES + lane] + tile[(2 * i + 1) * LANES + lane]
            most[lane] = either(fabsf(number) > most[lane], min(fabsf(number), FLT_MAX), most[lane])

    # The scale that clips nothing is the unit of the search, so no sum overflows.
    if grid.is_symmetric:
        for lane in range(LANES):
            inverse[lane] = 1 / (max(least[lane] / low, most[lane] / high) + grid.least_scale)
            centres[lane] = 0
    else:
        unit = 1 / (high - low)
        for lane in range(LANES):
            inverse[lane] = 1 / (most[lane] * unit - least[lane] * unit + grid.least_scale)
            centres[lane] = (least[lane] + most[lane]) * inverse[lane] / 2

    for trial in range(grid.trial_count):
        step = grid.trials[trial]
        for lane in range(LANES):
            zeros[lane] = clipped(whole(middle - centres[lane] / step), low, high)
            lows[lane], highs[lane] = low - zeros[lane], high - zeros[lane]
            errors[lane] = products[lane] = squares[lane] = 0
        to_steps = 1 / step
        for i in range(length):
            for lane in range(LANES):
                number = tile[i * LANES + lane] * inverse[lane] * to_steps
                code = clipped(whole(number), lows[lane], highs[lane])
                rest = number - code
                errors[lane] += rest * rest
                products[lane] += rest * code
                squares[lane] += code * code
        for lane in range(LANES):
            shift = products[lane] / (squares[lane] + <float>1e-6)  # The least-squares step for these codes.
            error = (errors[lane] - shift * products[lane]) * step * step
            is_better = error < least_error[lane]
            best_step[lane] = either(is_better, step + shift * step, best_step[lane])
            best_zero[lane] = either(is_better, zeros[lane], best_zero[lane])
            least_error[lane] = either(is_better, error, least_error[lane])

    for lane in range(LANES):
        if grid.is_paired:  # A finer step would take a pair past the limit.
            best_step[lane] = max(best_step[lane], 1)
        # Integer kernels leave noise in proportion to the scale, so that of zeros is tiny, but not subnormal.
        scales[lane] = storable(best_step[lane] / inverse[lane] if least[lane] < most[lane] else 2.0**-80, grid)
        zero_points[lane] = best_zero[lane]
        inverse[lane] = 1 / scales[lane]
    for i in range(length):
        for lane in range(LANES):
            code = whole(tile[i * LANES + lane] * inverse[lane]) + best_zero[lane]
            codes[i * LANES + lane] = <int8_t><int32_t>clipped(code, low, high)


ctypedef fused Element:
    float
    int8_t


cdef struct Steps:  # From one element to the next, in elements.
    Py_ssize_t lane, line


cdef inline void copy_tile(
    const Element* source, Steps reading, Element* target, Steps writing, Py_ssize_t lanes, Py_ssize_t length
) noexcept nogil:
    """Between a tile and a matrix, which is gone through in the order of its memory."""
    cdef Py_ssize_t band, lane, i
    if reading.lane == writing.lane == 1:
        for i in range(length):
            memcpy(target + i * writing.line, source + i * reading.line, lanes * sizeof(Element))
        return
    for band in range((length + BAND - 1) // BAND):
        for lane in range(lanes):
            for i in range(band * BAND, min((band + 1) * BAND, length)):
                target[lane * writing.lane + i * writing.line] = source[lane * reading.lane + i * reading.line]


def quantize(
    const float[:, :] weights,
    int8_t[:, :] codes,
    float[:, :] scales,
    int8_t[:, :] zero_points,
    Py_ssize_t block_size,
    int low,
    int high,
    bint is_symmetric,
    bint is_paired,
    const float[::1] trials,
    int spare_bits,
    float least_scale,
):
    cdef Py_ssize_t rows = weights.shape[0], columns = weights.shape[1]
    cdef Py_ssize_t band, block, first, start, lanes, length, lane
    cdef float[LANES] found, zeros
    if block_size <= 0 or not trials.shape[0] or (codes.shape[0], codes.shape[1]) != (rows, columns):
        raise ValueError("The codes do not fit the weights.")
    shape = rows, (columns + block_size - 1) // block_size
    if not shape == (scales.shape[0], scales.shape[1]) == (zero_points.shape[0], zero_points.shape[1]):
        raise ValueError("The scales and zero points do not fit the weights.")
    cdef Grid grid = Grid(
        low, high, is_symmetric, is_paired, &trials[0], trials.shape[0], spare_bits, least_scale
    )
    cdef Steps tiled = Steps(1, LANES), written = Steps(codes.strides[0], codes.strides[1])
    cdef Steps read = Steps(weights.strides[0] // 4, weights.strides[1] // 4)
    cdef Py_ssize_t size = min(block_size, columns) * LANES
    cdef float* tile = <float*>PyMem_Calloc(size, sizeof(float) + sizeof(int8_t))
    if tile is NULL:
        raise MemoryError
    cdef int8_t* coded = <int8_t*>(tile + size)
    with nogil:
        for band in range((rows + LANES - 1) // LANES):
            first = band * LANES
            lanes = min(<Py_ssize_t>LANES, rows - first)
            for block in range(scales.shape[1]):
                start = block * block_size
                length = min(block_size, columns - start)
                copy_tile[float](&weights[first, start], read, tile, tiled, lanes, length)
                quantize_tile(tile, length, &grid, coded, found, zeros)
                copy_tile[int8_t](coded, tiled, &codes[first, start], written, lanes, length)
                for lane in range(lanes):
                    scales[first + lane, block] = found[lane]
                    zero_points[first + lane, block] = <int8_t>zeros[lane]
    PyMem_Free(tile)
