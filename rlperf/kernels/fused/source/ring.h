// A replay buffer's rows. Each call checks all of its input first, and then holds the interpreter's lock while it
// reads or writes, so threads may share one. An add returns False, with nothing written, for what Python has to convert or refuse.
namespace rl {

// NumPy's `bitgen_t`.
struct BitGenerator {
  void *state, *next_uint64, *next_uint32;
  double (*next_double)(void* state);
};

template <long BYTES>
void gather_rows(char* to, const char* from, const long* rows, long count, long bytes) {
  const long size = BYTES ? BYTES : bytes;
  for (long k = 0; k < count; ++k) memcpy(to + k * size, from + rows[k] * size, size);
}

// The usual sizes are compiled in, since a call of memcpy would take longer than the copy.
inline void gather(char* to, const char* from, const long* rows, long count, long bytes) {
  switch (bytes) {
#define RL_SIZE(BYTES) case BYTES: return gather_rows<BYTES>(to, from, rows, count, bytes);
    RL_SIZE(1) RL_SIZE(4) RL_SIZE(8) RL_SIZE(12) RL_SIZE(16) RL_SIZE(24) RL_SIZE(32) RL_SIZE(64)
    default: return gather_rows<0>(to, from, rows, count, bytes);
  }
}

struct Column {
  Reference name;
  View rows;
  long row_size, row_bytes;

  bool takes(const View& given, int batch_axes) const {
    if (given.rank != rows.rank - 1 + batch_axes) return false;
    for (int axis = 1; axis < rows.rank; ++axis)
      if (given.shape[axis - 1 + batch_axes] != rows.shape[axis]) return false;
    if (given.dtype == rows.dtype) return true;
    if (!(rows.dtype == FLOAT32 && to_float32(given.dtype))) return false;
    bool fits = true;  // a finite number must not become infinite
    for (long k = 0, size = given.dtype == FLOAT64 ? given.size() : 0; k < size; ++k) fits &= !(__builtin_fabs(((double*)given.data)[k]) > 3.4e38);
    return fits;
  }

  void write(long position, const View& given, long first, long count) const {
    char* const to = rows.data + position * row_bytes;
    const char* const from = given.data + first * row_size * given.dtype.size;
    if (given.dtype == rows.dtype) memcpy(to, from, count * row_bytes);
    else to_float32(given.dtype)((float*)to, from, count * row_size);
  }
};

struct Ring {
  std::vector<Column> columns;
  View counter;  // of the rows added so far
  Reference generator, copy;
  BitGenerator* random;

  long capacity() const { return columns[0].rows.shape[0]; }
  long& added() const { return *(long*)counter.data; }

  bool open(PyObject* fields, View* views) const {
    if (type_of(fields) != &PyDict_Type || PyDict_Size(fields) != long(columns.size())) return false;
    for (size_t k = 0; k < columns.size(); ++k) {
      PyObject* const value = PyDict_GetItem(fields, columns[k].name.get());
      if (!value || !views[k].open(value)) return false;
    }
    return true;
  }

  // `write(position, first, count)` for each stretch of the last rows that fit.
  template <class Write>
  void append(long count, Write write) {
    for (long first = count > capacity() ? count - capacity() : 0, stretch; first < count; first += stretch) {
      const long position = (added() + first) % capacity();
      stretch = count - first < capacity() - position ? count - first : capacity() - position;
      write(position, first, stretch);
    }
    added() += count;
  }

  Reference add_one(PyObject* const* given, long) {
    const std::unique_ptr<View[]> views(new View[columns.size()]);
    bool fits = open(given[0], views.get());
    for (size_t k = 0; fits && k < columns.size(); ++k) fits = columns[k].takes(views[k], 0);
    if (fits) {
      const long position = added()++ % capacity();
      for (size_t k = 0; k < columns.size(); ++k) columns[k].write(position, views[k], 0, 1);
    }
    return owned(PyBool_FromLong(fits));
  }

