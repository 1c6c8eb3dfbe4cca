// Reading a Python object as an array, and making a new array from memory.
namespace rl {

constexpr Dtype FLOAT32 = {'f', 4}, FLOAT64 = {'f', 8}, BOOL = {'b', 1};
enum { MOST_DIMENSIONS = 64 };

// NumPy 2's arrays and dtypes, after an object's header. Reading them takes a tenth of the time of the buffer protocol.
struct NumpyArray {
  char* data;
  int rank;
  const long *shape, *strides;
  PyObject *base, *dtype;
  int flags;
};
struct NumpyDtype {
  PyObject* scalar;
  char kind, code, byte_order, unused;
  int number;
  unsigned long flags;
  long size;
};
enum { CONTIGUOUS_AND_ALIGNED = 0x101, WRITABLE = 0x400 };

static long header_size;  // of every object; it ends with the object's type
static PyObject* numpy_array;
static std::vector<PyObject*> buffer_types;  // the buffer of any other, such as a masked array, may not be all that it means

template <class Fields>
const Fields& fields_of(PyObject* object) { return *(const Fields*)((char*)object + header_size); }
inline PyObject* type_of(PyObject* object) { return ((PyObject**)((char*)object + header_size))[-1]; }

constexpr struct {
  const char* format;
  Dtype dtype;
} FORMATS[] = {{"f", {'f', 4}}, {"?", {'b', 1}}, {"d", {'f', 8}}, {"i", {'i', 4}}, {"l", {'i', 8}}, {"q", {'i', 8}},
               {"B", {'u', 1}}, {"b", {'i', 1}}, {"h", {'i', 2}}, {"H", {'u', 2}}, {"I", {'u', 4}}, {"L", {'u', 8}},
               {"Q", {'u', 8}}, {"e", {'f', 2}}, {"Zf", {'c', 8}}};

// A row-major array of numbers, or one number. It keeps its object alive.
class View {
  Reference owner;
  Py_buffer buffer;
  bool has_buffer = false;
  union { double real; long whole; bool flag; } number;

  bool open_buffer(PyObject* object) {
    try {
      has_buffer = !PyObject_GetBuffer(object, &buffer, PyBUF_RECORDS_RO);
    } catch (...) {  // MLX throws where an array cannot be evaluated, as inside mx.compile
    }
    if (!has_buffer) return PyErr_Clear(), false;
    data = (char*)buffer.buf, rank = buffer.ndim, shape = buffer.shape, writable = !buffer.readonly;
    long stride = buffer.itemsize;
    for (int axis = rank - 1; axis >= 0; stride *= shape[axis--])
      if (buffer.strides && shape[axis] > 1 && buffer.strides[axis] != stride) return false;
    for (const auto& known : FORMATS)  // MLX gives bfloat16 the format of a byte
      if (buffer.format && !strcmp(buffer.format, known.format) && buffer.itemsize == known.dtype.size)
        return dtype = known.dtype, (unsigned long)data % dtype.size == 0;
    return false;
  }

 public:
  char* data = nullptr;
  const long* shape = nullptr;  // another thread may change it once the interpreter's lock has been let go
  int rank = 0;
  Dtype dtype = {};
  bool writable = false;

  View() {}
  View(const View&) = delete;
  ~View() { if (has_buffer) PyBuffer_Release(&buffer); }

  // False for any other object, and for an array that is strided or unaligned. It may be called once.
  bool open(PyObject* object) {
    owner = kept(object);
    PyObject* const type = type_of(object);
    if (type == numpy_array) {
      const NumpyArray& array = fields_of<NumpyArray>(object);
      const NumpyDtype& own = fields_of<NumpyDtype>(array.dtype);
      data = array.data, rank = array.rank, shape = array.shape, writable = array.flags & WRITABLE;
      dtype = {own.kind, int(own.size)};
      return (array.flags & CONTIGUOUS_AND_ALIGNED) == CONTIGUOUS_AND_ALIGNED && own.byte_order != '>';
    }
    int overflow = 0;
    data = (char*)&number;
    if (type == &PyFloat_Type) return number.real = PyFloat_AsDouble(object), dtype = FLOAT64, true;
    if (type == &PyBool_Type) return number.flag = PyLong_AsLongAndOverflow(object, &overflow), dtype = BOOL, true;
    if (type == &PyLong_Type) return number.whole = PyLong_AsLongAndOverflow(object, &overflow), dtype = {'i', 8}, !overflow;
    for (PyObject* const known : buffer_types)
      if (type == known) return open_buffer(object);
    return false;
  }

  long size(int first_axis = 0) const {
    long product = 1;
    for (int axis = first_axis; axis < rank; ++axis) product *= shape[axis];
    return product;
  }
};

typedef void (*Conversion)(float* to, const char* from, long count);

template <class Number>
void convert(float* to, const char* from, long count) {
  for (long k = 0; k < count; ++k) to[k] = float(((const Number*)from)[k]);
}

// Before AVX-512, only 32-bit integers have a vector conversion.
inline void convert_int64(float* to, const char* from, long count) {
  unsigned long beyond = 0;
  for (long k = 0; k < count; ++k) {
    const long number = ((const long*)from)[k];
    to[k] = float(int(number)), beyond |= (unsigned long)number + (1ul << 31);
  }
  if (beyond >> 32) convert<long>(to, from, count);
}

// Null for a dtype that is left to NumPy.
inline Conversion to_float32(Dtype from) {
  if (from == FLOAT64) return convert<double>;
  if (from == Dtype{'i', 8}) return convert_int64;
  if (from == Dtype{'i', 4}) return convert<int>;
  if (from == Dtype{'u', 4}) return convert<unsigned>;
  if (from == BOOL) return [](float* to, const char* flags, long count) { for (long k = 0; k < count; ++k) to[k] = flags[k] != 0; };
  return nullptr;
}

// A memoryview, which does not keep `data` alive.
inline Reference view_of(const void* data, Dtype dtype, int rank, const long* shape) {
  long strides[MOST_DIMENSIONS], bytes = dtype.size;
  for (int axis = rank - 1; axis >= 0; bytes *= shape[axis--]) strides[axis] = bytes;
  Py_buffer buffer = {(void*)data, nullptr, bytes, dtype.size, 0, rank, nullptr, shape, strides, nullptr, nullptr};
  for (const auto& known : FORMATS)
    if (!buffer.format && known.dtype == dtype) buffer.format = known.format;
  return owned(PyMemoryView_FromBuffer(&buffer));
}

// `copy` is mx.array or np.array. On the CPU, a copy is the cheapest new MLX array: any MLX operation waits for its scheduler.
inline Reference copied(const Reference& copy, const Reference& view) {
  return owned(PyObject_CallFunctionObjArgs(copy.get(), view.get(), nullptr));
}

}  // namespace rl

extern "C" void describe_python(long header_size, PyObject* numpy_array, PyObject* buffer_types) {
  rl::header_size = header_size, rl::numpy_array = numpy_array;
  for (long k = 0; k < PyTuple_Size(buffer_types); ++k) rl::buffer_types.push_back(PyTuple_GetItem(buffer_types, k));
}
