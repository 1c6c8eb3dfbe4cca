// The way from Python into a kernel. It checks each argument against the kernel's Signature.
namespace rl {

// A kernel's struct of arguments has one of these for each parameter.
union Slot {
  long whole;
  double real;
  void* array;
};

// The arguments that are known so far. A whole number that names an axis takes its value from the first array with it.
struct Arguments {
  Slot slots[MOST_PARAMETERS];
  unsigned long known = 0;  // a bit for each whole number
  int flattened_rank = 0;  // arrays that are flattened must have one shape
  long flattened[MOST_DIMENSIONS];

  bool set_whole(int parameter, long value) {
    const bool was_known = known >> parameter & 1;
    known |= 1ul << parameter;
    return was_known ? slots[parameter].whole == value : (slots[parameter].whole = value, true);
  }

  bool fits(const Parameter& parameter, const View& view) {
    if (parameter.flattens ? view.rank < parameter.rank - 1 : view.rank != parameter.rank) return false;
    for (int k = 0; k < parameter.rank; ++k) {
      const Axis axis = parameter.axes[k];
      const long length = parameter.flattens && k == parameter.rank - 1 ? view.size(k) : view.shape[k];
      if (!length || !(axis.parameter < 0 ? axis.length == length : set_whole(axis.parameter, length))) return false;
    }
    if (!parameter.flattens) return true;
    if (!flattened_rank) memcpy(flattened, view.shape, (flattened_rank = view.rank) * sizeof(long));
    return flattened_rank == view.rank && !memcmp(flattened, view.shape, view.rank * sizeof(long));
  }

  // With `converted`, an input may have another dtype than float32, and is converted into that.
  void set(const Signature& signature, int index, PyObject* object, View& view, std::unique_ptr<float[]>* converted) {
    const Parameter& parameter = signature.parameters[index];
    bool is_right = view.open(object);
    if (parameter.role == WHOLE) {
      is_right = is_right && !view.rank && view.dtype == Dtype{'i', 8} && set_whole(index, *(long*)view.data);
    } else if (parameter.role == REAL) {
      is_right = is_right && !view.rank && view.dtype == FLOAT64;
      slots[index].real = is_right ? *(double*)view.data : 0;
    } else {
      is_right = is_right && fits(parameter, view) && (view.writable || parameter.role == INPUT);
      slots[index].array = view.data;
      if (is_right && !(view.dtype == parameter.dtype)) {
        const Conversion convert = to_float32(view.dtype);
        if ((is_right = convert && converted && parameter.role == INPUT && parameter.dtype == FLOAT32)) {
          converted->reset(new float[view.size() + 16]);
          float* const aligned = converted->get() + -((unsigned long)converted->get() / 4) % 16;  // to a cache line
          convert(aligned, view.data, view.size());
          slots[index].array = aligned;
        }
      }
    }
    if (!is_right) raise_value_error(parameter.expected);
  }

  Reference view(const Signature& signature, int index) const {
    const Parameter& parameter = signature.parameters[index];
    if (parameter.flattens) return view_of(slots[index].array, parameter.dtype, flattened_rank, flattened);
    long shape[MOST_AXES];
    for (int k = 0; k < parameter.rank; ++k) {
      const Axis axis = parameter.axes[k];
      shape[k] = axis.parameter < 0 ? axis.length : slots[axis.parameter].whole;
    }
    return view_of(slots[index].array, parameter.dtype, parameter.rank, shape);
  }
};

inline std::vector<int> indices(PyObject* tuple) {
  std::vector<int> found;
  for (int k = 0, overflow; k < PyTuple_Size(tuple); ++k) found.push_back(PyLong_AsLongAndOverflow(PyTuple_GetItem(tuple, k), &overflow));
  return found;
}

// A kernel with some of its arguments fixed. `host.bind` says what the fields mean.
struct Call {
  enum { MOST_TAKEN = 10 };
  const Signature& signature;
  std::vector<int> takes, returns, overwrites;  // overwrites: for each result, an input, or else -1
  Reference copy;
  std::vector<View> fixed_views;
  Arguments fixed;
  std::vector<Reference> result_views;  // of the fixed outputs that are returned

  Reference operator()(PyObject* const* given, long count) {
    if (count != long(takes.size()) || count > MOST_TAKEN) raise_value_error("a kernel got the wrong number of arguments");
    Arguments arguments = fixed;
    View views[MOST_TAKEN];
    std::unique_ptr<float[]> converted[MOST_TAKEN];
    for (long k = 0; k < count; ++k) arguments.set(signature, takes[k], given[k], views[k], converted + k);

    Reference results = owned(PyTuple_New(returns.size()));
    View overwritten[MOST_TAKEN];
    for (size_t k = 0; k < returns.size(); ++k) {
      if (overwrites[k] < 0) continue;
      PyObject* const result = copied(copy, arguments.view(signature, overwrites[k])).release();
      PyTuple_SetItem(results.get(), k, result);
      arguments.set(signature, returns[k], result, overwritten[k], nullptr);
      arguments.slots[overwrites[k]] = arguments.slots[returns[k]];
    }
    if (WithoutLock(), signature.run(arguments.slots)) raise_value_error(signature.refusal);
    for (size_t k = 0; k < returns.size(); ++k)
      if (overwrites[k] < 0) PyTuple_SetItem(results.get(), k, copied(copy, result_views[k]).release());
    return results;
  }
};

}  // namespace rl

extern "C" PyObject* bind_kernel(const rl::Signature* signature, PyObject* fixed, PyObject* values, PyObject* takes,
                                 PyObject* returns, PyObject* overwrites, PyObject* copy) {
  using namespace rl;
  return guarded([=] {
    const std::vector<int> places = indices(fixed);
    std::unique_ptr<Call> call(new Call{*signature, indices(takes), indices(returns), indices(overwrites), kept(copy),
                                        std::vector<View>(places.size()), {}, {}});
    for (size_t k = 0; k < places.size(); ++k)
      call->fixed.set(*signature, places[k], PyTuple_GetItem(values, k), call->fixed_views[k], nullptr);
    for (size_t k = 0; k < call->returns.size(); ++k)
      call->result_views.push_back(call->overwrites[k] < 0 ? call->fixed.view(*signature, call->returns[k]) : nullptr);
    return function<Call, &Call::operator()>(capsule(std::move(call)));
  });
}