  // The fields; a tuple of masks, which must all be true for a row to be added; and a tuple of those that must all be false.
  Reference add(PyObject* const* given, long) {
    const long required = PyTuple_Size(given[1]), flags = required + PyTuple_Size(given[2]);
    const std::unique_ptr<View[]> views(new View[columns.size() + flags]);
    View* const masks = views.get() + columns.size();
    bool fits = open(given[0], views.get());
    for (long k = 0; fits && k < flags; ++k) fits = masks[k].open(k < required ? PyTuple_GetItem(given[1], k) : PyTuple_GetItem(given[2], k - required));
    for (size_t k = 0; fits && k < columns.size(); ++k) fits = columns[k].takes(views[k], 1) && views[k].shape[0] == views[0].shape[0];
    for (long k = 0; fits && k < flags; ++k) fits = masks[k].dtype == BOOL && masks[k].rank == 1 && masks[k].shape[0] == views[0].shape[0];
    if (!fits) return owned(PyBool_FromLong(false));

    const long count = views[0].shape[0];
    std::vector<char> is_left_out(flags ? count : 0);
    char* const left_out = is_left_out.data();
    for (long k = 0; k < flags; ++k) {
      const char* const mask = masks[k].data;
      for (long row = 0; row < count; ++row) left_out[row] |= (mask[row] != 0) != (k < required);
    }
    for (long start = 0, end; start < count; start = end + 1) {  // each stretch of rows that are kept
      const char* const gap = flags ? (const char*)memchr(left_out + start, 1, count - start) : nullptr;
      end = gap ? gap - left_out : count;
      append(end - start, [&](long position, long first, long stretch) {
        for (size_t k = 0; k < columns.size(); ++k) columns[k].write(position, views[k], start + first, stretch);
      });
    }
    return owned(PyBool_FromLong(true));
  }

  Reference sample(PyObject* const* given, long) {
    int overflow;
    const long count = PyLong_AsLongAndOverflow(given[0], &overflow), held = added() < capacity() ? added() : capacity();
    if (count < 1 || !held) raise_value_error("cannot sample from an empty buffer");
    const auto room = [=](const Column& column) { return (count * column.row_bytes + 7) / 8; };
    long words = count;
    for (const Column& column : columns) words += room(column);
    const std::unique_ptr<long[]> scratch(new long[words]);
    long* const picks = scratch.get();
    for (long k = 0; k < count; ++k) picks[k] = long(random->next_double(random->state) * held);
    long* next = picks + count;
    for (const Column& column : columns) gather((char*)next, column.rows.data, picks, count, column.row_bytes), next += room(column);

    Reference batch = owned(PyDict_New());
    next = picks + count;
    for (const Column& column : columns) {
      long shape[MOST_DIMENSIONS];
      memcpy(shape, column.rows.shape, column.rows.rank * sizeof(long));
      shape[0] = count;
      const Reference array = copied(copy, view_of(next, column.rows.dtype, column.rows.rank, shape));
      if (PyDict_SetItem(batch.get(), column.name.get(), array.get())) throw Raised();
      next += room(column);
    }
    return batch;
  }
};

}  // namespace rl

// The functions `add`, `add_one` and `sample`, on these columns.
extern "C" PyObject* bind_ring(PyObject* names, PyObject* arrays, PyObject* counter, PyObject* generator, PyObject* its_capsule, PyObject* copy) {
  using namespace rl;
  return guarded([=] {
    BitGenerator* const random = (BitGenerator*)PyCapsule_GetPointer(its_capsule, "BitGenerator");
    if (!random) throw Raised();
    std::unique_ptr<Ring> ring(new Ring{std::vector<Column>(PyTuple_Size(names)), {}, kept(generator), kept(copy), random});
    bool is_open = ring->counter.open(counter);
    for (size_t k = 0; k < ring->columns.size(); ++k) {
      Column& column = ring->columns[k];
      is_open = is_open && column.rows.open(PyTuple_GetItem(arrays, k));
      column.name = kept(PyTuple_GetItem(names, k));
      column.row_size = column.rows.size(1), column.row_bytes = column.row_size * column.rows.dtype.size;
    }
    if (!is_open) raise_value_error("a replay buffer needs row-major columns");
    const Reference owner = capsule(std::move(ring));
    Reference functions = owned(PyTuple_New(3));
    PyTuple_SetItem(functions.get(), 0, function<Ring, &Ring::add>(owner).release());
    PyTuple_SetItem(functions.get(), 1, function<Ring, &Ring::add_one>(owner).release());
    PyTuple_SetItem(functions.get(), 2, function<Ring, &Ring::sample>(owner).release());
    return functions;
  });
}
